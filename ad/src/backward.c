#include "backward.h"
#include "fused.h"

#include <string.h>

static const char off_tape_gradient[] =
    "a gradient that was computed off the tape. Pass that gradient through ad_stop_gradient, or "
    "compute it with AD_ON_TAPE";

/* Cotangents of this size in all are not worth freeing. */
enum { CACHED_BYTES = 1 << 19 };

static bool is_needed(const ad_backward_pass *pass, ad_tensor x)
{
    const ad_slot_state *state = ad_state_of(pass, x);
    return state && state->needed;
}

static void *data_of(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "reverse mode");
    return node ? node->call.result.data : NULL;
}

/* A parameter's place in the gradient block, once it is this pass's turn to add to it. */
static void *claim_gradient(const ad_backward_pass *pass, const ad_slot_state *state)
{
    if (pass->turns.wait)
        pass->turns.wait(pass->turns.context, state->offset, pass->block_end);
    return ad_block_slice(pass->gradients, state->offset, 0).memory;
}

static void add_share(const ad_backward_pass *pass, ad_tensor x, ad_tensor share)
{
    ad_slot_state *state = ad_state_of(pass, x);
    share = ad_sum_to(share, ad_shape_of(x));
    if (state->in_block) {
        void *gradient = claim_gradient(pass, state);
        ad_map_flat(pass->tape, ad_dtype_of(x), ad_count(x), gradient, AD_FORMULA_ADD, gradient,
                    data_of(share), 0, 0);
        return;
    }
    state->exclusive = !ad_is_none(state->cotangent);
    state->cotangent = state->exclusive ? ad_add(state->cotangent, share) : share;
}

static void through_rules(const ad_backward_pass *pass, const ad_call *call, ad_tensor cotangent)
{
    if (!call->op->vjp) {
        ad_reject(call, "reverse mode reached an op that has no VJP");
        return;
    }
    for (int i = 0; i < call->count; i++) {
        if (!is_needed(pass, call->in[i]))
            continue;
        ad_tensor share = call->op->vjp(call, i, cotangent);
        if (!ad_is_none(share) && ad_check_share(call, "VJP", share, call->operand[i]->dtype))
            add_share(pass, call->in[i], share);
    }
}

static void through_definition(const ad_backward_pass *pass, const ad_node *node,
                               ad_tensor cotangent)
{
    const ad_call *call = &node->call;
    ad_tensor inputs[AD_MAX_INPUTS], targets[AD_MAX_INPUTS], shares[AD_MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < call->count; i++) {
        inputs[i] = call->in[i];
        if (is_needed(pass, call->in[i]))
            inputs[i] = targets[count++] = ad_variable(call->in[i]);
    }
    /* This inner walk needs a record even when the outer one leaves none. */
    const char *cut = pass->tape->mode.cut;
    pass->tape->mode.cut = NULL;
    ad_tensor y = node->fused->definition(inputs, call->attributes);
    pass->tape->mode.cut = cut;
    ad_vjp(y, cotangent, targets, count, AD_ON_TAPE, shares);
    for (int i = 0, next = 0; i < call->count; i++)
        if (is_needed(pass, call->in[i]))
            add_share(pass, call->in[i], shares[next++]);
}

static void through_kernel(const ad_backward_pass *pass, const ad_node *node, ad_tensor cotangent)
{
    const ad_call *call = &node->call;
    ad_tape *tape = pass->tape;
    ad_sink sinks[AD_MAX_INPUTS] = {{0}};
    ad_node *fresh[AD_MAX_INPUTS] = {NULL};
    for (int i = 0; i < call->count; i++) {
        /* The kernel reads every input, so none may have been released. */
        if (!ad_node_of(call->in[i], call->op->name) || !is_needed(pass, call->in[i]))
            continue;
        const ad_slot_state *state = ad_state_of(pass, call->in[i]);
        ad_node *sum = state->exclusive ? ad_node_of(state->cotangent, call->op->name) : NULL;
        if (!sum && !state->in_block)
            sum = fresh[i] = ad_leaf(tape, call->operand[i]->dtype, call->operand[i]->shape);
        if (sum) {
            sum->differentiable = true;
            sum->cut = off_tape_gradient;
            sinks[i] = (ad_sink){sum->call.result.data, !fresh[i]};
        }
        if (state->in_block)
            sinks[i] = (ad_sink){claim_gradient(pass, state), true};
    }
    size_t scratch = tape->scratch.position;
    double began = ad_kernels_begin(tape);
    if (!tape->failed)
        node->fused->backward(node, data_of(cotangent), sinks);
    ad_kernels_end(tape, call->op->name, began);
    ad_arena_rewind(&tape->scratch, scratch);

    for (int i = 0; i < call->count; i++) {
        if (fresh[i]) {
            add_share(pass, call->in[i], fresh[i]->call.out);
            ad_state_of(pass, call->in[i])->exclusive = true;
        }
    }
}

/* Whether the inputs that lie in blocks still hold what the op saw. An op that only shares its
 * input's memory saw nothing. */
static bool has_its_inputs(const ad_node *node)
{
    const ad_call *call = &node->call;
    for (int i = 0; i < call->count && !node->block; i++) {
        if (ad_is_none(call->in[i]))
            continue;
        const ad_node *input = ad_node_at(call->tape, call->in[i].slot);
        if (call->out.slot < input->unchanged_from || ad_is_overwritten(input))
            return false;
    }
    return true;
}

static bool depends_on_target(const ad_backward_pass *pass, const ad_node *node)
{
    if (!node->differentiable)
        return false;
    /* A cut leaf has lost its inputs, so it may depend on anything before it. */
    bool depends = node->cut && !node->call.op;
    for (int i = 0; i < node->call.count; i++)
        depends |= is_needed(pass, node->call.in[i]);
    return depends;
}

/* Keeps only the cotangents of the slots below `end`, if they are a small part of what was made
 * since the mark. Returns the position at which to look again: far enough on to pay for looking. */
static size_t free_spent_cotangents(const ad_backward_pass *pass, ad_mark mark, uint32_t end)
{
    ad_tape *tape = pass->tape;
    size_t live = 0;
    int count = 0;
    for (uint32_t slot = 0; slot < end; slot++) {
        if (!ad_is_none(pass->states[slot].cotangent)) {
            live += ad_bytes(&ad_node_at(tape, slot)->call.result);
            count++;
        }
    }
    if (tape->tensors.position - mark.device_memory > 8 * live) {
        ad_tensor *keep = ad_tape_buffer(tape, (size_t)count * sizeof(ad_tensor));
        for (uint32_t slot = 0, i = 0; keep && slot < end; slot++)
            if (!ad_is_none(pass->states[slot].cotangent))
                keep[i++] = pass->states[slot].cotangent;
        mark.host_memory = tape->host.position; /* spares `keep` */
        ad_tape_release(mark, keep, count);
        for (uint32_t slot = 0, i = 0; keep && slot < end; slot++)
            if (!ad_is_none(pass->states[slot].cotangent))
                pass->states[slot].cotangent = keep[i++];
    }
    return tape->tensors.position + (size_t)end * 256;
}

void ad_walk_back(ad_backward_pass *pass, ad_tensor y, ad_tensor cotangent)
{
    ad_tape *tape = pass->tape;
    for (uint32_t slot = pass->first; slot <= pass->last; slot++)
        pass->states[slot - pass->first].needed |= depends_on_target(pass, ad_node_at(tape, slot));
    const ad_mark mark = ad_tape_mark(tape);
    if (is_needed(pass, y))
        add_share(pass, y, cotangent);

    /* Without a block, no target lies below the first slot. */
    const uint32_t lowest = pass->gradients.memory ? 0 : pass->first + 1;
    size_t tidy_at = pass->gradients.memory ? mark.device_memory + CACHED_BYTES : SIZE_MAX;
    for (uint32_t slot = pass->last + 1; slot-- > lowest && !tape->failed;) {
        const ad_node *node = ad_node_at(tape, slot);
        const ad_slot_state *state = &pass->states[slot - pass->first];
        if (ad_is_none(state->cotangent) || !depends_on_target(pass, node))
            continue;
        pass->block_end = state->block_end;
        if (node->cut)
            ad_fail(tape, "a gradient reached %s", node->cut);
        else if (!has_its_inputs(node))
            ad_reject(&node->call, "an input's block has changed since, as by an optimiser's step; "
                                   "take the gradient first, or compute the loss again");
        else if (!node->fused)
            through_rules(pass, &node->call, state->cotangent);
        else if (pass->use_kernels)
            through_kernel(pass, node, state->cotangent);
        else
            through_definition(pass, node, state->cotangent);
        if (tape->tensors.position > tidy_at)
            tidy_at = free_spent_cotangents(pass, mark, slot);
    }
}

bool ad_begin_pass(ad_backward_pass *pass, ad_tensor y, uint32_t first, ad_recording recording)
{
    ad_tape *tape = y.tape;
    first = first < y.slot ? first : y.slot;
    size_t bytes = (y.slot - first + 1) * sizeof(ad_slot_state);
    bool moving = tape->perturbation && !tape->mode.tangents_paused;
    *pass = (ad_backward_pass){tape, first, y.slot, ad_take(tape, &tape->host, bytes),
                               recording != AD_ON_TAPE && !moving};
    if (!pass->states)
        return false;
    memset(pass->states, 0, bytes);
    tape->mode.backward = true;
    if (recording != AD_ON_TAPE)
        tape->mode.cut = off_tape_gradient;
    return true;
}
