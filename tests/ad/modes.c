/* How the modes compose, and what they refuse. */
#include "support.h"

/* u = a z + b t, regressed on v - (t - r) du/dt. */
static ad_tensor regression_gradient(ad_recording recording, bool stop)
{
    ad_tensor ab = ad_variable(VECTOR(2, 3));
    ad_jvp jvp = ad_jvp_begin(tape, recording);
    ad_tensor u = ad_dot(ab, ad_dual(VECTOR(1, 0.5), VECTOR(2, 1)));
    ad_tensor du_dt = ad_tangent(u);
    ad_jvp_end(jvp);
    ASSERT_VALUES(du_dt, 0, 7);
    ad_tensor target = ad_affine(du_dt, -0.25, 2);
    return ad_grad(ad_square(ad_sub(u, stop ? ad_stop_gradient(target) : target)), ab, AD_OFF_TAPE);
}

TEST(no_gradient_leaks_through_a_stopped_target)
{
    ASSERT_VALUES(regression_gradient(AD_OFF_TAPE, true), 0, 6.5, 3.25);
    ASSERT_VALUES(regression_gradient(AD_ON_TAPE, true), 0, 6.5, 3.25);
    ASSERT_VALUES(regression_gradient(AD_ON_TAPE, false), 0, 9.75, 4.875);
}

TEST(a_gradient_into_an_off_tape_derivative_names_the_fix)
{
    regression_gradient(AD_OFF_TAPE, false);
    ASSERT_TAPE_ERROR("ad_stop_gradient, or begin the JVP with AD_ON_TAPE");

    ad_tensor weight = ad_variable(ROW(2));
    ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_grad(ad_tangent(ad_linear(ad_dual(ROW(1), ROW(1)), weight, AD_NONE, AD_SILU)), weight,
            AD_OFF_TAPE);
    ad_jvp_end(jvp);
    ASSERT_TAPE_ERROR("begin the JVP with AD_ON_TAPE");

    for (int fused = 0; fused < 2; fused++) {
        ad_tensor x = ad_variable(ROW(2));
        ad_grad(ad_grad(fused ? ad_linear(x, x, AD_NONE, AD_SILU) : ad_exp(x), x, AD_OFF_TAPE), x,
                AD_OFF_TAPE);
        ASSERT_TAPE_ERROR("compute it with AD_ON_TAPE");
    }
}

TEST(a_tangent_needs_only_one_moving_input)
{
    ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor t = ad_dual(NUMBER(3), NUMBER(1));
    ASSERT_VALUES(ad_tangent(ad_where(ad_below(t, -1), NUMBER(999), ad_square(t))), 0, 6);
    ASSERT_VALUES(ad_tangent(ad_mul(t, ad_stop_gradient(t))), 0, 3);
    ASSERT_VALUES(ad_tangent(VECTOR(4, 5)), 0, 0, 0);
    ad_jvp_end(jvp);

    jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ASSERT_VALUES(ad_tangent(ad_square(t)), 0, 0);
    ad_jvp_end(jvp);
}

TEST(perturbations_are_never_confused)
{
    /* d/dx [x d/dy (x + y)] is 1. */
    ad_tensor x = ad_variable(NUMBER(1));
    ad_jvp jvp = ad_jvp_begin(tape, AD_ON_TAPE);
    ad_tensor inner = ad_tangent(ad_add(x, ad_dual(NUMBER(1), NUMBER(1))));
    ad_jvp_end(jvp);
    ASSERT_VALUES(ad_grad(ad_mul(x, inner), x, AD_OFF_TAPE), 0, 1);

    /* The same in forward mode alone. Confusing the two would give 2. */
    const ad_jvp outer = ad_jvp_begin(tape, AD_OFF_TAPE);
    x = ad_dual(NUMBER(1), NUMBER(1));
    jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    inner = ad_tangent(ad_add(x, ad_dual(NUMBER(1), NUMBER(1))));
    ad_jvp_end(jvp);
    ASSERT_VALUES(ad_tangent(ad_mul(x, inner)), 0, 1);

    /* A tensor of an ended perturbation does not move in the next one at its level. */
    jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor old = ad_mul(x, ad_dual(NUMBER(3), NUMBER(1)));
    ad_jvp_end(jvp);
    jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ASSERT_VALUES(ad_tangent(ad_square(old)), 0, 0);
    ad_jvp_end(jvp);
    ASSERT_VALUES(ad_tangent(old), 0, 3);

    ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_jvp_end(outer);
    ASSERT_TAPE_ERROR("began later is still open");
    for (int i = 0; i <= AD_MAX_PERTURBATIONS; i++)
        ad_jvp_begin(tape, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("is an ad_jvp_end missing?");

    ad_jvp_begin(tape, AD_ON_TAPE);
    x = ad_dual(NUMBER(1), NUMBER(1));
    ad_tangent(ad_mul(x, ad_tangent(ad_add(x, ad_dual(NUMBER(1), NUMBER(1))))));
    ASSERT_TAPE_ERROR("a tangent of this same perturbation");

    ad_jvp_begin(tape, AD_ON_TAPE);
    x = ad_variable(NUMBER(1));
    ad_tensor moving = ad_dual(x, NUMBER(1));
    ad_tangent(ad_grad(ad_tangent(ad_mul(ad_mul(moving, moving), moving)), x, AD_ON_TAPE));
    ASSERT_TAPE_ERROR("a tangent of this same perturbation");

    ad_dual(NUMBER(1), NUMBER(1));
    ASSERT_TAPE_ERROR("between ad_jvp_begin and ad_jvp_end");
}

/* Derivative `order` of exp(2 x), through a scope and a release. */
static ad_tensor grow(const ad_tensor *x, const void *context)
{
    (void)context;
    const ad_mark mark = ad_tape_mark(tape);
    ad_tensor y = ad_exp(*x);
    ad_tape_release(mark, &y, 1);
    return ad_linear(y, y, AD_NONE, AD_IDENTITY);
}

static ad_tensor nested(ad_tensor x, int order)
{
    if (order == 0)
        return ad_run_scope(&(ad_scope){.function = grow}, &x, 1);
    const ad_jvp jvp = ad_jvp_begin(tape, order % 2 ? AD_OFF_TAPE : AD_ON_TAPE);
    ad_tensor slope = ad_tangent(nested(ad_dual(x, ROW(1)), order - 1));
    ad_jvp_end(jvp);
    return slope;
}

TEST_EACH(forward_mode_nests_to_its_limit, AD_MAX_PERTURBATIONS + 1)
{
    ASSERT_VALUES(nested(ROW(0.5), _i), 1e-12, pow(2, _i) * exp(1));
}

TEST(a_fused_kernel_does_not_drop_the_motion_of_a_direction)
{
    /* The inner tangent is 3 s, and only its direction moves in the outer perturbation. */
    const ad_jvp outer = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor s = ad_dual(ROW(2), ROW(1));
    const ad_jvp inner = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor slope = ad_tangent(ad_linear(ad_dual(ROW(5), s), ROW(3), AD_NONE, AD_IDENTITY));
    ad_jvp_end(inner);
    ASSERT_VALUES(ad_tangent(slope), 0, 3);
    ad_jvp_end(outer);
}

/* (a^2 b, a b^3) of each row (a, b). */
static ad_tensor monomials(const ad_tensor *x, const void *context)
{
    (void)context;
    ad_tensor ab[2];
    ad_split(*x, -1, 2, ab);
    return ad_concat(
        (ad_tensor[]){ad_mul(ad_square(ab[0]), ab[1]), ad_mul(ab[0], ad_pow(ab[1], 3))}, 2, -1);
}

static ad_tensor first_monomial(const ad_tensor *x, const void *context)
{
    return ad_squeeze(ad_slice(monomials(x, context), -1, 0, 1), -1);
}

TEST_EACH(whole_derivatives_match_their_closed_forms, 2)
{
    ad_tensor rows = MATRIX(2, 1, 2, 3, -1), one = VECTOR(1, 2);
    ASSERT_VALUES(ad_jacobian(monomials, NULL, rows, 1, _i), 0, 4, 1, 8, 12, -6, 9, -1, 9);
    ASSERT_VALUES(ad_jacobian(first_monomial, NULL, rows, 0, _i), 0, 4, 1, 0, 0, 0, 0, -6, 9);
    ASSERT_VALUES(ad_hessian(first_monomial, NULL, rows, 1, _i), 0, 4, 2, 2, 0, -2, 6, 6, 0);
    ad_tensor hessian = ad_hessian(monomials, NULL, one, 0, _i);
    ck_assert(ad_shape_equal(ad_shape_of(hessian), AD_SHAPE(2, 2, 2)));
    ASSERT_VALUES(hessian, 0, 4, 2, 2, 0, 0, 12, 12, 12);
    ASSERT_VALUES(ad_divergence(monomials, NULL, rows, 1, _i), 0, 16, 3);
    ASSERT_VALUES(ad_laplacian(monomials, NULL, rows, 1, _i), 0, 4, 12, -2, -18);

    ad_divergence(first_monomial, NULL, rows, 1, _i);
    ASSERT_TAPE_ERROR("must keep the shape");
    ad_jacobian(first_monomial, NULL, VECTOR(1, 2), 1, _i);
    ASSERT_TAPE_ERROR("lacks its 1 batch axes");
}

TEST(a_gradient_into_an_off_tape_trace_names_the_fix)
{
    ad_tensor x = ad_variable(VECTOR(1, 2));
    ad_grad(ad_divergence(monomials, NULL, x, 0, AD_OFF_TAPE), x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("compute it with AD_ON_TAPE");
}

static ad_tensor rounded(const ad_tensor *in, const void *factor)
{
    return factor ? ad_mul(in[0], *(const ad_tensor *)factor) : ad_round(in[0]);
}

static ad_tensor straight_through(const ad_tensor *in, ad_tensor y, const ad_tensor *d,
                                  const void *context)
{
    (void)in, (void)y, (void)context;
    return d[0];
}

TEST(a_function_can_have_a_rule_of_its_own)
{
    ad_custom_rule rule = {.name = "rounding", .function = rounded, .jvp = straight_through};
    ad_tensor x = ad_variable(VECTOR(0.4, 1.7));
    ad_tensor y = ad_with_rule(&rule, (ad_tensor[]){x, ad_cast(x, AD_I32)}, 2);
    ASSERT_VALUES(y, 0, 0, 2);
    ASSERT_VALUES(ad_grad(ad_dot(y, y), x, AD_OFF_TAPE), 0, 0, 4);

    rule.context = &x;
    ad_with_rule(&rule, &x, 1);
    ASSERT_TAPE_ERROR("in rounding: the function reads a variable");
}

TEST(hessian_vector_product)
{
    ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor x = ad_dual(ad_variable(VECTOR(1, 2)), VECTOR(1, -1));
    ad_tensor y = ad_mul(ad_square(ad_slice(x, 0, 0, 1)), ad_slice(x, 0, 1, 1));
    ASSERT_VALUES(ad_tangent(ad_grad(y, x, AD_OFF_TAPE)), 0, 2, 2); /* the Hessian is (4 2; 2 0) */
    ad_jvp_end(jvp);
}

TEST(gradients_pass_through_casts)
{
    ad_tensor x = ad_variable(NUMBER(1.5));
    ad_tensor gradient = ad_grad(ad_square(ad_cast(x, AD_F32)), x, AD_OFF_TAPE);
    ck_assert_int_eq(ad_dtype_of(gradient), AD_F64);
    ASSERT_VALUES(gradient, 0, 3);
}

TEST(several_backward_passes_add_to_the_blocks_that_they_name)
{
    ad_block weights, first, second;
    ASSERT_OK(ad_block_create(&weights, ad_cpu(), AD_F64, 3, &error) &&
              ad_block_create(&first, ad_cpu(), AD_F64, 3, &error) &&
              ad_block_create(&second, ad_cpu(), AD_F64, 3, &error));
    ad_block_write(weights, DOUBLES(1, 2, 3), NULL);
    ad_tensor y = ad_linear(ROW(4, 5), ad_parameter(tape, weights, 0, AD_SHAPE(2, 1)),
                            ad_parameter(tape, weights, 2, AD_SHAPE(1)), AD_IDENTITY);
    ad_backward(y, weights, first);
    ad_backward(ad_mul(y, ad_parameter(tape, weights, 1, AD_SCALAR)), weights, second);
    ad_backward(ad_mul(y, ad_block_constant(tape, weights, 1, AD_SCALAR)), weights, first);
    ASSERT_VALUES(ad_block_constant(tape, first, 0, AD_SHAPE(3)), 0, 12, 15, 3);
    ASSERT_VALUES(ad_block_constant(tape, second, 0, AD_SHAPE(3)), 0, 8, 27, 2);
    ck_assert_double_eq(ad_block_dot(tape, weights, first), 51);

    ad_parameter(tape, weights, 2, AD_SHAPE(2));
    ASSERT_TAPE_ERROR("outside its block");
    ad_backward(NUMBER(1), weights, ad_block_slice(first, 0, 2));
    ASSERT_TAPE_ERROR("float64[3] and float64[2] differ");
    ad_mark start = ad_tape_mark(tape);
    y = ad_square(ad_parameter(tape, weights, 0, AD_SCALAR));
    ad_tape_release(start, &y, 1);
    ad_backward(ad_square(y), weights, first);
    ASSERT_TAPE_ERROR("history is gone");
    ad_block_destroy(&weights);
    ad_block_destroy(&first);
    ad_block_destroy(&second);
}

TEST(gradients_need_a_variable_and_one_number)
{
    ad_tensor x = NUMBER(2);
    ad_grad(ad_square(x), x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("ad_variable");
    x = ad_variable(VECTOR(1, 2));
    ASSERT_VALUES(ad_grad(NUMBER(1), x, AD_OFF_TAPE), 0, 0, 0);
    ad_grad(x, x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("float64[2], not one number");
}
