/* Helpers for the kernels of our fused ops. Each such op also has a definition and no rules, so it
 * has nothing that could disagree with the definition but its kernels, and the tests compare those.
 */
#ifndef AD_SINKS_H
#define AD_SINKS_H

#include "tape.h"

static inline void *ad_saved_data(const ad_call *call)
{
    return call->saved ? call->saved->data : NULL;
}

static inline void *ad_operand(const ad_call *call, int input)
{
    return call->operand[input] ? call->operand[input]->data : NULL;
}

/* The sink's memory, ready for a kernel that can only add. */
static inline void *ad_sink_to_add(const ad_call *call, const ad_sink *sinks, int input)
{
    if (sinks[input].data && !sinks[input].accumulate)
        ad_map_flat(call->tape, call->result.dtype, ad_shape_count(call->operand[input]->shape),
                    sinks[input].data, AD_FORMULA_FILL, NULL, NULL, 0, 0);
    return sinks[input].data;
}

/* For a kernel that can only overwrite: where it should write, and what to do afterwards. */
static inline void *ad_sink_open(const ad_call *call, const ad_sink *sinks, int input)
{
    return sinks[input].accumulate ? ad_scratch(call, ad_shape_count(call->operand[input]->shape))
                                   : sinks[input].data;
}

static inline void ad_sink_close(const ad_call *call, const ad_sink *sinks, int input,
                                 const void *written)
{
    if (sinks[input].accumulate)
        ad_map_flat(call->tape, call->result.dtype, ad_shape_count(call->operand[input]->shape),
                    sinks[input].data, AD_FORMULA_ADD, sinks[input].data, written, 0, 0);
}

#endif
