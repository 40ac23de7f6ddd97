/* The entries to reverse mode: gradients as tensors, or added to a block. */
#include "backward.h"

static uint32_t first_target(ad_tape *tape, const ad_tensor *inputs, int count)
{
    uint32_t first = UINT32_MAX;
    for (int i = 0; i < count; i++) {
        const ad_node *node = inputs[i].tape == tape ? ad_node_of(inputs[i], "ad_vjp") : NULL;
        if (!node || !node->differentiable)
            ad_fail(tape,
                    "cannot differentiate by input %d: pass it through ad_variable, on the "
                    "output's tape, "
                    "before computing with it",
                    i + 1);
        first = inputs[i].slot < first ? inputs[i].slot : first;
    }
    return first;
}

void ad_vjp(ad_tensor y, ad_tensor cotangent, const ad_tensor *inputs, int count,
            ad_recording recording, ad_tensor *gradients)
{
    ad_tape *tape = y.tape;
    ad_backward_pass pass = {0};
    if (ad_node_of(y, "ad_vjp")) {
        if (cotangent.tape != tape || !ad_shape_equal(ad_shape_of(y), ad_shape_of(cotangent)))
            ad_fail(tape, "ad_vjp: %s cannot have the cotangent %s",
                    ad_describe(ad_dtype_of(y), ad_shape_of(y)).text,
                    ad_describe(ad_dtype_of(cotangent), ad_shape_of(cotangent)).text);
        ad_mode mode = tape->mode;
        if (ad_begin_pass(&pass, y, first_target(tape, inputs, count), recording)) {
            for (int i = 0; i < count; i++)
                if (ad_state_of(&pass, inputs[i]))
                    ad_state_of(&pass, inputs[i])->needed = true;
            ad_walk_back(&pass, y, cotangent);
        }
        tape->mode = mode;
    }
    for (int i = 0; i < count; i++) {
        const ad_slot_state *state = pass.states ? ad_state_of(&pass, inputs[i]) : NULL;
        gradients[i] =
            state && !ad_is_none(state->cotangent) ? state->cotangent : ad_zeros_like(inputs[i]);
    }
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
    ad_mark mark = ad_tape_mark(tape);
    ad_mode mode = tape->mode;
    tape->mode.tangents_paused = true;
    ad_tensor one = unit_cotangent(loss, "ad_backward");
    ad_backward_pass pass;
    if (ad_begin_pass(&pass, loss, 0, AD_OFF_TAPE)) {
        pass.gradients = gradients;
        pass.turns = turns;
        pass.block_end = gradients.count;
        target_parameters(&pass, weights);
        ad_walk_back(&pass, loss, one);
    }
    tape->mode = mode;
    ad_tape_release(mark, NULL, 0);
}

void ad_backward(ad_tensor loss, ad_block weights, ad_block gradients)
{
    ad_backward_in_turn(loss, weights, gradients, (ad_turns){0});
}
