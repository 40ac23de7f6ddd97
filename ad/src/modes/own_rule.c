/* A function with a derivative rule of its own. It becomes an op whose first input is the
 * function's value, as a constant, and whose others are the function's inputs. */
#include "forward.h"

#include <string.h>

static const ad_custom_rule *rule_of(const ad_call *call)
{
    return call->attributes;
}

static ad_tensor *new_list(ad_tape *tape, int count)
{
    ad_tensor *list = ad_tape_buffer(tape, (size_t)count * sizeof(ad_tensor));
    return list ? memset(list, 0, (size_t)count * sizeof(ad_tensor)) : NULL;
}

static ad_tensor zero_tangent(ad_tensor x)
{
    return ad_dtype_of(x) == AD_I32 ? AD_NONE : ad_zeros_like(x);
}

/* ---- Transposing. A rule is linear in what it is given, so the gradient by that is the other
 * mode's rule, at any point. Even a derivative that stays off the tape needs a record for this.
 * ---- */

static ad_mode begin_record(ad_tape *tape)
{
    const ad_mode mode = tape->mode;
    tape->mode.barrier = NULL;
    return mode;
}

static ad_recording recording_in(ad_mode mode)
{
    return mode.barrier ? AD_OFF_TAPE : AD_ON_TAPE;
}

static void transpose_jvp(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares)
{
    const ad_custom_rule *rule = rule_of(call);
    ad_tensor *tangents = new_list(call->tape, call->count);
    ad_tensor *targets = new_list(call->tape, call->count);
    ad_tensor *gradients = new_list(call->tape, call->count);
    if (!gradients)
        return;
    const ad_mode mode = begin_record(call->tape);
    int count = 0;
    for (int i = 1; i < call->count; i++) {
        tangents[i] = zero_tangent(call->in[i]);
        if (wanted[i])
            tangents[i] = targets[count++] = ad_variable(tangents[i]);
    }
    ad_tensor tangent = rule->jvp(call->in + 1, call->out, tangents + 1, rule->context);
    if (!ad_is_none(tangent) && ad_check_share(call, "JVP", tangent, call->result.dtype))
        ad_vjp(ad_broadcast(tangent, call->result.shape), d, targets, count, recording_in(mode),
               gradients);
    call->tape->mode = mode;
    for (int i = 1, next = 0; i < call->count; i++)
        if (wanted[i])
            shares[i] = gradients[next++];
}

static ad_tensor transpose_vjp(const ad_call *call, const ad_tensor *tangents)
{
    const ad_custom_rule *rule = rule_of(call);
    ad_tensor *gradients = new_list(call->tape, call->count);
    if (!gradients)
        return AD_NONE;
    const ad_mode mode = begin_record(call->tape);
    ad_tensor cotangent = ad_variable(ad_zeros_like(call->out)), sum = AD_NONE;
    rule->vjp(call->in + 1, call->out, cotangent, rule->context, gradients + 1);
    for (int i = 1; i < call->count; i++) {
        if (ad_is_none(tangents[i]) || ad_is_none(gradients[i]) ||
            !ad_check_share(call, "VJP", gradients[i], call->operand[i]->dtype))
            continue;
        ad_tensor share;
        ad_vjp(ad_sum_to(gradients[i], call->operand[i]->shape), tangents[i], &cotangent, 1,
               recording_in(mode), &share);
        sum = ad_is_none(sum) ? share : ad_add(sum, share);
    }
    call->tape->mode = mode;
    return sum;
}

/* ---- The op ---- */

static ad_tensor joint_jvp(const ad_call *call, const ad_tensor *tangents)
{
    const ad_custom_rule *rule = rule_of(call);
    ad_tensor *all = new_list(call->tape, call->count), tangent = AD_NONE;
    ad_label_begin(call->tape, rule->name);
    for (int i = 1; all && rule->jvp && i < call->count; i++)
        all[i] = ad_is_none(tangents[i]) ? zero_tangent(call->in[i]) : tangents[i];
    if (all && rule->jvp)
        tangent = rule->jvp(call->in + 1, call->out, all + 1, rule->context);
    else if (all)
        tangent = transpose_vjp(call, tangents);
    ad_label_end(call->tape);
    return tangent;
}

static void joint_vjp(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares)
{
    const ad_custom_rule *rule = rule_of(call);
    ad_label_begin(call->tape, rule->name);
    if (rule->vjp)
        rule->vjp(call->in + 1, call->out, d, rule->context, shares + 1);
    else
        transpose_jvp(call, d, wanted, shares);
    ad_label_end(call->tape);
}

static bool is_floating_point(ad_call *call)
{
    return call->result.dtype != AD_I32 || ad_reject(call, "an int32 result has no derivative");
}

/* Whether the ops since the mark read a parameter, or an earlier tensor that has a derivative. */
static bool reads_from_outside(ad_mark mark)
{
    const ad_tape *tape = mark.tape;
    for (uint32_t slot = mark.slots; slot < tape->count; slot++) {
        const ad_node *node = ad_node_at(tape, slot);
        if (node->parameter)
            return true;
        for (int i = 0; i < node->call.count && !ad_is_constant(node); i++) {
            const ad_tensor x = node->call.in[i];
            const ad_node *input = x.tape && x.slot < mark.slots ? ad_node_at(tape, x.slot) : NULL;
            if (input && (input->differentiable || ad_moves(tape, input)))
                return true;
        }
    }
    return false;
}

static ad_tensor constant_value(const ad_custom_rule *rule, const ad_tensor *inputs, int count)
{
    ad_tape *tape = inputs[0].tape;
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor *constants = new_list(tape, count);
    for (int i = 0; constants && i < count; i++)
        if (inputs[i].tape == tape)
            constants[i] = ad_stop_gradient(inputs[i]);
        else
            ad_fail(tape, "%s: input %d is AD_NONE or on another tape", rule->name, i + 1);
    if (tape->failed)
        return ad_failed(tape);
    const ad_mode mode = begin_record(tape); /* the function may take gradients of its own */
    ad_label_begin(tape, rule->name);
    ad_tensor y = rule->function(constants, rule->context);
    if (y.tape != tape)
        ad_fail(tape, "the function returned AD_NONE, or a tensor of another tape");
    else if (ad_alias(y, rule->name) && reads_from_outside(mark))
        ad_fail(tape, "the function reads a variable, parameter or moving tensor that is not among "
                      "its inputs, so the rule would miss its derivative");
    tape->mode = mode;
    y = tape->failed ? ad_failed(tape) : ad_stop_gradient(y);
    ad_tape_release(mark, &y, 1);
    return y;
}

ad_tensor ad_with_rule(const ad_custom_rule *rule, const ad_tensor *inputs, int count)
{
    static const ad_op op = {.name = "own rule",
                             .shape = is_floating_point,
                             .joint_jvp = joint_jvp,
                             .joint_vjp = joint_vjp,
                             .any_types = true};
    ad_tape *tape = count > 0 ? inputs[0].tape : NULL;
    if (!tape || !rule->function || (!rule->jvp && !rule->vjp))
        return ad_fail(tape, "ad_with_rule: it needs a function, and a jvp or a vjp");
    ad_custom_rule kept = *rule;
    kept.name = rule->name ? rule->name : "a function with its own rule";
    kept.name = ad_copy_to_tape(tape, kept.name, strlen(kept.name) + 1);
    kept.context = ad_copy_to_tape(tape, rule->context, rule->context_bytes);
    ad_tensor *all = new_list(tape, count + 1);
    if (!all)
        return ad_failed(tape);
    all[0] = constant_value(&kept, inputs, count);
    memcpy(all + 1, inputs, (size_t)count * sizeof(ad_tensor));
    return ad_apply(&op, all, count + 1, &kept, sizeof kept);
}
