/* The entries to reverse mode: gradients as tensors, or added to a block. */
#include "backward.h"
#include "defer.h"

#include <string.h>

/* A pass over the slots from `first`, that of the first target, to y. It switches the tape's mode,
 * which the caller restores. False after an error. */
static bool begin_pass(ad_backward_pass *pass, ad_tensor y, uint32_t first, ad_recording recording)
{
    ad_tape *tape = y.tape;
    first = first < y.slot ? first : y.slot;
    const bool carries_tangents = ad_active_levels(tape) != 0;
    *pass = (ad_backward_pass){.tape = tape,
                               .lowest = first + 1,
                               .is_final = recording != AD_ON_TAPE && !carries_tangents};
    tape->mode.backward = true;
    if (recording != AD_ON_TAPE)
        tape->mode.barrier = ad_off_tape_gradient;
    return ad_cover_slots(pass, first, y.slot);
}

static bool check_arguments(ad_tensor y, ad_tensor cotangent, const ad_tensor *inputs, int count)
{
    ad_tape *tape = y.tape;
    if (!ad_node_of(y, "ad_vjp"))
        return false;
    if (cotangent.tape != tape || !ad_shape_equal(ad_shape_of(y), ad_shape_of(cotangent)) ||
        ad_dtype_of(y) != ad_dtype_of(cotangent))
        ad_fail(tape, "ad_vjp: %s cannot have the cotangent %s",
                ad_describe(ad_dtype_of(y), ad_shape_of(y)).text,
                ad_describe(ad_dtype_of(cotangent), ad_shape_of(cotangent)).text);
    for (int i = 0; i < count; i++) {
        const ad_node *node = inputs[i].tape == tape ? ad_node_of(inputs[i], "ad_vjp") : NULL;
        if (!node || !node->differentiable)
            ad_fail(tape,
                    "cannot differentiate by input %d: pass it through ad_variable, on the "
                    "output's tape, before computing with it",
                    i + 1);
    }
    return !tape->failed;
}

/* ---- Parameters. Each ad_parameter call makes a node of its own, so the gradient by one is
 * gathered from all that share its memory. ---- */

/* The elements that two parameters share, and where those begin in each. */
typedef struct {
    int64_t count, in_target, in_other;
} overlap;

static overlap overlap_of(const ad_node *target, const ad_node *other)
{
    if (!other->parameter)
        return (overlap){0};
    const ad_array *a = &target->call.result, *b = &other->call.result;
    const intptr_t size = a->dtype == AD_F64 ? sizeof(double) : sizeof(float);
    const int64_t shift = ((intptr_t)b->data - (intptr_t)a->data) / size;
    const int64_t start = shift > 0 ? shift : 0, other_end = shift + ad_elements(&b->shape);
    const int64_t end = other_end < ad_elements(&a->shape) ? other_end : ad_elements(&a->shape);
    return (overlap){.count = end - start, .in_target = start, .in_other = start - shift};
}

static void mark_target(const ad_backward_pass *pass, ad_tensor x)
{
    const ad_node *target = ad_node_at(pass->tape, x.slot);
    if (ad_state_of(pass, x))
        ad_state_of(pass, x)->needed = true;
    for (uint32_t slot = 0; target->parameter && slot <= pass->last; slot++)
        if (overlap_of(target, ad_node_at(pass->tape, slot)).count > 0)
            pass->states[slot].needed = true;
}

static ad_tensor gradient_by_parameter(const ad_backward_pass *pass, ad_tensor x)
{
    ad_tensor sum = AD_NONE;
    for (uint32_t slot = 0; slot <= pass->last; slot++) {
        overlap shared = overlap_of(ad_node_at(pass->tape, x.slot), ad_node_at(pass->tape, slot));
        ad_tensor share = pass->states[slot].cotangent;
        if (shared.count <= 0 || ad_is_none(share))
            continue;
        share = ad_slice(ad_reshape(share, AD_SHAPE(-1)), 0, shared.in_other, shared.count);
        if (shared.count < ad_count(x))
            share =
                ad_pad(share, 0, shared.in_target, ad_count(x) - shared.in_target - shared.count);
        share = ad_reshape(share, ad_shape_of(x));
        sum = ad_is_none(sum) ? share : ad_add(sum, share);
    }
    return sum;
}

/* ---- Variables ---- */

/* Whether y was computed from x, other than through an op that is constant. */
static bool was_computed_from(ad_tensor y, ad_tensor x)
{
    if (x.slot > y.slot)
        return false;
    bool *reached = ad_tape_buffer(y.tape, y.slot + 1);
    if (!reached)
        return false;
    memset(reached, 0, y.slot);
    reached[y.slot] = true;
    for (uint32_t slot = y.slot; slot > x.slot; slot--) {
        const ad_node *node = ad_node_at(y.tape, slot);
        for (int i = 0; reached[slot] && i < node->call.count && !ad_is_constant(node); i++)
            if (!ad_is_none(node->call.in[i]))
                reached[node->call.in[i].slot] = true;
    }
    return reached[x.slot];
}

/* As in y = f(x), and then ad_grad(y, ad_variable(x)): x is only another name for what y used. */
static bool came_too_late(ad_tensor y, ad_tensor x)
{
    const ad_node *node = ad_node_at(x.tape, x.slot);
    if (was_computed_from(y, x))
        return false;
    while (node->call.count == 1 && node->call.result.data == node->call.operand[0]->data &&
           !ad_is_constant(node)) {
        if (was_computed_from(y, node->call.in[0]))
            return true;
        node = ad_node_at(x.tape, node->call.in[0].slot);
    }
    for (uint32_t slot = 0; node->parameter && slot <= y.slot; slot++) {
        const ad_node *other = ad_node_at(x.tape, slot);
        if (overlap_of(node, other).count > 0 && was_computed_from(y, other->call.out))
            return node->call.out.slot != x.slot;
    }
    return false;
}

static ad_tensor gradient_by(const ad_backward_pass *pass, ad_tensor y, ad_tensor x, int number)
{
    ad_tensor gradient = AD_NONE;
    if (ad_node_at(x.tape, x.slot)->parameter)
        gradient = gradient_by_parameter(pass, x);
    else if (ad_state_of(pass, x))
        gradient = ad_state_of(pass, x)->cotangent;
    if (!ad_is_none(gradient))
        return gradient;
    if (came_too_late(y, x))
        return ad_fail(x.tape,
                       "cannot differentiate by input %d: the output was computed from the "
                       "tensor that it was made of; call ad_variable first, and compute with "
                       "what that returns",
                       number);
    return ad_zeros_like(x);
}

void ad_vjp(ad_tensor y, ad_tensor cotangent, const ad_tensor *inputs, int count,
            ad_recording recording, ad_tensor *gradients)
{
    ad_tape *tape = y.tape;
    if (!check_arguments(y, cotangent, inputs, count)) {
        for (int i = 0; i < count; i++)
            gradients[i] = ad_failed(tape);
        return;
    }
    uint32_t first = UINT32_MAX;
    for (int i = 0; i < count; i++) {
        uint32_t slot = ad_node_at(tape, inputs[i].slot)->parameter ? 0 : inputs[i].slot;
        first = slot < first ? slot : first;
    }
    ad_mode mode = tape->mode;
    ad_backward_pass pass;
    if (begin_pass(&pass, y, first, recording)) {
        for (int i = 0; i < count; i++)
            mark_target(&pass, inputs[i]);
        ad_walk_back(&pass, y, cotangent);
    }
    for (int i = 0; i < count; i++)
        gradients[i] = tape->failed ? ad_failed(tape) : gradient_by(&pass, y, inputs[i], i + 1);
    if (recording != AD_ON_TAPE) /* they share most of their chains */
        ad_evaluate(gradients, count);
    tape->mode = mode;
}

static ad_tensor unit_cotangent(ad_tensor y, const char *user)
{
    if (ad_node_of(y, user) && ad_count(y) != 1)
        return ad_fail(y.tape, "%s: the output is %s, not one number; see ad_sum_all", user,
                       ad_describe(ad_dtype_of(y), ad_shape_of(y)).text);
    return ad_ones_like(y);
}

ad_tensor ad_grad(ad_tensor y, ad_tensor x, ad_recording recording)
{
    ad_tensor gradient;
    ad_vjp(y, unit_cotangent(y, "ad_grad"), &x, 1, recording, &gradient);
    return gradient;
}

/* Marks the parameters that lie in `weights` as targets, and finds each slot's block_end. */
static void target_parameters(ad_backward_pass *pass, ad_block weights)
{
    const size_t size = ad_dtype_size(weights.dtype);
    int64_t end = 0;
    for (uint32_t slot = 0; slot <= pass->last; slot++) {
        const ad_node *node = ad_node_at(pass->tape, slot);
        for (int i = 0; pass->turns.wait && i < node->call.count; i++) {
            const ad_slot_state *input = ad_state_of(pass, node->call.in[i]);
            int64_t reach = input && input->in_block
                                ? input->offset + ad_shape_count(node->call.operand[i]->shape)
                                : 0;
            end = reach > end ? reach : end;
        }
        ad_slot_state *state = &pass->states[slot];
        state->block_end = end;

        uintptr_t byte = (uintptr_t)node->call.result.data - (uintptr_t)weights.memory;
        if (!node->parameter || byte >= (size_t)weights.count * size)
            continue;
        state->needed = state->in_block = true;
        state->offset = (int64_t)(byte / size);
        if (state->offset + ad_shape_count(node->call.result.shape) > weights.count)
            ad_fail(pass->tape,
                    "ad_backward: a parameter lies only partly in the block of weights");
    }
}

void ad_backward_in_turn(ad_tensor loss, ad_block weights, ad_block gradients, ad_turns turns)
{
    ad_tape *tape = loss.tape;
    if (!ad_node_of(loss, "ad_backward") ||
        !ad_blocks_match(tape, "ad_backward", weights, gradients))
        return;
    if (weights.memory == gradients.memory)
        ad_fail(tape, "ad_backward: the weights and the gradients are one block");
    ad_history_note_write(gradients);
    ad_mark mark = ad_tape_mark(tape);
    ad_mode mode = tape->mode;
    tape->mode.paused = ad_open_levels(tape);
    ad_tensor one = unit_cotangent(loss, "ad_backward");
    ad_backward_pass pass;
    if (begin_pass(&pass, loss, 0, AD_OFF_TAPE)) {
        pass.lowest = 0;
        pass.frees_cotangents = true;
        pass.gradients = gradients;
        pass.turns = turns;
        pass.block_end = gradients.count;
        target_parameters(&pass, weights);
        ad_walk_back(&pass, loss, one);
        if (!ad_state_of(&pass, loss)->needed)
            ad_fail(tape, "ad_backward: the loss depends on no parameter in this block of weights; "
                          "it is another network's block, or the weights were frozen");
    }
    tape->mode = mode;
    ad_tape_release(mark, NULL, 0);
}

void ad_backward(ad_tensor loss, ad_block weights, ad_block gradients)
{
    ad_backward_in_turn(loss, weights, gradients, (ad_turns){0});
}
