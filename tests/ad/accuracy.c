/* Float32 results keep their accuracy at any size, and in their tails. */
#include "device.h"
#include "support.h"

#include <dualtape/nn.h>

enum { VARIANTS = AD_AVX512 + 1 };

static void use_variant(int variant)
{
    ad_tape_destroy(tape);
    tape = ad_tape_create(ad_cpu_with(variant), NULL);
}

#define FLOATS(...) ad_cast(VECTOR(__VA_ARGS__), AD_F32)
#define ASSERT_RELATIVE(x, tolerance, ...)                                                  \
    ASSERT_CLOSE(ad_div(ad_reshape(ad_cast(x, AD_F64), AD_SHAPE(-1)), VECTOR(__VA_ARGS__)), \
                 ad_ones_like(VECTOR(__VA_ARGS__)), tolerance)

typedef ad_tensor (*function)(ad_tensor x);

/* Through a fused op's kernels, or on the tape through its definition. */
static ad_tensor value_of(function f, ad_tensor x, ad_recording recording)
{
    ad_jvp jvp = ad_jvp_begin(tape, recording);
    ad_tensor y = f(ad_dual(x, ad_ones_like(x)));
    ad_jvp_end(jvp);
    return y;
}

static ad_tensor tangent_of(function f, ad_tensor x, ad_tensor direction)
{
    ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor tangent = ad_tangent(f(ad_dual(x, direction)));
    ad_jvp_end(jvp);
    return tangent;
}

static ad_tensor gradient_of(function f, ad_tensor x)
{
    x = ad_variable(x);
    return ad_grad(ad_sum_all(f(x)), x, AD_OFF_TAPE);
}

static ad_tensor layer_norm(ad_tensor x)
{
    return ad_layer_norm(x, AD_NONE, AD_NONE, 1e-5);
}

static ad_tensor rms_norm(ad_tensor x)
{
    return ad_rms_norm(x, AD_NONE, 1e-5);
}

TEST_EACH(norms_of_constant_huge_and_distant_rows, 2 * VARIANTS)
{
    use_variant(_i / 2);
    ad_recording recording = _i % 2 ? AD_ON_TAPE : AD_OFF_TAPE;
    ad_tensor constant = ad_full(tape, AD_F32, AD_SHAPE(768), 1234.567);
    ck_assert_double_le(largest(value_of(layer_norm, constant, recording)), 1e-7);
    ASSERT_VALUES(value_of(layer_norm, FLOATS(1e20, 2e20, 3e20), recording), 1e-6, -sqrt(1.5), 0,
                  sqrt(1.5));
    ASSERT_VALUES(value_of(rms_norm, FLOATS(3e30, -4e30), recording), 1e-6, 0.6 * M_SQRT2,
                  -0.8 * M_SQRT2);

    ad_tensor distant = ad_shift(ad_normal(tape, ad_seed(1), AD_F32, AD_SHAPE(2, 300001)), 1e5);
    ASSERT_CLOSE(value_of(layer_norm, distant, recording), layer_norm(ad_cast(distant, AD_F64)),
                 2e-6);
}

TEST_EACH(sums_of_twenty_million_terms, VARIANTS)
{
    use_variant(_i);
    const int64_t count = _i == AD_AVX512 ? 20000000 : 1000000;
    const double tenth = 0.1F, total = tenth * (double)count;
    ad_tensor ones = ad_full(tape, AD_F32, AD_SHAPE(count, 1), 1), tenths = ad_scale(ones, tenth);
    ad_tensor zeros = ad_cast(ad_full(tape, AD_F32, AD_SHAPE(count), 0), AD_I32);
    ASSERT_RELATIVE(ad_scatter_add(ones, zeros, 1), 0, (double)count);
    ASSERT_RELATIVE(ad_scatter_add(tenths, zeros, 1), 5e-6, total);
    ASSERT_RELATIVE(ad_mean_all(ad_scale(ones, 3e38)), 1e-7, 3e38);

    ad_tensor terms[2] = {ad_variable(ad_reshape(FLOATS(1), AD_SHAPE(1, 1))),
                          ad_variable(FLOATS(0))},
              sums[2];
    ad_vjp(ad_linear(ones, terms[0], terms[1], AD_IDENTITY), tenths, terms, 2, AD_OFF_TAPE, sums);
    ASSERT_RELATIVE(sums[0], _i == AD_PLAIN ? 1e-4 : 5e-6, total);
    ASSERT_RELATIVE(sums[1], 5e-6, total);

    ad_tensor row =
        ad_reshape(ad_uniform(tape, ad_seed(0), AD_F32, AD_SHAPE(1, count)), AD_SHAPE(-1));
    ASSERT_VALUES(ad_sum_all(ad_softmax(row)), 1e-6, 1);
}

TEST_EACH(a_norms_gain_and_bias_sum_many_rows, 2)
{
    const int64_t batch = _i + 1, rows = 1000001;
    ad_tensor x = ad_broadcast(FLOATS(-1, 1), AD_SHAPE(batch, rows, 2)), sums[2];
    ad_tensor terms[] = {ad_variable(ad_full(tape, AD_F32, AD_SHAPE(batch, 1, 2), 1)),
                         ad_variable(FLOATS(0, 0))};
    ad_vjp(ad_layer_norm(x, terms[0], terms[1], 0), ad_full_like(x, 0.1), terms, 2, AD_OFF_TAPE,
           sums);
    ASSERT_RELATIVE(ad_slice(sums[0], 0, _i, 1), 5e-6, -0.1 * rows, 0.1 * rows);
    ASSERT_RELATIVE(sums[1], 5e-6, 0.1 * rows * batch, 0.1 * rows * batch);
}

static ad_tensor gelu(ad_tensor x)
{
    return ad_activate(x, AD_GELU);
}

static ad_tensor silu(ad_tensor x)
{
    return ad_activate(x, AD_SILU);
}

static ad_tensor fused_gelu(ad_tensor x)
{
    ad_tensor one = ad_full(tape, AD_F32, AD_SHAPE(1, 1), 1);
    return ad_linear(ad_reshape(x, AD_SHAPE(-1, 1)), one, AD_NONE, AD_GELU);
}

TEST_EACH(gates_have_slopes_of_0_and_1_far_out, VARIANTS)
{
    use_variant(_i);
    const function gated[] = {gelu, silu, fused_gelu, ad_gelu_erf};
    ad_tensor x = FLOATS(2e13, -2e13, 3e30, -3e30);
    for (int i = 0; i < COUNT(gated); i++) {
        ASSERT_VALUES(gradient_of(gated[i], x), 0, 1, 0, 1, 0);
        ASSERT_VALUES(tangent_of(gated[i], x, ad_ones_like(x)), 0, 1, 0, 1, 0);
    }
    ASSERT_VALUES(gelu(FLOATS(INFINITY, -INFINITY)), 0, INFINITY, 0);
    ASSERT_VALUES(silu(FLOATS(INFINITY, -INFINITY)), 0, INFINITY, 0);
}

TEST(atan2_at_the_origin_and_at_any_scale)
{
    ad_tensor yx[] = {ad_variable(FLOATS(0, 3e-25, 3e25)), ad_variable(FLOATS(0, 4e-25, 4e25))},
              slopes[2];
    ad_vjp(ad_atan2(yx[0], yx[1]), FLOATS(1, 1e-25, 1e25), yx, 2, AD_OFF_TAPE, slopes);
    ASSERT_VALUES(slopes[0], 1e-7, 0, 0.16, 0.16);
    ASSERT_VALUES(slopes[1], 1e-7, 0, -0.12, -0.12);
    ASSERT_VALUES(ad_atan2(ad_neg(FLOATS(0)), FLOATS(-1)), 1e-6, -AD_PI);
    ASSERT_VALUES(ad_atan2(ad_scale(FLOATS(-0.0), 2), FLOATS(-1)), 1e-6, -AD_PI);
}

static ad_tensor nested_logsumexp(ad_tensor x)
{
    return ad_logsumexp(ad_logsumexp(ad_reshape(x, AD_SHAPE(2, 2)), 1), 0);
}

TEST(a_branch_at_minus_infinity_has_slope_0)
{
    ad_tensor x = FLOATS(-INFINITY, -INFINITY, 0, 0);
    ASSERT_VALUES(nested_logsumexp(x), 1e-7, log(2));
    ASSERT_VALUES(gradient_of(nested_logsumexp, x), 1e-7, 0, 0, 0.5, 0.5);
    ASSERT_VALUES(tangent_of(nested_logsumexp, x, FLOATS(1, 2, 3, 4)), 1e-6, 3.5);
}

static ad_tensor first_log_probability(ad_tensor x)
{
    return ad_slice(ad_log_softmax(x), 0, 0, 1);
}

static ad_tensor first_probability(ad_tensor x)
{
    return ad_slice(ad_softmax(x), 0, 0, 1);
}

TEST_EACH(nothing_cancels_in_its_tail, VARIANTS)
{
    use_variant(_i);
    const double tail = exp(-18);
    ad_tensor logits = FLOATS(0, -18, -18);
    ASSERT_RELATIVE(first_log_probability(logits), 1e-6, -2 * tail);
    ASSERT_RELATIVE(value_of(first_log_probability, logits, AD_ON_TAPE), 1e-6, -2 * tail);
    ASSERT_RELATIVE(ad_logsumexp(logits, 0), 1e-6, 2 * tail);
    ASSERT_RELATIVE(gradient_of(first_log_probability, logits), 1e-6, 2 * tail, -tail, -tail);
    ASSERT_RELATIVE(gradient_of(first_probability, logits), 1e-6, 2 * tail, -tail, -tail);
    ASSERT_RELATIVE(tangent_of(first_log_probability, logits, FLOATS(1, 0, 0)), 1e-6, 2 * tail);

    ASSERT_RELATIVE(gradient_of(ad_sigmoid, FLOATS(18, -18)), 1e-6, tail, tail);
    ASSERT_RELATIVE(gradient_of(ad_tanh, FLOATS(9, -9)), 1e-6, 4 * tail, 4 * tail);
    ASSERT_RELATIVE(gradient_of(silu, FLOATS(-18)), 1e-6, -17 * tail);
    ASSERT_RELATIVE(ad_gelu_erf(FLOATS(-6)), 1e-5, -3 * erfc(6 / M_SQRT2));
    ASSERT_RELATIVE(gradient_of(ad_asin, FLOATS(1 - 0x1p-13)), 1e-6, 1 / sqrt(0x1p-12 - 0x1p-26));
}

/* From above and from below, by AdamW's kernel and by Muon's. */
TEST_EACH(a_slow_average_moves, 4)
{
    const double gap = _i % 2 ? 4e-4 : -4e-4;
    nn_parameters parameters = {0};
    nn_declare(&parameters, nn_named("w"), AD_SHAPE(16, 16), (nn_start){.mean = 1, .is_map = true});
    nn_optimiser optimiser = {.settings = {.rate = 1e-3, .average_decay = 0.9999, .muon = _i / 2},
                              .parameters = &parameters};
    ASSERT_OK(
        nn_initialise(&parameters, ad_cpu(), AD_F32, ad_seed(0), &optimiser.weights, &error) &&
        ad_block_create(&optimiser.average, ad_cpu(), AD_F32, parameters.size, &error) &&
        nn_optimiser_create(&optimiser, &error));
    ad_block_fill(tape, optimiser.average, 1 + gap);
    for (int64_t step = 1; step <= 10000; step++)
        nn_optimiser_step(&optimiser, tape, 1000000 + step);
    ad_tensor left = ad_shift(ad_block_constant(tape, optimiser.average, 0, AD_SHAPE(1)), -1);
    ASSERT_RELATIVE(left, 0.01, gap * exp(-1));
    nn_optimiser_destroy(&optimiser);
    ad_block_destroy(&optimiser.weights);
    ad_block_destroy(&optimiser.average);
    nn_parameters_destroy(&parameters);
}
