/* Applying an op: its shape, its value and, in forward mode, its tangent. */
#include "fused.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const char off_tape_tangent[] =
    "a tangent that was computed off the tape. Pass the tangent through ad_stop_gradient, or begin "
    "the JVP with AD_ON_TAPE";

bool ad_reject(const ad_call *call, const char *format, ...)
{
    ad_error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);

    char operands[AD_MAX_INPUTS * (sizeof(ad_type_name) + 2)] = "", *end = operands;
    for (int i = 0; i < call->count; i++) {
        const ad_array *x = call->operand[i];
        end +=
            sprintf(end, "%s%s", i ? ", " : "", x ? ad_describe(x->dtype, x->shape).text : "none");
    }
    ad_fail(call->tape, "%s(%s): %s", call->op->name, operands, reason.message);
    return false;
}

bool ad_check_share(const ad_call *call, const char *rule, ad_tensor share, ad_dtype dtype)
{
    if (share.tape != call->tape)
        return ad_reject(call, "its %s returned a tensor of another tape", rule);
    if (ad_dtype_of(share) != dtype)
        return ad_reject(call, "its %s returned %s, which has the wrong type", rule,
                         ad_describe(ad_dtype_of(share), ad_shape_of(share)).text);
    return true;
}

static bool check_operands(ad_call *call, bool optional_inputs)
{
    const ad_op *op = call->op;
    for (int i = 0; i < call->count; i++) {
        const ad_array *x = call->operand[i];
        if (!x && (i == 0 || !optional_inputs))
            return ad_reject(call, "input %d is AD_NONE", i + 1);
        if (i == 0)
            call->result = *x;
        if (x && !op->any_types && (x->dtype == AD_I32 || x->dtype != call->result.dtype))
            return ad_reject(call, "the inputs must share one floating-point type; see ad_cast");
        if (x && !op->shape && !ad_shape_equal(x->shape, call->result.shape))
            return ad_reject(call, "the shapes differ");
    }
    return !op->shape || op->shape(call) || ad_reject(call, "the shape rule refused them");
}

static ad_tape *tape_among(const ad_tensor *inputs, int count)
{
    for (int i = 0; i < count; i++)
        if (inputs[i].tape)
            return inputs[i].tape;
    return NULL;
}

/* A node with checked inputs and the shape of its result. `moving` says if it needs a tangent. */
static ad_node *record(const ad_op *op, const ad_fused_op *fused, const ad_tensor *inputs,
                       int count, const void *attributes, size_t attribute_bytes, bool *moving)
{
    ad_tape *tape = tape_among(inputs, count);
    if (count > AD_MAX_INPUTS)
        ad_fail(tape, "%s: an op has at most %d inputs", op->name, AD_MAX_INPUTS);
    ad_node *node = ad_node_push(tape);
    if (!node)
        return NULL;
    ad_call *call = &node->call;
    call->op = op;
    call->count = count;
    node->fused = fused;
    node->cut = tape->mode.cut;

    bool constant = ad_is_constant(node);
    for (int i = 0; i < count; i++) {
        call->in[i] = inputs[i];
        if (ad_is_none(inputs[i]))
            continue;
        ad_node *input = inputs[i].tape == tape ? ad_node_of(inputs[i], op->name) : NULL;
        if (!input) {
            ad_fail(tape, "%s: the inputs are on different tapes", op->name);
            return NULL;
        }
        call->operand[i] = &input->call.result;
        if (ad_is_overwritten(input)) { /* this op sees the new values, and earlier ones did not */
            input->writes = input->block->writes;
            input->unchanged_from = call->out.slot;
        }
        if (constant)
            continue;
        node->differentiable |= input->differentiable;
        *moving |= ad_moves(tape, input);
        if (input->uses_tangent_in == tape->perturbation || tape->mode.tangents_paused)
            node->uses_tangent_in = tape->perturbation;
    }
    if (attribute_bytes > 0) {
        void *copy = ad_take(tape, &tape->host, attribute_bytes);
        if (!copy)
            return NULL;
        call->attributes = memcpy(copy, attributes, attribute_bytes);
        call->attribute_bytes = attribute_bytes;
    }
    return check_operands(call, fused != NULL) ? node : NULL;
}

/* Lends host copies to a value function that cannot read the device's memory. */
static void value_on_host(const ad_call *call)
{
    ad_tape *tape = call->tape;
    size_t position = tape->host.position;
    ad_call staged = *call;
    ad_array operands[AD_MAX_INPUTS];
    for (int i = 0; i < call->count; i++) {
        operands[i] = *call->operand[i];
        operands[i].data = ad_take(tape, &tape->host, ad_bytes(&operands[i]));
        if (operands[i].data)
            ad_report(tape, "reading",
                      tape->device->download(operands[i].data, call->operand[i]->data,
                                             ad_bytes(&operands[i])));
        staged.operand[i] = &operands[i];
    }
    staged.result.data = ad_take(tape, &tape->host, ad_bytes(&call->result));
    if (staged.result.data) {
        call->op->value(&staged);
        ad_report(
            tape, "writing",
            tape->device->upload(call->result.data, staged.result.data, ad_bytes(&call->result)));
    }
    ad_arena_rewind(&tape->host, position);
}

/* An op without a value function shares its input's memory, unless it would outlast that. */
static void share_value(ad_node *node)
{
    ad_call *call = &node->call;
    const ad_node *input = ad_node_at(call->tape, call->in[0].slot);
    if (ad_shape_count(call->result.shape) < 0 ||
        ad_bytes(&call->result) != ad_bytes(call->operand[0])) {
        ad_reject(call, "its elements do not make %s",
                  ad_describe(call->result.dtype, call->result.shape).text);
    } else if (input->transient && !node->transient && ad_allocate(call->tape, &call->result)) {
        ad_convert(call->tape, call->operand[0], call->operand[0]->dtype, call->result.data);
        node->cut = input->cut;
    } else if (input->block) {
        node->block = input->block;
        node->writes = input->block->writes;
    }
}

static void compute_value(ad_call *call)
{
    const ad_op *op = call->op;
    ad_tape *tape = call->tape;
    if (!ad_allocate(tape, &call->result))
        return;
    double began = ad_kernels_begin(tape);
    if (op->on_device || tape->device->host_memory)
        op->value(call);
    else
        value_on_host(call);
    ad_kernels_end(tape, op->name, began);
}

/* Returns the mode that the caller restores. */
static ad_mode begin_tangent(ad_tape *tape)
{
    ad_mode mode = tape->mode;
    tape->mode.tangents_paused = true;
    tape->mode.transient = tape->tangents == AD_TRANSIENT;
    if (tape->tangents != AD_ON_TAPE)
        tape->mode.cut = off_tape_tangent;
    return mode;
}

/* The chain rule: the sum of the moving inputs' shares. */
static void compute_tangent(ad_node *node)
{
    const ad_call *call = &node->call;
    ad_tape *tape = call->tape;
    if (!call->op->jvp) {
        ad_reject(call, "forward mode reached an op that has no JVP");
        return;
    }
    ad_mode mode = begin_tangent(tape);

    ad_tensor sum = AD_NONE;
    for (int i = 0; i < call->count; i++) {
        const ad_node *input = ad_node_at(tape, call->in[i].slot);
        ad_tensor share = input->moves_in == tape->perturbation
                              ? call->op->jvp(call, i, input->tangent)
                              : AD_NONE;
        if (!ad_is_none(share) && ad_check_share(call, "JVP", share, call->result.dtype))
            sum = ad_is_none(sum) ? share : ad_add(sum, share);
    }
    if (!ad_is_none(sum)) {
        node->tangent = ad_broadcast(sum, call->result.shape);
        node->moves_in = tape->perturbation;
    }
    tape->mode = mode;
}

ad_tensor ad_apply(const ad_op *op, const ad_tensor *inputs, int count, const void *attributes,
                   size_t attribute_bytes)
{
    bool moving = false;
    ad_node *node = record(op, NULL, inputs, count, attributes, attribute_bytes, &moving);
    if (!node)
        return ad_failed(tape_among(inputs, count));
    if (op->value)
        compute_value(&node->call);
    else
        share_value(node);
    if (moving)
        compute_tangent(node);
    return node->call.out;
}

ad_tensor ad_linear_rule(const ad_call *call, int input, ad_tensor d)
{
    ad_tensor inputs[AD_MAX_INPUTS];
    memcpy(inputs, call->in, sizeof inputs);
    inputs[input] = d;
    return ad_apply(call->op, inputs, call->count, call->attributes, call->attribute_bytes);
}

/* Gives a fused node an uninitialised tangent, and finds those of its inputs. */
static void *prepare_tangent(ad_node *node, void **tangents)
{
    const ad_call *call = &node->call;
    ad_mode mode = begin_tangent(call->tape);
    ad_node *tangent = ad_leaf(call->tape, call->result.dtype, call->result.shape);
    call->tape->mode = mode;
    if (!tangent)
        return NULL;
    tangent->differentiable = node->differentiable;
    tangent->cut = off_tape_tangent;
    for (int i = 0; i < call->count; i++) {
        const ad_node *input = ad_node_of(call->in[i], call->op->name);
        const ad_node *source = input && ad_moves(call->tape, input)
                                    ? ad_node_of(input->tangent, call->op->name)
                                    : NULL;
        if (source) {
            tangents[i] = source->call.result.data;
            tangent->differentiable |= source->differentiable;
        }
    }
    node->tangent = tangent->call.out;
    node->moves_in = call->tape->perturbation;
    return tangent->call.result.data;
}

ad_tensor ad_apply_fused(const ad_fused_op *op, const ad_tensor *inputs, int count,
                         const void *attributes, size_t attribute_bytes)
{
    bool moving = false;
    ad_tape *tape = tape_among(inputs, count);
    ad_node *node = record(&op->op, op, inputs, count, attributes, attribute_bytes, &moving);
    if (!node)
        return ad_failed(tape);
    if (moving && tape->tangents == AD_ON_TAPE)
        return op->definition(inputs, attributes);

    void *tangents[AD_MAX_INPUTS] = {NULL};
    ad_allocate(tape, &node->call.result);
    void *tangent = moving ? prepare_tangent(node, tangents) : NULL;
    if (tape->failed)
        return ad_failed(tape);
    size_t scratch = tape->scratch.position;
    double began = ad_kernels_begin(tape);
    op->forward(node, tangents, tangent);
    ad_kernels_end(tape, op->op.name, began);
    ad_arena_rewind(&tape->scratch, scratch);
    return node->call.out;
}
