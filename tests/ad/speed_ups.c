/* Fusion, threads and bfloat16 change the time, and the results no more than they say. */
#include "device.h"
#include "support.h"

#define S AD_SHAPE
#define A in[0]
#define B in[1]

/* Each is large enough to be spread, with sides that divide nothing. The first few have large
 * products. */
enum { WITH_PRODUCTS = 5 };
// clang-format off
#define CASES(X) \
    X(product, ad_matmul(A, B), S(801, 67), S(67, 131)) \
    X(products, ad_matmul(A, B), S(5, 131, 67), S(5, 67, 99)) \
    X(linear, ad_linear(A, B, ad_squeeze(ad_slice(B, 0, 0, 1), 0), AD_GELU), S(1001, 33), S(33, 131)) \
    X(attention, ad_attention_with(A, B, B, (ad_attention_options){.causal = true}), S(1, 301, 67), S(1, 701, 67)) \
    X(convolve, ad_convolve(A, B, 1, 1), S(5, 23, 21, 17), S(3, 3, 17, 19)) \
    X(bands, ad_convolve(A, B, 2, 1), S(1, 203, 61, 17), S(3, 3, 17, 19)) \
    X(chain, ad_mul(ad_sin(ad_mul_add(A, B, A)), ad_log1p(ad_square(A))), S(601, 499), S(499)) \
    X(narrow, ad_norm(ad_sub(A, B), -1), S(301, 1, 3), S(293, 3)) \
    X(columns, ad_add(ad_variance(A, 0, 1), ad_max(ad_mul(A, B), 0)), S(131, 4201), S(131, 1)) \
    X(middle, ad_logsumexp(ad_add(A, B), 1), S(3, 20011, 5), S(3, 1, 5)) \
    X(layout, ad_pad(ad_slice(ad_permute(ad_add(A, B), (int[]){2, 0, 1}), 1, 1, 5), 2, 1, 2), S(7, 203, 301), S(301)) \
    X(running, ad_add(ad_cumsum(A, 0), ad_cumsum(B, 1)), S(131, 1201), S(131, 1201)) \
    X(tiny, ad_matmul(A, B), S(9001, 3, 4), S(9001, 4, 2)) \
    X(norm, ad_softmax(ad_layer_norm(A, B, ad_mean(B, 0), 1e-5)), S(3, 601, 67), S(3, 1, 67)) \
    X(images, ad_max_pool(ad_resize(ad_mul(A, B), 61, 47, AD_BILINEAR), S(2, 3), (ad_window){0}), S(5, 31, 29, 19), S(19)) \
    X(lookup, ad_gather(A, ad_squeeze(ad_argmax(ad_stop_gradient(B), 1), 1)), S(7, 67), S(9001, 7)) \
    X(sort, ad_add(ad_sort(A, 1, AD_ASCENDING), ad_top_k(B, 1, 1, NULL)), S(31, 301), S(31, 2001)) \
    X(solve, ad_solve(ad_add(A, ad_scale(ad_eye(ad_tape_of(A), ad_dtype_of(A), 9), 9)), B), S(41, 9, 9), S(9))
// clang-format on

#define DEFINE_FUNCTION(name, expression, ...)        \
    static ad_tensor name##_case(const ad_tensor *in) \
    {                                                 \
        return expression;                            \
    }
CASES(DEFINE_FUNCTION)

#define LIST_CASE(name, expression, ...) {#name, name##_case, {__VA_ARGS__}},
static const struct {
    const char *name;
    ad_tensor (*function)(const ad_tensor *in);
    ad_shape shapes[2];
} cases[] = {CASES(LIST_CASE)};

/* The value, its tangent and both gradients. */
static void derive(int number, ad_tape *on, ad_dtype dtype, ad_tensor parts[4])
{
    ad_tensor variables[2], duals[2];
    const ad_jvp jvp = ad_jvp_begin(on, AD_OFF_TAPE);
    for (int i = 0; i < 2; i++) {
        const ad_shape shape = cases[number].shapes[i];
        variables[i] =
            ad_variable(ad_affine(ad_uniform(on, ad_seed((uint64_t)i), dtype, shape), 2, -1));
        duals[i] = ad_dual(variables[i], ad_uniform(on, ad_seed(2), dtype, shape));
    }
    parts[0] = cases[number].function(duals);
    parts[1] = ad_tangent(parts[0]);
    ad_jvp_end(jvp);
    ad_vjp(parts[0], ad_normal(on, ad_seed(3), dtype, ad_shape_of(parts[0])), variables, 2,
           AD_OFF_TAPE, parts + 2);
}

TEST_EACH(threads_keep_the_bits_and_fusion_the_values, COUNT(cases))
{
    ad_device unfused = *ad_cpu();
    unfused.least_deferred = INT64_MAX;
    ad_tape *plain = ad_tape_create(&unfused, NULL), *threaded = ad_tape_create(ad_cpu(), NULL);
    ad_tensor expected[4], alone[4], shared[4];
    ad_tape_set_threads(threaded, 3);
    derive(_i, plain, AD_F64, expected);
    derive(_i, tape, AD_F32, alone);
    derive(_i, threaded, AD_F32, shared);
    for (int i = 0; i < 4; i++) {
        const double error_of_fusion = difference(alone[i], expected[i]),
                     gap = difference(alone[i], shared[i]);
        ck_assert_msg(error_of_fusion <= 2e-5 * largest(expected[i]) && gap == 0,
                      "%s, part %d: %g and %g", cases[_i].name, i, error_of_fusion, gap);
    }
    ad_tape_destroy(plain);
    ad_tape_destroy(threaded);
}

TEST(a_failure_on_another_thread_is_the_tapes_error)
{
    ad_tape_set_threads(tape, 2);
    ad_tensor sizes = ad_reshape(ad_linspace(tape, AD_F64, 199, 0, 200), S(200, 1, 1));
    ad_inverse(ad_mul(sizes, ad_eye(tape, AD_F64, 5)));
    ASSERT_TAPE_ERROR("matrix 199, counting from 0, is singular");
    ad_tape_set_threads(tape, -1);
    ASSERT_TAPE_ERROR("ad_tape_set_threads: cannot make a pool of -1");
}

/* ---- Fusion ---- */

static int64_t passes_of(const ad_profile *profile)
{
    int64_t passes = 0;
    for (int i = 0; i < profile->count; i++)
        passes += strcmp(profile->rows[i].op, "element-wise") == 0 ? profile->rows[i].calls : 0;
    return passes;
}

TEST(a_chain_makes_one_pass_in_each_mode)
{
    static ad_profile profile;
    ad_tensor x = ad_variable(ad_uniform(tape, ad_seed(0), AD_F32, S(100000)));
    ad_tensor direction = ad_ones_like(x), gradient;
    ad_tape_profile(tape, &profile);
    const ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_tensor moving = ad_dual(x, direction),
              y = ad_mul(ad_exp(ad_sin(moving)), ad_shift(moving, 1));
    ad_item(ad_slice(y, 0, 0, 1));
    ad_jvp_end(jvp);
    ck_assert_int_eq(passes_of(&profile), 1);
    ad_vjp(y, direction, &x, 1, AD_OFF_TAPE, &gradient);
    ck_assert_int_eq(passes_of(&profile), 2);
    for (int i = 0; i < profile.count; i++)
        ASSERT_CONTAINS("element-wise slice", profile.rows[i].op);
}

TEST(a_chain_of_any_length_and_width_is_cut_to_fit)
{
    ad_tensor x = ad_variable(ad_full(tape, AD_F64, S(10000), 1)), y = x, terms[64];
    for (int i = 0; i < 500; i++)
        y = ad_add(ad_scale(y, 0.5), ad_scale(x, 0.5));
    for (int i = 0; i < COUNT(terms); i++)
        terms[i] = ad_mul(y, ad_full_like(x, i));
    for (int count = COUNT(terms) / 2; count > 0; count /= 2)
        for (int i = 0; i < count; i++)
            terms[i] = ad_add(terms[i], terms[count + i]);
    ASSERT_VALUES(ad_mean_all(terms[0]), 0, 63 * 32);
    ASSERT_VALUES(ad_min(ad_grad(ad_sum_all(terms[0]), x, AD_OFF_TAPE), 0), 1e-9, 63 * 32);
}

TEST(an_op_sees_a_block_as_it_was_when_it_was_called)
{
    ad_block block;
    ASSERT_OK(ad_block_create(&block, ad_cpu(), AD_F32, 20000, &error));
    ad_block_fill(tape, block, 2);
    ad_tensor whole = ad_block_constant(tape, block, 0, S(200, 100)),
              row = ad_block_constant(tape, block, 0, S(100));
    const ad_tensor results[] = {ad_square(whole), ad_mul(ad_ones_like(whole), row),
                                 ad_slice(whole, 0, 1, 150), ad_broadcast(row, S(200, 100))};
    ad_block_fill(tape, block, 7);
    ad_block_destroy(&block);
    for (int i = 0; i < COUNT(results); i++)
        ASSERT_VALUES(ad_mean_all(results[i]), 0, i == 0 ? 4 : 2);
}

static ad_tensor weights_of_block(const ad_tensor *in, const void *block)
{
    ad_sin(in[0]); /* a tangent for the scope to free */
    return ad_parameter(in[0].tape, *(const ad_block *)block, 0, S(20000));
}

TEST(so_does_an_op_on_a_block_that_a_scope_returned)
{
    ad_block block;
    ASSERT_OK(ad_block_create(&block, ad_cpu(), AD_F32, 20000, &error));
    ad_block_fill(tape, block, 1);
    ad_tensor x = ad_variable(ad_full(tape, AD_F32, S(20000), 1));
    const ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
    const ad_scope scope = {
        .function = weights_of_block, .context = &block, .context_bytes = sizeof block};
    ad_tensor doubled = ad_scale(ad_run_scope(&scope, (ad_tensor[]){ad_dual(x, x)}, 1), 2);
    ad_jvp_end(jvp);
    ad_block_fill(tape, block, 50);
    ASSERT_VALUES(ad_mean_all(doubled), 0, 2);
    ad_block_destroy(&block);
}

/* The "gradient" is the input itself. */
static void copy_operand(const ad_call *call, void *cotangent, const ad_sink *sinks)
{
    (void)cotangent;
    memcpy(sinks[0].data, call->operand[0]->data,
           (size_t)ad_shape_count(call->result.shape) * sizeof(float));
}

static ad_tensor give_input(const ad_call *call, int input, ad_tensor d)
{
    (void)d;
    return call->in[input];
}

TEST(a_backward_kernel_finds_its_inputs_computed)
{
    static const ad_op op = {.name = "copy", .vjp = give_input, .backward = copy_operand};
    ad_tensor x = ad_variable(ad_full(tape, AD_F32, S(20000), 1)), tripled = ad_scale(x, 3);
    ad_tensor sum = ad_sum_all(ad_apply(&op, &tripled, 1, NULL, 0));
    ASSERT_VALUES(ad_mean_all(ad_grad(sum, x, AD_OFF_TAPE)), 0, 9);
}

TEST(padding_and_taps_without_weight_do_not_spread_an_infinity)
{
    ad_tensor x = ad_from(tape, AD_F32, S(1, 4, 1), (float[]){INFINITY, 1, 1, 1});
    const ad_window window = {.stride = {1}, .dilation = {2}, .padding = {1}};
    ASSERT_VALUES(ad_clamp(ad_average_pool(x, S(2), window), 0, 9), 0, 0.5, 9, 1, 0.5);
    ad_tensor image = ad_flip(ad_reshape(x, S(1, 1, 4, 1)), 2);
    ASSERT_VALUES(ad_clamp(ad_resize(image, 1, 8, AD_BILINEAR), 0, 9), 0, 1, 1, 1, 1, 1, 9, 9, 9);
}

/* ---- bfloat16 ---- */

/* For numbers from 1 to 2. */
static ad_tensor to_eight_bits(ad_tensor x)
{
    return ad_scale(ad_round(ad_scale(x, 128)), 1.0 / 128);
}

TEST_EACH(bfloat16_rounds_only_the_factors_of_large_products, 2)
{
    ad_tape *own = ad_tape_create(_i ? ad_cpu() : ad_cpu_with(AD_AVX2), NULL);
    const bool rounds = ad_device_has_precision(ad_tape_device(own), AD_BFLOAT16);
    ck_assert(_i || !rounds);
    ck_assert_int_eq(ad_tape_set_precision(own, AD_BFLOAT16), AD_FULL_PRECISION);
    const ad_shape shapes[][2] = {
        {S(131, 67), S(67, 99)}, {S(2, 9, 9, 32), S(3, 3, 32, 16)}, {S(9000, 4), S(4, 99)}};
    for (int i = 0; i < COUNT(shapes); i++) {
        ad_tensor x[2], exact[2];
        for (int j = 0; j < 2; j++) {
            x[j] = ad_shift(ad_uniform(own, ad_seed((uint64_t)j), AD_F32, shapes[i][j]), 1);
            exact[j] = ad_cast(rounds && i < 2 ? to_eight_bits(x[j]) : x[j], AD_F64);
        }
        ad_tensor expected =
            i == 1 ? ad_convolve(exact[0], exact[1], 1, 1) : ad_matmul(exact[0], exact[1]);
        ASSERT_CLOSE(i == 1 ? ad_convolve(x[0], x[1], 1, 1) : ad_matmul(x[0], x[1]), expected,
                     2e-6 * largest(expected));
    }
    ad_tape_destroy(own);
}

TEST_EACH(bfloat16_keeps_every_derivative_to_its_precision, WITH_PRODUCTS)
{
    ad_tensor expected[4], found[4];
    derive(_i, tape, AD_F32, expected);
    ad_tape_set_precision(tape, AD_BFLOAT16);
    ad_tape_set_threads(tape, 2);
    derive(_i, tape, AD_F32, found);
    for (int i = 0; i < 4; i++)
        ASSERT_CLOSE(found[i], expected[i], 0.02 * largest(expected[i]));
}

static int64_t draw_between(uint64_t *count, int64_t least, int64_t most)
{
    return (int64_t)ad_item(ad_random_integers(tape, ad_seed((*count)++), S(1), least, most + 1));
}

/* Small whole numbers lose nothing by rounding, so any difference is a kernel's fault. */
TEST_EACH(bfloat16_convolutions_of_whole_numbers_are_exact, 40)
{
    uint64_t count = 100 * (uint64_t)_i;
    const int64_t groups = draw_between(&count, 1, 2), size = draw_between(&count, 1, 3);
    const int64_t in = draw_between(&count, 16, 40), out = groups * draw_between(&count, 16, 40);
    const ad_shape shapes[2] = {S(draw_between(&count, 1, 3), 3 * draw_between(&count, 2, 5),
                                  5 * draw_between(&count, 1, 4), groups * in),
                                S(size, size, in, out)};
    const ad_window window = {.stride = {draw_between(&count, 1, 2), draw_between(&count, 1, 2)},
                              .dilation = {draw_between(&count, 1, 2), 1},
                              .padding = {draw_between(&count, 0, size - 1), size / 2}};
    ad_tensor x[2], parts[2][3];
    for (int i = 0; i < 2; i++)
        x[i] = ad_variable(ad_round(ad_normal(tape, ad_seed(count++), AD_F32, shapes[i])));
    for (int rounded = 0; rounded < 2; rounded++) {
        ad_tape_set_precision(tape, rounded ? AD_BFLOAT16 : AD_FULL_PRECISION);
        ad_tensor y = parts[rounded][0] = ad_convolve_with(x[0], x[1], window, groups);
        ad_vjp(y, ad_round(ad_normal(tape, ad_seed(count), AD_F32, ad_shape_of(y))), x, 2,
               AD_OFF_TAPE, parts[rounded] + 1);
    }
    for (int i = 0; i < 3; i++)
        ASSERT_CLOSE(parts[1][i], parts[0][i], 0);
}
