/* One step of forward mode: from the tangents of an op's inputs to that of its result. */
#include "defer.h"
#include "forward.h"

static const char off_tape_tangent[] =
    "a tangent that was computed off the tape. Pass the tangent through ad_stop_gradient, or begin "
    "the JVP with AD_ON_TAPE";

/* The ops of a rule see only the levels below its own, which keeps the perturbations apart. Returns
 * the mode that the caller restores. */
static ad_mode begin_tangent(const ad_call *call, int level)
{
    ad_tape *tape = call->tape;
    const ad_mode mode = tape->mode;
    tape->mode.paused |= ad_open_levels(tape) & (ad_levels) ~(AD_LEVEL(level) - 1);
    tape->mode.transient |= ad_tangents_are_transient(tape);
    if (!mode.rule_of)
        tape->mode.rule_of = call->op;
    if (tape->levels[level].recording != AD_ON_TAPE)
        tape->mode.barrier = off_tape_tangent;
    return mode;
}

/* AD_NONE if the input is left out or does not move. */
static ad_tensor tangent_of_input(const ad_call *call, int i, int level)
{
    if (!call->operand[i])
        return AD_NONE;
    return ad_tangent_at(ad_node_at(call->tape, call->in[i].slot), level);
}

/* The chain rule: the sum of the moving inputs' shares. */
static ad_tensor sum_shares(const ad_call *call, int level)
{
    ad_tensor sum = AD_NONE;
    for (int i = 0; i < call->count; i++) {
        ad_tensor tangent = tangent_of_input(call, i, level);
        ad_tensor share = ad_is_none(tangent) ? AD_NONE : call->op->jvp(call, i, tangent);
        if (!ad_is_none(share) && ad_check_share(call, "JVP", share, call->result.dtype))
            sum = ad_is_none(sum) ? share : ad_add(sum, share);
    }
    return sum;
}

static ad_tensor apply_joint_jvp(const ad_call *call, int level)
{
    ad_tensor *tangents = ad_tape_buffer(call->tape, (size_t)call->count * sizeof(ad_tensor));
    if (!tangents)
        return AD_NONE;
    for (int i = 0; i < call->count; i++)
        tangents[i] = tangent_of_input(call, i, level);
    return call->op->joint_jvp(call, tangents);
}

/* Outer levels come first, because an inner level's rule may use the result, which by then must
 * move at the outer ones. */
void ad_push_forward(ad_node *node, ad_levels moving)
{
    const ad_call *call = &node->call;
    ad_tape *tape = call->tape;
    if (!call->op->jvp && !call->op->joint_jvp)
        ad_reject(call, "forward mode reached an op that has no JVP");
    for (int level = 0; level < tape->depth && !tape->failed; level++) {
        if (!(moving & AD_LEVEL(level)))
            continue;
        const ad_mode mode = begin_tangent(call, level);
        ad_tensor tangent =
            call->op->joint_jvp ? apply_joint_jvp(call, level) : sum_shares(call, level);
        if (!ad_is_none(tangent) && ad_check_share(call, "JVP", tangent, call->result.dtype))
            ad_set_tangent(node, level, ad_broadcast(tangent, call->result.shape));
        tape->mode = mode;
    }
}

int ad_level_for_kernel(const ad_call *call, ad_levels moving)
{
    const ad_tape *tape = call->tape;
    const int level = __builtin_ctz(moving);
    if (moving != AD_LEVEL(level) || tape->levels[level].recording == AD_ON_TAPE)
        return -1;
    for (int i = 0; i < call->count && level > 0; i++) {
        const ad_tensor tangent = tangent_of_input(call, i, level);
        if (!ad_is_none(tangent) && ad_moves(tape, ad_node_at(tape, tangent.slot)))
            return -1;
    }
    return level;
}

const ad_array *ad_prepare_tangent(ad_node *node, int level, void **tangents)
{
    const ad_call *call = &node->call;
    const ad_mode mode = begin_tangent(call, level);
    ad_node *tangent = ad_leaf(call->tape, call->result.dtype, call->result.shape);
    const ad_levels paused = call->tape->mode.paused;
    call->tape->mode = mode;
    if (!tangent)
        return NULL;
    tangent->differentiable = node->differentiable;
    tangent->uses_tangent = node->uses_tangent | paused;
    tangent->barrier = off_tape_tangent;
    for (int i = 0; i < call->count; i++) {
        const ad_node *source = ad_node_of(tangent_of_input(call, i, level), call->op->name);
        if (source) {
            tangents[i] = ad_values_of(source)->data;
            tangent->differentiable |= source->differentiable;
            tangent->uses_tangent |= source->uses_tangent;
        }
    }
    ad_set_tangent(node, level, tangent->call.out);
    return &tangent->call.result;
}
