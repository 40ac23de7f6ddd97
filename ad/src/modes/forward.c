/* The brackets of forward mode, and the identities that mark tensors for either mode. */
#include "tape.h"

static ad_tensor pass_along(const ad_call *call, int input, ad_tensor d)
{
    (void)call, (void)input;
    return d;
}

/* A new node with the value and the derivatives of x, to carry a mark of its own. */
static ad_node *alias(ad_tensor x, const char *user)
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
    ad_node *node = alias(x, "ad_variable");
    if (!node)
        return ad_failed(x.tape);
    node->differentiable = true;
    return node->call.out;
}

bool ad_is_differentiable(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "ad_is_differentiable");
    return node &&
           (node->differentiable ||
            (ad_moves(x.tape, node) && ad_node_at(x.tape, node->tangent.slot)->differentiable));
}

ad_jvp ad_jvp_begin(ad_tape *tape, ad_recording recording)
{
    if (tape && tape->perturbation)
        ad_fail(tape, "ad_jvp_begin: perturbations cannot nest; end the open one first");
    if (!tape || tape->failed)
        return (ad_jvp){tape, 0};
    if (++tape->last_perturbation == 0)
        tape->last_perturbation = 1;
    tape->perturbation = tape->last_perturbation;
    tape->tangents = recording;
    return (ad_jvp){tape, tape->perturbation};
}

void ad_jvp_end(ad_jvp jvp)
{
    if (!jvp.tape)
        return;
    if (jvp.perturbation != jvp.tape->perturbation)
        ad_fail(jvp.tape, "ad_jvp_end: this perturbation has ended already");
    jvp.tape->perturbation = 0;
}

ad_tensor ad_dual(ad_tensor x, ad_tensor tangent)
{
    ad_tape *tape = x.tape;
    ad_node *node = alias(x, "ad_dual");
    const ad_node *direction = tangent.tape == tape ? ad_node_of(tangent, "ad_dual") : NULL;
    if (!node || !direction)
        return ad_fail(tape, "ad_dual: the tangent is AD_NONE or on another tape");
    const ad_array *value = &node->call.result, *along = &direction->call.result;
    if (!tape->perturbation)
        return ad_fail(tape, "ad_dual: call it between ad_jvp_begin and ad_jvp_end");
    if (value->dtype != along->dtype || !ad_shape_equal(value->shape, along->shape))
        return ad_fail(tape, "ad_dual: %s cannot have the tangent %s",
                       ad_describe(value->dtype, value->shape).text,
                       ad_describe(along->dtype, along->shape).text);
    if (ad_moves(tape, node) || ad_moves(tape, direction))
        return ad_fail(tape, "ad_dual: the value or the tangent has a tangent already");
    node->tangent = tangent;
    node->moves_in = tape->perturbation;
    return node->call.out;
}

ad_tensor ad_tangent(ad_tensor y)
{
    ad_tape *tape = y.tape;
    const ad_node *node = ad_node_of(y, "ad_tangent");
    if (!node)
        return ad_failed(tape);
    if (!tape->perturbation)
        return ad_fail(tape, "ad_tangent: call it between ad_jvp_begin and ad_jvp_end");
    if (node->uses_tangent_in == tape->perturbation)
        return ad_fail(tape, "ad_tangent: the tensor was computed from a tangent or from what an "
                             "op saved, and perturbations cannot nest. "
                             "To treat that tangent as constant, pass it through ad_stop_gradient");
    ad_node *tangent = alias(ad_moves(tape, node) ? node->tangent : ad_zeros_like(y), "ad_tangent");
    if (!tangent)
        return ad_failed(tape);
    tangent->uses_tangent_in = tape->perturbation;
    return tangent->call.out;
}
