/* Where an op has no answer it names the cause, and draws follow their distributions. The values at
 * edges are compared with JAX in tests/peers. */
#include "support.h"

#define REFUSES(expression, message) ((void)(expression), ASSERT_TAPE_ERROR(message))
#define INTEGERS(...) ad_cast(VECTOR(__VA_ARGS__), AD_I32)
#define S AD_SHAPE

static ad_tensor zeros(ad_shape shape)
{
    return ad_full(tape, AD_F64, shape, 0);
}

TEST(matrices_without_an_answer_are_named)
{
    REFUSES(ad_solve(MATRIX(3, 1, 2, 3, 4, 5, 6, 7, 8, 9), VECTOR(1, 1, 1)),
            "the matrix is singular");
    REFUSES(ad_inverse(ad_reshape(VECTOR(1, 0, 0, 1, 1, 2, 2, 4), S(2, 2, 2))),
            "matrix 1, counting from 0, is singular");
    REFUSES(ad_solve_triangular(MATRIX(2, 1, 5, 2, 0), VECTOR(1, 1), AD_LOWER),
            "0 on its diagonal");
    REFUSES(ad_cholesky(MATRIX(2, 1, 2, 2, 1)), "not positive definite");
    REFUSES(ad_eigh(zeros(S(2, 3)), NULL), "[..., n, n]");
    ASSERT_VALUES(ad_solve(MATRIX(2, 1e-200, 0, 0, 1), VECTOR(1e-200, 2)), 0, 1, 2);
    ck_assert(isnan(largest(ad_cholesky(MATRIX(2, 1, 0, 0, NAN)))));

    ad_tensor sign, a = ad_variable(MATRIX(2, 1, 2, 2, 4)), logarithm = ad_slogdet(a, &sign);
    ASSERT_VALUES(logarithm, 0, -INFINITY);
    ASSERT_VALUES(sign, 0, 0);
    REFUSES(ad_grad(logarithm, a, AD_OFF_TAPE), "in the derivative of slogdet: solve");
}

TEST(only_the_vectors_lack_a_derivative_where_values_repeat)
{
    ad_tensor vectors, a = ad_variable(MATRIX(2, 3, 0, 0, 3)), values = ad_eigh(a, &vectors);
    ASSERT_VALUES(ad_grad(ad_dot(values, values), a, AD_OFF_TAPE), 1e-14, 6, 0, 0, 6);
    REFUSES(ad_grad(ad_sum_all(vectors), a, AD_OFF_TAPE), "repeated eigenvalues");

    a = ad_variable(MATRIX(2, 0, 3, -3, 0));
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_svd(a, &vectors, NULL)), a, AD_OFF_TAPE), 1e-14, 0, 1, -1,
                  0);
    REFUSES(ad_grad(ad_sum_all(vectors), a, AD_OFF_TAPE), "repeated singular values");

    a = ad_variable(MATRIX(3, 1, 2, 2, 4, 3, 6));
    ad_svd(a, &vectors, NULL);
    REFUSES(ad_grad(ad_sum_all(vectors), a, AD_OFF_TAPE), "a singular value of 0");
    a = ad_variable(MATRIX(3, 1, 2, 2, 4, 3, 6));
    REFUSES(ad_grad(ad_sum_all(ad_qr(a, NULL)), a, AD_OFF_TAPE), "dependent columns");
}

TEST(other_requests_without_an_answer_are_named)
{
    REFUSES(ad_argmax(zeros(S(2, 0)), 1), "cannot choose 1 of the 0 elements");
    REFUSES(ad_top_k(VECTOR(1, 2), 3, 0, NULL), "cannot choose 3 of the 2 elements");
    REFUSES(ad_variance(VECTOR(1), 0, 1), "1 values are too few");
    REFUSES(ad_sum(ROW(1), AD_AXES(0, 2)), "one of the axes does not exist");
    REFUSES(ad_floor_divide(INTEGERS(1), INTEGERS(0)), "an int32 divisor is 0");
    REFUSES(ad_div(INTEGERS(1), INTEGERS(2)), "needs a floating-point type");
    REFUSES(ad_scale(INTEGERS(1), 0.5), "leaves int32");
    REFUSES(ad_arange(tape, AD_F32, 0, 1, 0), "cannot count from 0 to 1 in steps of 0");
    REFUSES(ad_take_along(MATRIX(2, 1, 2, 3, 4), ad_reshape(INTEGERS(2, 0), S(2, 1)), 1),
            "outside the table");
    REFUSES(ad_put_along(VECTOR(1, 2), INTEGERS(-1), NUMBER(0), 0), "the index -1 lies outside");
    REFUSES(ad_slice_step(VECTOR(1, 2, 3), 0, 1, 2, 2), "no 2 elements from 1 on, in steps of 2");
    REFUSES(ad_pad_with(zeros(S(0)), 0, 1, 1, AD_PAD_WRAP), "nothing to pad with");
    REFUSES(ad_stack((ad_tensor[]){VECTOR(1), VECTOR(1, 2)}, 2, 0), "part 2 is not float64[1]");
    REFUSES(ad_split(VECTOR(1, 2, 3), 0, 2, (ad_tensor[2]){0}), "no 2 equal parts");
    REFUSES(ad_cross_entropy(zeros(S(2, 3)), INTEGERS(0, 3)), "in cross_entropy: index");
    REFUSES(ad_cross_entropy(zeros(S(2, 3)), VECTOR(0, 1)), "need int32 targets");
    REFUSES(ad_categorical(ad_seed(0), VECTOR(-INFINITY, -INFINITY)), "no class to draw");
    REFUSES(ad_gamma(ad_seed(0), VECTOR(1, 0)), "alpha must be above 0");
    REFUSES(ad_max_pool(zeros(S(1, 2, 2, 1)), S(3, 3), (ad_window){0}), "does not fit");
    REFUSES(ad_convolve_with(zeros(S(1, 4, 4, 4)), zeros(S(1, 1, 4, 4)), (ad_window){0}, 2),
            "in / groups");
    const ad_tensor pair[] = {zeros(S(2, 3)), zeros(S(4, 2))};
    REFUSES(ad_einsum("ij,jk", pair, 2), "in einsum \"ij,jk\": the axis j has the sizes 3 and 4");
    REFUSES(ad_einsum("ijk", (ad_tensor[]){zeros(S(2, 3))}, 1), "one letter for each of its axes");
    REFUSES(ad_einsum("ij->k", (ad_tensor[]){zeros(S(2, 3))}, 1), "one that no input has");
}

static ad_tensor floats(ad_tensor x)
{
    return ad_cast(x, AD_F32);
}

TEST(float32_has_answers_at_its_extremes)
{
    ASSERT_VALUES(ad_product(floats(VECTOR(1e30, 1e-30, 1e30, 1e-30)), 0), 1e-6, 1);
    ASSERT_VALUES(ad_cumprod(floats(VECTOR(0, 1e30, 1e30)), 0), 0, 0, 0, 0);
    ASSERT_VALUES(ad_floor_divide(VECTOR(1, -1), NUMBER(0)), 0, INFINITY, -INFINITY);
    ASSERT_VALUES(ad_gelu_erf(floats(VECTOR(-INFINITY, INFINITY))), 0, 0, INFINITY);
    ASSERT_VALUES(ad_cholesky(floats(ROW(2.25e38))), 1e13, 1.5e19);
    ad_tensor x = ad_variable(floats(VECTOR(INFINITY)));
    ASSERT_VALUES(ad_grad(ad_atan(x), x, AD_OFF_TAPE), 0, 0);
    x = ad_variable(floats(VECTOR(1e-30, 1e30)));
    ASSERT_VALUES(ad_grad(ad_sum_all(ad_gamma(ad_seed(0), x)), x, AD_OFF_TAPE), 1e-6, 0, 1);

    /* A bias that is huge but finite hides nothing. */
    ad_tensor tokens = floats(ad_reshape(VECTOR(1, 2, 3, 6), S(1, 2, 2)));
    const ad_attention_options options = {.bias = floats(NUMBER(-3.4e38))};
    ASSERT_VALUES(ad_attention_with(tokens, tokens, tokens, options), 0, 2, 4, 2, 4);
    REFUSES(ad_attention_with(tokens, tokens, tokens, (ad_attention_options){.mask = options.bias}),
            "as a bias would");
    x = ad_variable(floats(MATRIX(3, 0.1, 0.3, 0.2, 0.6, 0.7, 2.1)));
    REFUSES(ad_grad(ad_sum_all(ad_qr(x, NULL)), x, AD_OFF_TAPE), "dependent columns");
}

/* The bytes that causal attention needs, with its tangent and its gradient. */
static size_t attention_memory(int64_t tokens)
{
    ad_tape *own = ad_tape_create(ad_cpu(), NULL);
    ad_tensor x = ad_variable(ad_normal(own, ad_seed(0), AD_F32, S(1, tokens, 8)));
    const ad_jvp jvp = ad_jvp_begin(own, AD_OFF_TAPE);
    ad_tensor moving = ad_dual(x, ad_ones_like(x));
    ad_tensor y = ad_attention_with(moving, moving, moving,
                                    (ad_attention_options){.heads = 2, .causal = true});
    ad_tensor change = ad_stop_gradient(ad_tangent(y));
    ad_jvp_end(jvp);
    ck_assert(isfinite(largest(ad_grad(ad_sum_all(ad_mul(y, change)), x, AD_OFF_TAPE))));
    const size_t bytes = ad_tape_capacity(own);
    ad_tape_destroy(own);
    return bytes;
}

TEST(attention_takes_memory_linear_in_the_tokens)
{
    ck_assert_uint_lt(attention_memory(8192), 5 * attention_memory(2048));
}

/* ---- Draws. A share of DRAWS has a deviation of at most 0.0025. ---- */

enum { DRAWS = 40000 };

static ad_tensor shares_of(ad_tensor drawn, int64_t classes)
{
    return ad_mean(ad_one_hot(ad_reshape(drawn, S(-1)), classes, AD_F64), 0);
}

TEST(discrete_draws_have_their_chances)
{
    const ad_key key = ad_seed(1);
    ad_tensor logits =
        ad_broadcast(ad_shift(ad_log(VECTOR(0, 0.2, 0, 0.7, 0.1, 0)), 900), S(DRAWS, 6));
    ad_tensor shares = shares_of(ad_categorical(key, logits), 6);
    ASSERT_VALUES(shares, 0.01, 0, 0.2, 0, 0.7, 0.1, 0);
    ASSERT_VALUES(ad_gather(ad_squeeze(shares, 0), INTEGERS(0, 2, 5)), 0, 0, 0, 0);
    ASSERT_VALUES(shares_of(ad_shift(ad_random_integers(tape, key, S(DRAWS), -1, 2), 2), 5), 0.01,
                  0, 1.0 / 3, 1.0 / 3, 1.0 / 3, 0);
    ASSERT_VALUES(ad_mean(ad_bernoulli(key, ad_broadcast(VECTOR(0, 0.3, 1), S(DRAWS, 3))), 0), 0.01,
                  0, 0.3, 1);

    ad_tensor order = ad_permutation(tape, key, DRAWS), all = ad_arange(tape, AD_I32, 0, DRAWS, 1);
    ASSERT_CLOSE(ad_sort(order, 0, AD_ASCENDING), all, 0);
    ASSERT_VALUES(ad_mean_all(ad_cast(ad_less(order, ad_roll(order, 0, 1)), AD_F64)), 0.01, 0.5);
}

TEST(a_row_is_the_same_however_the_batch_is_cut)
{
    const ad_key key = ad_seed(2), later = ad_skip_rows(key, 5);
    ad_tensor all = ad_full(tape, AD_F32, S(9, 4, 7), 0.5), rest = ad_slice(all, 0, 5, 4);
    ASSERT_CLOSE(ad_slice(ad_categorical(key, all), 0, 5, 4), ad_categorical(later, rest), 0);
    ASSERT_CLOSE(ad_slice(ad_bernoulli(key, all), 0, 5, 4), ad_bernoulli(later, rest), 0);
    ASSERT_CLOSE(ad_slice(ad_gamma(key, all), 0, 5, 4), ad_gamma(later, rest), 0);
}

/* The mean and variance are alpha, so the mean's slope is 1; the mean of the logarithm is digamma.
 */
TEST_EACH(gamma_draws_have_their_moments, 5)
{
    const double alpha = (double[]){0.05, 0.7, 3, 400, 1e7}[_i], noise = 4 / sqrt(DRAWS / 4.0);
    ad_tensor shape = ad_variable(NUMBER(alpha)),
              z = ad_gamma(ad_seed(3), ad_broadcast(shape, S(DRAWS / 4)));
    ASSERT_VALUES(ad_mean_all(z), noise * sqrt(alpha), alpha);
    ASSERT_VALUES(ad_variance(z, 0, 1), noise * sqrt(2 * alpha * alpha + 6 * alpha), alpha);
    ASSERT_CLOSE(ad_mean_all(ad_log(z)), ad_digamma(shape),
                 noise * sqrt(1 / alpha + 1 / (alpha * alpha)));
    ASSERT_VALUES(ad_grad(ad_mean_all(z), shape, AD_OFF_TAPE), noise / sqrt(alpha), 1);
}
