/* Fusing element-wise ops, by putting them off.
 *
 * A large element-wise op gets its memory at once, but is only noted as *pending*. When something
 * needs its values, it and the pending ops that it reads become one chain, which makes one pass
 * over memory and stores only what was asked for. The others stay pending, and are computed again
 * by any later chain that reads them, such as the gradient's. */
#ifndef AD_DEFER_H
#define AD_DEFER_H

#include "tape.h"

static inline bool ad_is_deferred(const ad_tape *tape, const ad_shape *shape)
{
    return ad_elements(shape) >= tape->device->least_deferred;
}

/* For the value function of an op with `defers`: runs the task, now or later. Its inputs are those
 * of the call. `in_order` says that each is read at the result's own place, or broadcast. */
void ad_map_or_defer(const ad_call *call, const ad_map_task *task, bool in_order);
/* For the same: reduces the call's input, without storing that if it is pending. */
void ad_reduce_input(const ad_call *call, ad_reduce_task task);

/* Whether x is pending, with so much work behind it that two chains should not each do that. */
bool ad_is_costly(ad_tensor x);
/* Computes those of the tensors that are pending, together where they can be. */
void ad_evaluate(const ad_tensor *tensors, int count);
void ad_evaluate_node(const ad_node *node);

/* The node's array, with its values in it. */
static inline const ad_array *ad_values_of(const ad_node *node)
{
    if (node->pending)
        ad_evaluate_node(node);
    return &node->call.result;
}

#endif
