/* Initialisers, the layers of transformers and convolutional networks, and the ODE solver. */
#include "support.h"

#include <dualtape/nn.h>

#define S AD_SHAPE

static nn_parameters parameters;
static nn_weights w;

static void initialise(void)
{
    w.tape = tape;
    ASSERT_OK(nn_initialise(&parameters, ad_cpu(), AD_F64, ad_seed(0), &w.block, &error));
}

static void finish(void)
{
    ad_block_destroy(&w.block);
    nn_parameters_destroy(&parameters);
}

static ad_tensor normal(uint64_t seed, ad_shape shape)
{
    return ad_normal(tape, ad_seed(seed), AD_F64, shape);
}

TEST_EACH(every_initialiser_has_its_variance_and_its_range, NN_ORTHOGONAL + 1)
{
    const nn_parameter filters = nn_declare(&parameters, nn_named("a"), S(3, 3, 40, 80),
                                            nn_map_start(S(3, 3, 40, 80), NN_XAVIER, _i));
    const nn_linear wide = nn_linear_declare(&parameters, nn_named("b"), 100, 400, 1);
    nn_set_map_start(&parameters, "x|b.*", NN_HE, _i);
    nn_set_start(&parameters, "*.bias", (nn_start){.mean = 3});
    initialise();
    ASSERT_VALUES(ad_scale(ad_mean_all(ad_square(nn_get(w, filters))), 9 * 120 / 2.0), 0.03, 1);
    ASSERT_VALUES(ad_mean_all(nn_get(w, wide.bias)), 1e-12, 3);
    ad_tensor standard = ad_scale(nn_get(w, wide.weight), sqrt(100 / 2.0));
    ASSERT_VALUES(ad_mean_all(ad_square(standard)), 0.03, 1);
    if (_i == NN_UNIFORM || _i == NN_TRUNCATED_NORMAL)
        ck_assert_double_eq_tol(largest(standard), _i == NN_UNIFORM ? sqrt(3) : 2 / 0.8796, 0.01);
    if (_i == NN_ORTHOGONAL)
        ASSERT_CLOSE(ad_einsum("ik,jk", (ad_tensor[]){standard, standard}, 2),
                     ad_scale(ad_eye(tape, AD_F64, 100), 400), 1e-10);
    nn_set_start(&parameters, "c.*", (nn_start){0});
    ASSERT_CONTAINS(parameters.error.message, "no parameter is named c.*");
    finish();
}

static nn_transformer_block block;

static ad_tensor run_block(const ad_tensor *in, const void *context)
{
    (void)context;
    return nn_transformer_block_apply_with(&block, w, in[0], AD_NONE, in[1], VECTOR(1, 0, 1));
}

TEST_EACH(a_transformer_block_sees_only_what_it_may, 2)
{
    const nn_transformer_options options = {.width = 8,
                                            .heads = 2,
                                            .key_heads = 1,
                                            .context_width = 5,
                                            .causal = true,
                                            .no_bias = _i,
                                            .rms = _i,
                                            .gated = _i,
                                            .rotary_base = 50 * _i};
    block = nn_transformer_block_declare(&parameters, nn_named("block"), options);
    initialise();
    w.recompute = _i;
    const ad_tensor in[] = {ad_variable(normal(1, S(1, 4, 8))), ad_variable(normal(2, S(1, 3, 5)))};
    ad_tensor third = ad_slice(run_block(in, NULL), 1, 2, 1), gradients[2];
    ad_vjp(third, normal(3, S(1, 1, 8)), in, 2, AD_OFF_TAPE, gradients);
    ASSERT_VALUES(ad_sign(ad_norm(gradients[0], -1)), 0, 1, 1, 1, 0);
    ASSERT_VALUES(ad_sign(ad_norm(gradients[1], -1)), 0, 1, 0, 1);
    ASSERT_OK(ad_check_gradients(&(ad_check){run_block, NULL, in, 2}, &error));
    finish();
}

TEST(an_error_names_the_layer_in_both_passes)
{
    block = nn_transformer_block_declare(&parameters, nn_named("top"),
                                         (nn_transformer_options){.width = 8, .heads = 2});
    const nn_convolution up = nn_convolution_declare_with(
        &parameters, nn_named("up"), 4, 6, 1,
        (nn_convolution_options){.size = S(4),
                                 .window = {.stride = {2}, .padding = {1}},
                                 .groups = 2,
                                 .transposed = true});
    initialise();
    nn_transformer_block_apply(&block, w, normal(1, S(1, 4, 1)));
    ASSERT_TAPE_ERROR("in transformer block: in top.attention_norm: the norm's width is 8");

    ad_tensor x = ad_variable(normal(1, S(3, 5, 4))), y = nn_convolution_apply(&up, w, x);
    ck_assert(ad_shape_equal(ad_shape_of(y), S(3, 10, 6)));
    ad_block_fill(tape, w.block, 0);
    ad_grad(ad_sum_all(y), x, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("in up: ");
    finish();
}

/* ---- ODEs ---- */

/* A turn that speeds up: the angle is rate * t^2 / 2. */
static ad_tensor turning(double t, ad_tensor y, const void *rate)
{
    return ad_mul(ad_mul(ad_flip(y, 0), VECTOR(-t, t)), *(const ad_tensor *)rate);
}

TEST(the_solver_meets_its_tolerance_with_its_derivatives)
{
    int64_t loose_calls = 0, tight_calls = 0;
    ad_tensor rate = NUMBER(5), start = VECTOR(1, 0);
    nn_ode ode = {.field = turning, .context = &rate, .calls = &loose_calls};
    ASSERT_VALUES(nn_solve_ode(&ode, start, 0, 2), 1e-4, cos(10), sin(10));
    ASSERT_VALUES(nn_solve_ode(&(nn_ode){turning, &rate}, start, 2, 0), 1e-4, cos(10), -sin(10));

    ode.absolute_tolerance = ode.relative_tolerance = 1e-10;
    ode.calls = &tight_calls;
    const ad_tensor variable = ad_variable(rate);
    const ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    rate = ad_dual(variable, NUMBER(1));
    ad_tensor end = nn_solve_ode(&ode, start, 0, 2);
    ASSERT_VALUES(ad_tangent(end), 1e-8, -2 * sin(10), 2 * cos(10));
    ad_jvp_end(jvp);
    ASSERT_VALUES(end, 1e-9, cos(10), sin(10));
    ASSERT_VALUES(ad_grad(ad_slice(end, 0, 1, 1), variable, AD_OFF_TAPE), 1e-8, 2 * cos(10));
    /* Order 5: five more digits take about ten times the steps. */
    ck_assert_double_eq_tol((double)tight_calls / (double)loose_calls, 8, 4);
}

TEST(derivatives_hold_at_an_equilibrium)
{
    ad_tensor rate = NUMBER(5), start = ad_variable(VECTOR(0, 0)), gradient;
    ad_vjp(nn_solve_ode(&(nn_ode){turning, &rate}, start, 0, 4), VECTOR(1, 0), &start, 1,
           AD_OFF_TAPE, &gradient);
    ASSERT_VALUES(gradient, 2e-3, cos(40), -sin(40));
}

static ad_tensor squared(double t, ad_tensor y, const void *context)
{
    (void)t, (void)context;
    return ad_square(y);
}

TEST(the_solver_names_a_blow_up_and_keeps_no_constant_steps)
{
    nn_solve_ode(&(nn_ode){squared}, VECTOR(1), 0, 2);
    ASSERT_TAPE_ERROR("is not finite there");
    nn_solve_ode(&(nn_ode){squared}, VECTOR(1e154), 0, 1e10);
    ASSERT_TAPE_ERROR("is not finite there");
    nn_solve_ode(&(nn_ode){squared, .most_steps = 3}, VECTOR(1), 0, 0.9);
    ASSERT_TAPE_ERROR("3 steps reached only");
    ad_tensor y = nn_solve_ode(&(nn_ode){squared, .largest_step = 1e-3},
                               ad_full(tape, AD_F32, S(1000), 1), 0, 0.5);
    ASSERT_VALUES(ad_max(y, 0), 1e-4, 2);
    ck_assert_uint_lt(ad_tape_capacity(tape), 2 << 20);
}
