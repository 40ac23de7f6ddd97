/* Applying an op: its shape, its value and, in forward mode, its tangent. */
#include "defer.h"
#include "forward.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool ad_reject(const ad_call *call, const char *format, ...)
{
    ad_error reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);

    char operands[400] = "";
    for (int i = 0; i < call->count; i++) {
        const ad_array *x = call->operand[i];
        size_t used = strlen(operands);
        snprintf(operands + used, sizeof operands - used, "%s%s", i ? ", " : "",
                 x ? ad_describe(x->dtype, x->shape).text : "none");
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

static bool check_operands(ad_call *call)
{
    const ad_op *op = call->op;
    for (int i = 0; i < call->count; i++) {
        const ad_array *x = call->operand[i];
        if (!x && (i == 0 || !op->optional_inputs))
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

ad_node *ad_record(const ad_op *op, const ad_tensor *inputs, int count, const void *attributes,
                   size_t attribute_bytes, ad_levels *moving)
{
    ad_tape *tape = tape_among(inputs, count);
    ad_node *node = ad_node_push(tape);
    /* The inputs, their arrays and the attributes lie in one piece of the host's memory. */
    const size_t input_bytes =
        (size_t)(count + count % 2) * (sizeof(ad_tensor) + sizeof(ad_array *));
    ad_tensor *in = node ? ad_take(tape, &tape->host, input_bytes + attribute_bytes) : NULL;
    if (!in)
        return NULL;
    const ad_array **operand = (const ad_array **)(in + count);
    ad_call *call = &node->call;
    call->op = op;
    call->count = count;
    call->in = in;
    call->operand = operand;
    call->attribute_bytes = attribute_bytes;
    if (attribute_bytes > 0)
        call->attributes = memcpy((char *)in + input_bytes, attributes, attribute_bytes);
    node->barrier = tape->mode.barrier;

    bool constant = ad_is_constant(node);
    for (int i = 0; i < count; i++) {
        in[i] = inputs[i];
        operand[i] = NULL;
        if (ad_is_none(inputs[i]))
            continue;
        ad_node *input = inputs[i].tape == tape ? ad_node_of(inputs[i], op->name) : NULL;
        if (!input) {
            ad_fail(tape, "%s: the inputs are on different tapes", op->name);
            return NULL;
        }
        operand[i] = &input->call.result;
        if (ad_is_overwritten(input)) { /* this op sees the new values, and earlier ones did not */
            input->writes = input->block->writes;
            input->unchanged_from = call->out.slot;
        }
        if (constant)
            continue;
        node->differentiable |= input->differentiable;
        *moving |= ad_moves(tape, input);
        node->uses_tangent |= input->uses_tangent | tape->mode.paused;
    }
    return check_operands(call) ? node : NULL;
}

/* Lends host copies to a value function that cannot read the device's memory. */
static void value_on_host(const ad_call *call)
{
    ad_tape *tape = call->tape;
    size_t position = tape->host.position;
    ad_array *copies = ad_tape_buffer(tape, (size_t)call->count * sizeof(ad_array));
    const ad_array **operands = ad_tape_buffer(tape, (size_t)call->count * sizeof(ad_array *));
    for (int i = 0; operands && i < call->count; i++) {
        operands[i] = call->operand[i] ? &copies[i] : NULL;
        if (!operands[i])
            continue;
        copies[i] = *call->operand[i];
        copies[i].data = ad_tape_buffer(tape, ad_bytes(&copies[i]));
        if (copies[i].data)
            ad_report(tape, "reading",
                      tape->device->download(copies[i].data, call->operand[i]->data,
                                             ad_bytes(&copies[i])));
    }
    ad_call staged = *call;
    staged.operand = operands;
    staged.result.data = ad_tape_buffer(tape, ad_bytes(&call->result));
    if (staged.result.data) {
        call->op->value(&staged);
        ad_report(
            tape, "writing",
            tape->device->upload(call->result.data, staged.result.data, ad_bytes(&call->result)));
    }
    if (!call->saved)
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
        ad_convert(call->tape, ad_values_of(input), call->operand[0]->dtype, call->result.data);
        node->barrier = input->barrier;
    } else {
        ad_share_memory(node, input);
    }
}

static void evaluate_inputs(const ad_call *call)
{
    for (int i = 0; i < call->count; i++)
        if (call->operand[i])
            ad_values_of(ad_node_at(call->tape, call->in[i].slot));
}

static void compute_value(ad_call *call)
{
    const ad_op *op = call->op;
    ad_tape *tape = call->tape;
    if (!ad_allocate(tape, &call->result))
        return;
    if (op->defers) {
        op->value(call);
    } else {
        evaluate_inputs(call);
        const double began = ad_kernels_begin(tape);
        if (ad_reaches_memory(call) && !tape->failed)
            op->value(call);
        else if (!tape->failed)
            value_on_host(call);
        ad_kernels_end(tape, op->name, began);
    }
    if (tape->trap)
        ad_spring_trap(call, "value", &call->result, NULL);
}

/* The kernel also fills the tangent at `level`, unless that is -1. */
static void run_forward_kernel(ad_node *node, int level)
{
    ad_call *call = &node->call;
    ad_tape *tape = call->tape;
    void **tangents = ad_tape_buffer(tape, (size_t)call->count * sizeof(void *));
    if (!tangents || !ad_allocate(tape, &call->result))
        return;
    for (int i = 0; i < call->count; i++)
        tangents[i] = NULL;
    evaluate_inputs(call);
    const ad_array *tangent = level >= 0 ? ad_prepare_tangent(node, level, tangents) : NULL;
    size_t scratch = tape->scratch.position;
    double began = ad_kernels_begin(tape);
    if (!tape->failed)
        call->op->forward(call, tangents, tangent ? tangent->data : NULL);
    ad_kernels_end(tape, call->op->name, began);
    ad_arena_rewind(&tape->scratch, scratch);
    if (tape->trap)
        ad_spring_trap(call, "value", &call->result, NULL);
    if (tape->trap && tangent)
        ad_spring_trap(call, "tangent", tangent, NULL);
}

ad_tensor ad_apply(const ad_op *op, const ad_tensor *inputs, int count, const void *attributes,
                   size_t attribute_bytes)
{
    ad_levels moving = 0;
    ad_node *node = ad_record(op, inputs, count, attributes, attribute_bytes, &moving);
    if (!node)
        return ad_failed(tape_among(inputs, count));
    const bool has_kernel = op->forward && ad_reaches_memory(&node->call);
    const int kernel_level = moving && has_kernel ? ad_level_for_kernel(&node->call, moving) : -1;
    const bool needs_rules = moving && kernel_level < 0;
    if (op->definition &&
        ((needs_rules && !op->jvp && !op->joint_jvp) || (!has_kernel && !op->value)))
        return op->definition(inputs, attributes);

    if (has_kernel)
        run_forward_kernel(node, kernel_level);
    else if (op->value)
        compute_value(&node->call);
    else if (op->forward)
        ad_reject(&node->call, "its kernel cannot run on this device, and it has no definition");
    else
        share_value(node);
    if (needs_rules)
        ad_push_forward(node, moving);
    return node->call.out;
}
