/* What an op's own functions can call. */
#include "ops.h"

#include <string.h>

ad_tensor ad_linear_rule(const ad_call *call, int input, ad_tensor d)
{
    ad_tensor *inputs = ad_tape_buffer(call->tape, (size_t)call->count * sizeof(ad_tensor));
    if (!inputs)
        return ad_failed(call->tape);
    memcpy(inputs, call->in, (size_t)call->count * sizeof(ad_tensor));
    inputs[input] = d;
    return ad_apply(call->op, inputs, call->count, call->attributes, call->attribute_bytes);
}

void *ad_scratch(const ad_call *call, int64_t count)
{
    return ad_take(call->tape, &call->tape->scratch,
                   (size_t)count * ad_dtype_size(call->result.dtype));
}

void *ad_save(const ad_call *call, ad_dtype dtype, ad_shape shape)
{
    ad_tape *tape = call->tape;
    ad_node *node = ad_node_at(tape, call->out.slot);
    if (ad_checked_count(&shape) < 0)
        ad_reject(call, "it cannot save %s", ad_describe(dtype, shape).text);
    ad_array *saved = ad_tape_buffer(tape, sizeof *saved);
    if (!saved)
        return NULL;
    *saved = (ad_array){.dtype = dtype, .shape = shape};
    /* Without rules, only a backward kernel could read it later. */
    const ad_op *op = call->op;
    bool is_for_later = node->differentiable || op->jvp || op->joint_jvp;
    ad_arena *arena = !ad_reaches_memory(call)       ? &tape->host
                      : is_for_later || !op->forward ? &tape->tensors
                                                     : &tape->scratch;
    saved->data = ad_take(tape, arena, ad_bytes(saved));
    node->call.saved = saved;
    return saved->data;
}

ad_tensor ad_saved(const ad_call *call)
{
    ad_tape *tape = call->tape;
    const ad_array *saved = call->saved;
    if (!saved)
        return ad_fail(tape, "%s: a rule asks for saved values, and there are none",
                       call->op->name);
    ad_node *node =
        ad_reaches_memory(call)
            ? ad_node_push(tape)
            : ad_node_of(ad_from(tape, saved->dtype, saved->shape, saved->data), "ad_saved");
    if (!node)
        return ad_failed(tape);
    if (ad_reaches_memory(call))
        node->call.result = *saved;
    node->differentiable = ad_node_at(tape, call->out.slot)->differentiable;
    node->barrier = "what an op saved, which has no derivative. Write the op's rules from its "
                    "inputs and result";
    node->uses_tangent = ad_open_levels(tape);
    return node->call.out;
}

void ad_spread_on_host(const ad_call *call, ad_items items, int64_t count, double work)
{
    ad_tape *tape = call->tape;
    const size_t position = tape->host.position;
    ad_stream stream = {.scratch = &tape->host, .helpers = tape->stream.helpers};
    ad_spread(&stream, items, call, count, work);
    ad_arena_rewind(&tape->host, position);
    if (stream.failure)
        ad_reject(call, "%s", stream.failure);
}
