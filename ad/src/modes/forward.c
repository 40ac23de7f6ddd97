/* The brackets of forward mode, and the identities that mark tensors for either mode. */
#include "forward.h"

static ad_tensor pass_along(const ad_call *call, int input, ad_tensor d)
{
    (void)call, (void)input;
    return d;
}

ad_node *ad_alias(ad_tensor x, const char *user)
{
    static const ad_op identity = {.name = "identity", .jvp = pass_along, .vjp = pass_along};
    if (ad_node_of(x, user) && ad_dtype_of(x) == AD_I32)
        ad_fail(x.tape, "%s: an int32 tensor has no derivative", user);
    return ad_node_of(ad_apply(&identity, &x, 1, NULL, 0), user);
}

ad_tensor ad_stop_gradient(ad_tensor x)
{
    static const ad_op op = {.name = "stop_gradient", .any_types = true};
    return ad_apply(&op, &x, 1, NULL, 0);
}

ad_tensor ad_variable(ad_tensor x)
{
    ad_node *node = ad_alias(x, "ad_variable");
    if (!node)
        return ad_failed(x.tape);
    node->differentiable = true;
    return node->call.out;
}

static bool is_differentiable(const ad_tape *tape, const ad_node *node)
{
    bool found = node->differentiable;
    for (int level = 0; level < tape->depth && !found; level++)
        if (ad_moves(tape, node) & AD_LEVEL(level))
            found = is_differentiable(tape, ad_node_at(tape, node->tangent_slots[level]));
    return found;
}

bool ad_is_differentiable(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "ad_is_differentiable");
    return node && is_differentiable(x.tape, node);
}

ad_jvp ad_jvp_begin(ad_tape *tape, ad_recording recording)
{
    if (tape && tape->depth == AD_MAX_PERTURBATIONS)
        ad_fail(tape, "ad_jvp_begin: %d perturbations are open already; is an ad_jvp_end missing?",
                AD_MAX_PERTURBATIONS);
    if (!tape || tape->failed)
        return (ad_jvp){tape, 0};
    if (++tape->last_perturbation == 0)
        tape->last_perturbation = 1;
    tape->levels[tape->depth++] = (ad_level){
        .perturbation = tape->last_perturbation, .recording = recording, .first_slot = tape->count};
    return (ad_jvp){tape, tape->last_perturbation};
}

void ad_jvp_end(ad_jvp jvp)
{
    ad_tape *tape = jvp.tape;
    if (!tape)
        return;
    int level = tape->depth - 1;
    while (level >= 0 && tape->levels[level].perturbation != jvp.perturbation)
        level--;
    if (level < 0) {
        ad_fail(tape, "ad_jvp_end: this perturbation has ended already");
        return;
    }
    if (level < tape->depth - 1)
        ad_fail(tape, "ad_jvp_end: a perturbation that began later is still open; end that first");

    /* The next perturbation will take this level, so every trace of this one must go. */
    tape->depth = level;
    const ad_levels open = ad_open_levels(tape);
    for (uint32_t slot = tape->levels[level].first_slot; slot < tape->count; slot++) {
        ad_node *node = ad_node_at(tape, slot);
        node->moves &= open;
        node->uses_tangent &= open;
        node->freed_tangents &= open;
    }
}

/* The level that ad_dual and ad_tangent work on; -1, with an error, if there is none. */
static int innermost_level(ad_tape *tape, const char *user)
{
    if (tape->depth > 0 && (ad_active_levels(tape) & AD_LEVEL(tape->depth - 1)))
        return tape->depth - 1;
    ad_fail(tape, "%s: call it between ad_jvp_begin and ad_jvp_end", user);
    return -1;
}

ad_tensor ad_dual(ad_tensor x, ad_tensor tangent)
{
    ad_tape *tape = x.tape;
    ad_node *node = ad_alias(x, "ad_dual");
    const ad_node *direction = tangent.tape == tape ? ad_node_of(tangent, "ad_dual") : NULL;
    if (!node || !direction)
        return ad_fail(tape, "ad_dual: the tangent is AD_NONE or on another tape");
    const ad_array *value = &node->call.result, *along = &direction->call.result;
    const int level = innermost_level(tape, "ad_dual");
    if (level < 0)
        return ad_failed(tape);
    if (value->dtype != along->dtype || !ad_shape_equal(value->shape, along->shape))
        return ad_fail(tape, "ad_dual: %s cannot have the tangent %s",
                       ad_describe(value->dtype, value->shape).text,
                       ad_describe(along->dtype, along->shape).text);
    if ((node->moves | direction->moves) & AD_LEVEL(level))
        return ad_fail(tape, "ad_dual: the value or the tangent has a tangent already; for a "
                             "second derivative, begin another perturbation inside this one");
    ad_set_tangent(node, level, tangent);
    return node->call.out;
}

ad_tensor ad_tangent(ad_tensor y)
{
    ad_tape *tape = y.tape;
    const ad_node *node = ad_node_of(y, "ad_tangent");
    const int level = node ? innermost_level(tape, "ad_tangent") : -1;
    if (level < 0)
        return ad_failed(tape);
    if (node->uses_tangent & AD_LEVEL(level))
        return ad_fail(tape,
                       "ad_tangent: the tensor was computed from a tangent of this same "
                       "perturbation, or from what an op saved. For a second derivative, nest two "
                       "perturbations, and end the inner one before you take the outer tangent. To "
                       "treat the first tangent as constant, pass it through ad_stop_gradient");
    const ad_tensor found = ad_tangent_at(node, level);
    ad_node *tangent = ad_alias(ad_is_none(found) ? ad_zeros_like(y) : found, "ad_tangent");
    if (!tangent)
        return ad_failed(tape);
    tangent->uses_tangent |= AD_LEVEL(level);
    return tangent->call.out;
}
