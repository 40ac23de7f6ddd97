/* One list of cases drives every check of every op. */
#include "device.h"
#include "support.h"

typedef enum { ANY, POSITIVE, UNIT } domain;

typedef struct {
    const char *name;
    ad_function function;
    domain domain;
    ad_shape shapes[4]; /* rank -1 ends the list */
} op_case;

static ad_tensor indices(ad_tensor like)
{
    return ad_from(ad_tape_of(like), AD_I32, AD_SHAPE(2, 2), (int32_t[]){2, 0, 2, 3});
}

static void cube_value(const ad_call *call)
{
    for (int64_t i = 0; i < ad_shape_count(call->result.shape); i++)
        ad_set_element(&call->result, i, pow(ad_element(call->operand[0], i), 3));
}

static ad_tensor cube_rule(const ad_call *call, int input, ad_tensor d)
{
    return ad_mul(d, ad_scale(ad_square(call->in[input]), 3));
}

static const ad_op cube = {"cube", .value = cube_value, .jvp = cube_rule, .vjp = cube_rule};

static ad_tensor tangent_of_silu(ad_tensor x)
{
    return ad_grad(ad_sum_all(ad_activate(x, AD_SILU)), x, AD_ON_TAPE);
}

#define S AD_SHAPE
#define A in[0]
#define B in[1]
#define C in[2]

// clang-format off
#define CASES(X) \
    X(add, ad_add(A, B), ANY, S(3, 1, 5), S(4, 1)) \
    X(sub, ad_sub(A, B), ANY, AD_SCALAR, S(7)) \
    X(mul, ad_mul(A, B), ANY, S(2, 1, 3, 1, 2, 1), S(3, 1, 2, 1, 3)) \
    X(mul_wide, ad_mul(A, B), ANY, S(3, 1100), S(3, 1)) \
    X(mul_by_itself, ad_mul(A, A), ANY, S(5)) \
    X(mul_empty, ad_mul(A, B), ANY, S(0, 3), S(3)) \
    X(div, ad_div(A, B), POSITIVE, S(3, 1), S(3, 9)) \
    X(mul_add, ad_mul_add(A, B, C), ANY, S(2, 3), S(3), S(4, 1, 1)) \
    X(affine, ad_affine(A, -1.5, 2), ANY, S(19)) \
    X(square, ad_square(A), ANY, S(19)) \
    X(sqrt, ad_sqrt(A), POSITIVE, S(19)) \
    X(pow, ad_pow(A, -1.7), POSITIVE, S(19)) \
    X(pow_whole, ad_pow(A, 1), ANY, S(19)) \
    X(exp, ad_exp(A), ANY, S(19)) \
    X(log, ad_log(A), POSITIVE, S(19)) \
    X(log1p, ad_log1p(A), UNIT, S(19)) \
    X(erfc, ad_erfc(A), ANY, S(19)) \
    X(sin, ad_sin(A), ANY, S(19)) \
    X(cos, ad_cos(A), ANY, S(19)) \
    X(cos_sqrt, ad_cos_sqrt(ad_square(A)), ANY, S(19)) \
    X(sinc_sqrt, ad_sinc_sqrt(ad_square(ad_scale(A, 2))), ANY, S(39)) \
    X(asin, ad_asin(A), UNIT, S(19)) \
    X(atan2, ad_atan2(A, B), ANY, S(19), S(2, 19)) \
    X(tanh, ad_tanh(A), ANY, S(19)) \
    X(erf, ad_erf(A), ANY, S(19)) \
    X(sigmoid, ad_sigmoid(A), ANY, S(19)) \
    X(abs, ad_abs(A), ANY, S(19)) \
    X(wrap, ad_wrap(A, 0.7), ANY, S(19)) \
    X(relu, ad_activate(A, AD_RELU), ANY, S(19)) \
    X(silu, ad_activate(A, AD_SILU), ANY, S(19)) \
    X(silu_slope, tangent_of_silu(ad_variable(A)), ANY, S(19)) \
    X(gelu, ad_activate(A, AD_GELU), ANY, S(19)) \
    X(gelu_erf, ad_gelu_erf(A), ANY, S(19)) \
    X(floor, ad_mul(ad_floor(A), A), ANY, S(19)) \
    X(where, ad_where(ad_less(A, B), ad_sin(A), C), ANY, S(4, 5), S(5), S(4, 1)) \
    X(where_below, ad_where(ad_below(A, 0.2), B, ad_equal(A, A)), ANY, S(4, 5), AD_SCALAR) \
    X(clamp, ad_clamp(A, -0.5, 0.8), ANY, S(19)) \
    X(maximum, ad_maximum(A, B), ANY, S(4, 5), S(5)) \
    X(minimum, ad_minimum(A, B), ANY, S(4, 1), S(5)) \
    X(sum_first, ad_sum(A, 0), ANY, S(3, 300)) \
    X(sum_last, ad_sum(A, -1), ANY, S(3, 37)) \
    X(sum_long, ad_sum(A, 1), UNIT, S(2, 5000, 3)) \
    X(sum_empty, ad_sum(A, 0), ANY, S(0, 3)) \
    X(mean, ad_mean(A, 1), ANY, S(2, 3, 5)) \
    X(max, ad_max(A, 1), ANY, S(2, 3, 5)) \
    X(logsumexp, ad_logsumexp(A, 0), ANY, S(4, 3)) \
    X(dot, ad_dot(A, B), ANY, S(4, 3), S(3)) \
    X(mean_all, ad_mean_all(A), ANY, S(2, 3, 5)) \
    X(sum_to, ad_sum_to(A, S(3, 1, 2, 1)), ANY, S(2, 3, 4, 2, 3)) \
    X(reshape, ad_reshape(A, S(-1, 2)), ANY, S(2, 3, 5)) \
    X(broadcast, ad_broadcast(A, S(2, 3, 9)), ANY, S(3, 1)) \
    X(permute, ad_permute(A, (int[]){2, 0, -2}), ANY, S(2, 3, 5)) \
    X(transpose, ad_transpose(A, 0, -1), ANY, S(9, 1, 11)) \
    X(slice, ad_slice(A, 1, 1, 2), ANY, S(2, 4, 9)) \
    X(slice_one, ad_slice(A, -1, 2, 1), ANY, S(5, 3)) \
    X(pad, ad_pad(A, -2, 1, 2), ANY, S(2, 3, 2)) \
    X(concat, ad_concat((ad_tensor[]){A, B, AD_NONE, A, C, B, A}, 7, -1), ANY, S(3, 2), S(3, 1), S(3, 9)) \
    X(gather, ad_gather(A, indices(A)), ANY, S(5, 3)) \
    X(scatter_add, ad_scatter_add(A, indices(A), 5), ANY, S(2, 2, 3)) \
    X(matmul, ad_matmul(A, B), ANY, S(7, 5), S(5, 19)) \
    X(matmul_tall, ad_matmul(A, B), ANY, S(2, 3, 5), S(5, 1)) \
    X(matmul_deep, ad_matmul(A, B), UNIT, S(14, 270), S(270, 9)) \
    X(matmul_in_halves, ad_matmul(A, B), UNIT, S(2, 8201), S(8201, 3)) \
    X(matmul_batched, ad_matmul(A, B), ANY, S(2, 1, 3, 4), S(3, 4, 5)) \
    X(matmul_empty, ad_matmul(A, B), ANY, S(3, 0), S(0, 2)) \
    X(linear, ad_linear(A, B, C, AD_IDENTITY), ANY, S(2, 3, 5), S(5, 9), S(9)) \
    X(linear_relu, ad_linear(A, B, AD_NONE, AD_RELU), ANY, S(5), S(5, 9)) \
    X(linear_silu, ad_linear(A, B, C, AD_SILU), ANY, S(13, 5), S(5, 17), S(17)) \
    X(linear_gelu, ad_linear(A, B, C, AD_GELU), ANY, S(3, 5), S(5, 9), S(9)) \
    X(linear_shared, ad_add(ad_linear(A, A, B, AD_SILU), ad_linear(A, A, B, AD_GELU)), ANY, S(3, 3), S(3)) \
    X(softmax, ad_softmax(A), ANY, S(2, 3, 11)) \
    X(softmax_shared, ad_mul(ad_softmax(A), ad_softmax(A)), ANY, S(2, 5)) \
    X(softmax_peaked, ad_add(ad_softmax(ad_scale(A, 4)), ad_log_softmax(ad_scale(A, 4))), ANY, S(6, 3)) \
    X(max_long, ad_max(A, -1), ANY, S(2, 77)) \
    X(log_softmax, ad_log_softmax(A), ANY, S(3, 11)) \
    X(layer_norm, ad_layer_norm(A, AD_NONE, AD_NONE, 1e-3), ANY, S(3, 11)) \
    X(layer_norm_affine, ad_layer_norm(A, B, C, 1e-3), ANY, S(2, 3, 11), S(11), S(11)) \
    X(layer_norm_modulated, ad_layer_norm(A, B, C, 1e-3), ANY, S(2, 3, 11), S(2, 1, 11), S(2, 1, 11)) \
    X(layer_norm_by_token, ad_layer_norm(A, B, C, 1e-3), ANY, S(3, 3, 5), S(3, 5), AD_SCALAR) \
    X(layer_norm_shared, ad_layer_norm(A, A, A, 1e-3), ANY, S(3, 5)) \
    X(rms_norm, ad_add(ad_rms_norm(A, B, 1e-3), ad_rms_norm(A, B, 1)), ANY, S(3, 11), S(11)) \
    X(group_norm, ad_group_norm(A, 2, 1e-3), ANY, S(2, 3, 2, 6)) \
    X(attention, ad_attention(A, B, C, 2), ANY, S(2, 3, 6), S(2, 5, 6), S(2, 5, 6)) \
    X(self_attention, ad_attention(A, A, A, 3), ANY, S(1, 7, 9)) \
    X(convolve, ad_convolve(A, B, 1, 1), ANY, S(2, 4, 5, 3), S(3, 3, 3, 2)) \
    X(convolve_strided, ad_convolve(A, B, 2, 1), ANY, S(2, 6, 5, 8), S(3, 3, 8, 16)) \
    X(convolve_pointwise, ad_convolve(A, B, 1, 0), ANY, S(1, 2, 3, 5), S(1, 1, 5, 3)) \
    X(upsample, ad_upsample(A, 2), ANY, S(2, 2, 3, 2)) \
    X(downsample, ad_downsample(A, 2), ANY, S(2, 4, 6, 3)) \
    X(patchify, ad_patchify(A, 2), ANY, S(2, 4, 6, 3)) \
    X(unpatchify, ad_unpatchify(A, 2, 4, 6), ANY, S(2, 6, 12)) \
    X(dropout, ad_dropout(A, ad_seed(1), 0.4), ANY, S(4, 5)) \
    X(custom, ad_apply(&cube, in, 1, NULL, 0), ANY, S(4, 5))
// clang-format on

#define DEFINE_FUNCTION(name, expression, ...)                             \
    static ad_tensor name##_case(const ad_tensor *in, const void *context) \
    {                                                                      \
        (void)context;                                                     \
        return expression;                                                 \
    }
CASES(DEFINE_FUNCTION)

#define LIST_CASE(name, expression, domain, ...) \
    {#name, name##_case, domain, {__VA_ARGS__, {.rank = -1}}},
static const op_case cases[] = {CASES(LIST_CASE)};

static int make_inputs(const op_case *op, ad_tape *on, ad_dtype dtype, ad_tensor *inputs)
{
    int count = 0;
    for (; op->shapes[count].rank >= 0; count++) {
        ad_tensor unit = ad_uniform(on, ad_seed((uint64_t)count + 7), dtype, op->shapes[count]);
        inputs[count] = op->domain == POSITIVE ? ad_shift(unit, 0.5)
                        : op->domain == UNIT   ? ad_affine(unit, 1.5, -0.75)
                                               : ad_affine(unit, 4, -2);
    }
    return count;
}

TEST_EACH(derivatives_match_finite_differences, COUNT(cases))
{
    ad_tensor inputs[3];
    ad_tape *own = ad_tape_create(other_device(), NULL);
    ad_check check = {cases[_i].function, NULL, inputs,
                      make_inputs(&cases[_i], own, AD_F64, inputs), .step = 1e-6};
    bool ok = ad_check_gradients(&check, &error);
    ck_assert_msg(ok, "%s: %s", cases[_i].name, error.message);
    ad_tape_destroy(own);
}

/* The value, its tangent and the gradients, in one vector. */
static ad_tensor everything(const op_case *op, ad_tape *on, ad_dtype dtype, ad_recording recording)
{
    ad_tensor inputs[3], duals[3], parts[5];
    int count = make_inputs(op, on, dtype, inputs);
    ad_jvp jvp = ad_jvp_begin(on, recording);
    for (int i = 0; i < count; i++) {
        inputs[i] = ad_variable(inputs[i]);
        duals[i] = ad_dual(inputs[i], ad_normal(on, ad_seed((uint64_t)i), dtype, op->shapes[i]));
    }
    parts[0] = op->function(duals, NULL);
    parts[1] = ad_tangent(parts[0]);
    ad_jvp_end(jvp);
    ad_vjp(parts[0], ad_normal(on, ad_seed(9), dtype, ad_shape_of(parts[0])), inputs, count,
           recording, parts + 2);
    for (int i = 0; i < count + 2; i++)
        parts[i] = ad_reshape(parts[i], AD_SHAPE(ad_count(parts[i])));
    return ad_concat(parts, count + 2, 0);
}

TEST_EACH(kernels_match_the_general_rules_in_float64, COUNT(cases))
{
    const op_case *op = &cases[_i];
    ad_tensor expected = everything(op, tape, AD_F64, AD_ON_TAPE);
    const ad_device *devices[] = {ad_cpu_with(AD_PLAIN), ad_cpu_with(AD_AVX2),
                                  ad_cpu_with(AD_AVX512), other_device()};
    for (int i = 0; i < COUNT(devices); i++) {
        ad_tape *other = ad_tape_create(devices[i], NULL);
        double scale = 1 + largest(expected);
        double exact = difference(everything(op, other, AD_F64, AD_OFF_TAPE), expected) / scale;
        double fused = difference(everything(op, other, AD_F32, AD_OFF_TAPE), expected) / scale;
        double general = difference(everything(op, other, AD_F32, AD_ON_TAPE), expected) / scale;
        ck_assert_msg(exact < 1e-13 && fused < 5e-6 && general < 5e-6,
                      "%s, device %d: errors %g, %g, %g", op->name, i, exact, fused, general);
        ad_tape_destroy(other);
    }
}

TEST_EACH(products_of_random_shapes_match_float64, AD_AVX512 + 1)
{
    ad_tape *own = ad_tape_create(ad_cpu_with(_i), NULL);
    for (int64_t trial = 0; trial < 120; trial++) {
        ad_key key = ad_seed((uint64_t)trial);
        int64_t sizes[3];
        for (int i = 0; i < 3; i++) {
            const int64_t most[] = {8, 80, 80, 700};
            sizes[i] = 1 + ad_random_index(key, i, most[ad_random_index(key, 3 + i, 4)]);
            /* Whole vectors are read in place. */
            sizes[i] += trial % 3 == 0 ? -sizes[i] & 15 : 0;
        }
        op_case op = {"matmul",
                      matmul_case,
                      UNIT,
                      {S(sizes[0], sizes[1]), S(sizes[1], sizes[2]), {.rank = -1}}};
        ad_tensor expected = everything(&op, tape, AD_F64, AD_OFF_TAPE);
        ASSERT_CLOSE(everything(&op, own, AD_F32, AD_OFF_TAPE), expected, 3e-6 * largest(expected));
        ad_tape_reset(tape);
        ad_tape_reset(own);
    }
    ad_tape_destroy(own);
}

TEST(a_bad_index_gives_no_number)
{
    ad_tape *own = ad_tape_create(other_device(), NULL);
    ck_assert(
        isnan(ad_item(ad_gather(ad_full(own, AD_F32, S(2), 0), ad_full(own, AD_I32, S(1), 2)))));
    ad_tape_destroy(own);
}

TEST(float32_exp_is_accurate_over_its_whole_range)
{
    ad_tensor x = ad_affine(ad_uniform(tape, ad_seed(0), AD_F32, S(100000)), 174, -86);
    ad_tensor ratio = ad_div(ad_cast(ad_exp(x), AD_F64), ad_exp(ad_cast(x, AD_F64)));
    ASSERT_CLOSE(ratio, ad_ones_like(ratio), 2.4e-7);
    ASSERT_VALUES(ad_exp(ad_cast(VECTOR(-INFINITY, -1000, 0, 89, INFINITY), AD_F32)), 0, 0, 0, 1,
                  INFINITY, INFINITY);
    ck_assert(isnan(ad_item(ad_exp(ad_cast(NUMBER(NAN), AD_F32)))));
}

static ad_tensor wrong_rule(const ad_call *call, int input, ad_tensor d)
{
    return ad_scale(cube_rule(call, input, d), 1.0001);
}

static ad_tensor frozen_rule(const ad_call *call, int input, ad_tensor d)
{
    return ad_mul(d, ad_stop_gradient(ad_scale(ad_square(call->in[input]), 3)));
}

static ad_tensor apply_op(const ad_tensor *in, const void *op)
{
    return ad_apply(op, in, 1, NULL, 0);
}

TEST(the_checker_catches_wrong_rules)
{
    ad_tensor x = VECTOR(1, -2, 0.5);
    ad_op op = cube;
    ad_check check = {apply_op, &op, &x, .count = 1};
    op.jvp = wrong_rule;
    ASSERT_REFUSED(ad_check_gradients(&check, &error), "forward mode and finite differences");
    op.vjp = wrong_rule;
    ASSERT_REFUSED(ad_check_gradients(&check, &error), "reverse mode and finite differences");
    op.jvp = op.vjp = frozen_rule;
    ASSERT_REFUSED(ad_check_gradients(&check, &error), "derivative of the gradient");
    op.vjp = cube_rule;
    ASSERT_REFUSED(ad_check_gradients(&check, &error), "gradient of the tangent");
}
