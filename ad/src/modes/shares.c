/* One step of reverse mode: from a node's cotangent to its inputs' shares. */
#include "backward.h"
#include "defer.h"

#include <string.h>

const char ad_off_tape_gradient[] =
    "a gradient that was computed off the tape. Pass that gradient through ad_stop_gradient, or "
    "compute it with AD_ON_TAPE";

static void *data_of(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "reverse mode");
    return node ? ad_values_of(node)->data : NULL;
}

/* A parameter's place in the gradient block, once it is this pass's turn to add to it. */
static void *claim_gradient(const ad_backward_pass *pass, const ad_slot_state *state)
{
    if (pass->turns.wait)
        pass->turns.wait(pass->turns.context, state->offset, pass->block_end);
    return ad_block_slice(pass->gradients, state->offset, 0).memory;
}

void ad_add_share(const ad_backward_pass *pass, ad_tensor x, ad_tensor share)
{
    ad_slot_state *state = ad_state_of(pass, x);
    share = ad_sum_to(share, ad_shape_of(x));
    if (state->in_block) {
        const void *terms = data_of(share);
        void *gradient = claim_gradient(pass, state);
        ad_map_flat(pass->tape, ad_dtype_of(x), ad_count(x), gradient, AD_FORMULA_ADD, gradient,
                    terms, 0, 0);
        return;
    }
    state->exclusive = !ad_is_none(state->cotangent);
    state->cotangent = state->exclusive ? ad_add(state->cotangent, share) : share;
}

/* Zeroed memory with an item for each input; NULL after an error. */
static void *for_each_input(const ad_call *call, size_t size)
{
    void *items = ad_tape_buffer(call->tape, (size_t)call->count * size);
    return items ? memset(items, 0, (size_t)call->count * size) : NULL;
}

static void add_checked_share(const ad_backward_pass *pass, const ad_call *call, int i,
                              ad_tensor share)
{
    if (!ad_is_none(share) && ad_check_share(call, "VJP", share, call->operand[i]->dtype))
        ad_add_share(pass, call->in[i], share);
}

/* The share of an input that was broadcast is a sum, which runs the cotangent's chain by itself. */
static bool has_summed_share(const ad_backward_pass *pass, const ad_call *call)
{
    int needed = 0;
    bool is_summed = false;
    for (int i = 0; i < call->count; i++) {
        if (ad_is_needed(pass, call->in[i])) {
            needed++;
            is_summed |= ad_elements(&call->operand[i]->shape) < ad_elements(&call->result.shape);
        }
    }
    return needed > 1 && is_summed;
}

static void through_rules(const ad_backward_pass *pass, const ad_call *call, ad_tensor cotangent)
{
    if (ad_is_costly(cotangent) && has_summed_share(pass, call))
        ad_evaluate(&cotangent, 1);
    for (int i = 0; i < call->count; i++)
        if (ad_is_needed(pass, call->in[i]))
            add_checked_share(pass, call, i, call->op->vjp(call, i, cotangent));
}

static void through_joint_rule(const ad_backward_pass *pass, const ad_call *call,
                               ad_tensor cotangent)
{
    bool *wanted = for_each_input(call, sizeof(bool));
    ad_tensor *shares = for_each_input(call, sizeof(ad_tensor));
    if (!shares)
        return;
    for (int i = 0; i < call->count; i++)
        wanted[i] = ad_is_needed(pass, call->in[i]);
    call->op->joint_vjp(call, cotangent, wanted, shares);
    for (int i = 0; i < call->count; i++)
        if (wanted[i])
            add_checked_share(pass, call, i, shares[i]);
}

static void through_kernel(const ad_backward_pass *pass, const ad_call *call, ad_tensor cotangent)
{
    ad_tape *tape = pass->tape;
    ad_sink *sinks = for_each_input(call, sizeof(ad_sink));
    ad_node **fresh = for_each_input(call, sizeof(ad_node *));
    void *incoming = data_of(cotangent);
    if (!fresh)
        return;
    for (int i = 0; i < call->count; i++) {
        /* The kernel reads every input, so none may have been released. */
        const ad_node *input = ad_node_of(call->in[i], call->op->name);
        if (input)
            ad_values_of(input);
        if (!input || !ad_is_needed(pass, call->in[i]))
            continue;
        const ad_slot_state *state = ad_state_of(pass, call->in[i]);
        ad_node *sum = state->exclusive ? ad_node_of(state->cotangent, call->op->name) : NULL;
        if (!sum && !state->in_block)
            sum = fresh[i] = ad_leaf(tape, call->operand[i]->dtype, call->operand[i]->shape);
        if (sum) {
            sum->differentiable = true;
            sum->barrier = ad_off_tape_gradient;
            sinks[i] = (ad_sink){ad_values_of(sum)->data, !fresh[i]};
        }
        if (state->in_block)
            sinks[i] = (ad_sink){claim_gradient(pass, state), true};
    }
    size_t scratch = tape->scratch.position;
    double began = ad_kernels_begin(tape);
    if (!tape->failed)
        call->op->backward(call, incoming, sinks);
    ad_kernels_end(tape, call->op->name, began);
    ad_arena_rewind(&tape->scratch, scratch);

    for (int i = 0; i < call->count; i++) {
        if (tape->trap && sinks[i].data && !tape->failed) {
            const ad_array share = {sinks[i].data, call->operand[i]->dtype,
                                    call->operand[i]->shape};
            ad_spring_trap(call, "gradient", &share,
                           &ad_node_at(tape, cotangent.slot)->call.result);
        }
        if (fresh[i]) {
            ad_add_share(pass, call->in[i], fresh[i]->call.out);
            ad_state_of(pass, call->in[i])->exclusive = true;
        }
    }
}

/* ---- Through a definition: run it at the end of the tape, and walk back over what it made ---- */

static ad_tensor run_definition(const ad_backward_pass *pass, const ad_call *call)
{
    ad_tape *tape = pass->tape;
    const ad_mode mode = tape->mode;
    tape->mode.barrier = NULL; /* the inner walk needs a record even if the outer one leaves none */
    ad_tensor y = call->op->definition(call->in, call->attributes);
    tape->mode = mode;
    return y;
}

/* Which input a node of the definition stands for: itself, or a parameter fetched again. -1 if
 * none. */
static int input_behind(const ad_call *call, const ad_node *node)
{
    for (int i = 0; i < call->count; i++) {
        const ad_node *input = call->operand[i] ? ad_node_at(call->tape, call->in[i].slot) : NULL;
        if (input == node || (input && input->parameter && node->parameter &&
                              input->call.result.data == node->call.result.data &&
                              ad_shape_equal(input->call.result.shape, node->call.result.shape)))
            return i;
    }
    return -1;
}

/* Whether the inner pass may gather a cotangent at this slot for one of the op's inputs. */
static bool may_stand_for_an_input(const ad_backward_pass *inner, uint32_t slot)
{
    return slot < inner->lowest ? inner->states[slot - inner->first].needed
                                : ad_node_at(inner->tape, slot)->parameter;
}

static void through_definition(const ad_backward_pass *pass, const ad_call *call,
                               ad_tensor cotangent)
{
    ad_tape *tape = pass->tape;
    ad_tensor *shares = for_each_input(call, sizeof(ad_tensor));
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor y = run_definition(pass, call);

    ad_backward_pass inner = *pass;
    uint32_t first = mark.slots - 1;
    for (int i = 0; i < call->count; i++)
        if (ad_is_needed(pass, call->in[i]) && call->in[i].slot < first)
            first = call->in[i].slot;
    if (!ad_node_of(y, call->op->name) || !ad_cover_slots(&inner, first, tape->count - 1))
        return;
    inner.lowest = mark.slots;
    inner.frees_cotangents = false;
    for (int i = 0; i < call->count; i++)
        if (ad_is_needed(pass, call->in[i]))
            ad_state_of(&inner, call->in[i])->needed = true;
    for (uint32_t slot = first; slot <= inner.last; slot++) {
        int i =
            may_stand_for_an_input(&inner, slot) ? input_behind(call, ad_node_at(tape, slot)) : -1;
        const ad_slot_state *outer = i >= 0 ? ad_state_of(pass, call->in[i]) : NULL;
        if (outer)
            inner.states[slot - first] = (ad_slot_state){
                .needed = outer->needed, .in_block = outer->in_block, .offset = outer->offset};
    }
    ad_walk_back(&inner, y, cotangent);

    for (uint32_t slot = first; slot <= inner.last && !tape->failed; slot++) {
        ad_tensor share = inner.states[slot - first].cotangent;
        int i =
            may_stand_for_an_input(&inner, slot) ? input_behind(call, ad_node_at(tape, slot)) : -1;
        if (i >= 0 && !ad_is_none(share))
            shares[i] = ad_is_none(shares[i]) ? share : ad_add(shares[i], share);
    }
    if (pass->is_final)
        ad_tape_release(mark, shares, call->count);
    for (int i = 0; i < call->count && !tape->failed; i++)
        if (!ad_is_none(shares[i]))
            ad_add_share(pass, call->in[i], shares[i]);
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

void ad_pull_back(const ad_backward_pass *pass, const ad_node *node, ad_tensor cotangent)
{
    const ad_call *call = &node->call;
    const ad_op *op = call->op;
    const bool lacks_tangents = node->freed_tangents & ad_active_levels(pass->tape);
    const ad_op *outer_rule = pass->tape->mode.rule_of;
    pass->tape->mode.rule_of = op;
    if (node->barrier)
        ad_fail(pass->tape, "a gradient reached %s", node->barrier);
    else if (!has_its_inputs(node))
        ad_reject(call, "an input's block has changed since, as by an optimiser's step; "
                        "take the gradient first, or compute the loss again");
    else if (op->backward && pass->is_final && ad_reaches_memory(call))
        through_kernel(pass, call, cotangent);
    else if (op->joint_vjp)
        through_joint_rule(pass, call, cotangent);
    else if (op->vjp && !lacks_tangents)
        through_rules(pass, call, cotangent);
    else if (op->definition)
        through_definition(pass, call, cotangent);
    else
        ad_reject(call, "reverse mode reached an op that has no VJP");
    pass->tape->mode.rule_of = outer_rule;
}
