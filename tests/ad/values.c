/* Ops against values worked out by hand. */
#include "support.h"

TEST(element_wise_ops_broadcast)
{
    ad_tensor column = MATRIX(2, 1, 2), row = VECTOR(10, 20, 30);
    ASSERT_VALUES(ad_sub(row, column), 0, 9, 19, 29, 8, 18, 28);
    ASSERT_VALUES(ad_mul_add(column, row, NUMBER(1)), 0, 11, 21, 31, 21, 41, 61);
    ASSERT_VALUES(ad_where(ad_below(column, 1.5), row, column), 0, 10, 20, 30, 2, 2, 2);
    ASSERT_VALUES(ad_minimum(row, NUMBER(15)), 0, 10, 15, 15);
    ASSERT_VALUES(ad_clamp(row, 12, 25), 0, 12, 20, 25);
    ASSERT_VALUES(ad_wrap(row, 7), 0, 3, -1, 2);
    ASSERT_VALUES(ad_atan2(NUMBER(1), VECTOR(0, -1)), 1e-15, AD_PI / 2, 3 * AD_PI / 4);
}

TEST_EACH(cos_sqrt_has_every_derivative_of_its_series, 2)
{
    const double at[] = {0, 1e-30, 1e-4, 1.99, 2.01, 9.87, 30};
    ad_tensor s = ad_variable(ad_from_doubles(tape, _i ? AD_F32 : AD_F64, AD_SHAPE(COUNT(at)), at));
    ad_tensor y = ad_cos_sqrt(s);
    for (int order = 0; order <= 4; order++) {
        double expected[COUNT(at)] = {0};
        for (int i = 0; i < COUNT(at); i++)
            for (int k = order; k < 30; k++)
                expected[i] += pow(-1, k) * pow(at[i], k - order) * tgamma(k + 1) /
                               tgamma(k - order + 1) / tgamma(2 * k + 1);
        ASSERT_CLOSE(y, ad_from(tape, AD_F64, AD_SHAPE(COUNT(at)), expected), _i ? 5e-7 : 1e-13);
        y = ad_grad(ad_sum_all(y), s, AD_ON_TAPE);
    }
}

TEST(reductions)
{
    ad_tensor x = MATRIX(2, 1, 5, 3, 4, 2, 6);
    ASSERT_VALUES(ad_sum(x, 0), 0, 5, 7, 9);
    ASSERT_VALUES(ad_mean(x, -1), 1e-15, 3, 4);
    ASSERT_VALUES(ad_max(x, 1), 0, 5, 6);
    ASSERT_VALUES(ad_logsumexp(MATRIX(2, 1000, 1000, -INFINITY, -INFINITY), 1), 1e-12,
                  1000 + log(2), -INFINITY);
    ASSERT_VALUES(ad_softmax(VECTOR(1000, 1000 + log(3), -INFINITY)), 1e-12, 0.25, 0.75, 0);
    ck_assert_double_eq(ad_item(ad_sum_all(ad_full(tape, AD_F32, AD_SHAPE(1 << 25), 1))), 1 << 25);
}

TEST(layout_ops)
{
    ad_tensor x = MATRIX(2, 1, 2, 3, 4, 5, 6);
    ASSERT_VALUES(ad_transpose(x, 0, 1), 0, 1, 4, 2, 5, 3, 6);
    ASSERT_VALUES(ad_slice(x, 1, 1, 2), 0, 2, 3, 5, 6);
    ASSERT_VALUES(ad_pad(x, 1, 1, 0), 0, 0, 1, 2, 3, 0, 4, 5, 6);
    ASSERT_VALUES(ad_concat((ad_tensor[]){x, MATRIX(2, 7, 8)}, 2, 1), 0, 1, 2, 3, 7, 4, 5, 6, 8);
    ASSERT_VALUES(ad_gather(x, ad_cast(VECTOR(1, 1, 0), AD_I32)), 0, 4, 5, 6, 4, 5, 6, 1, 2, 3);
    ASSERT_VALUES(ad_cast(VECTOR(-1.9, 1e30), AD_I32), 0, -1, INT32_MAX);
    ASSERT_VALUES(ad_matmul(x, ad_transpose(x, 0, 1)), 0, 14, 32, 32, 77);
}

TEST(image_ops)
{
    ad_tensor image = ad_reshape(VECTOR(1, 2, 3, 4, 5, 6, 7, 8), AD_SHAPE(1, 2, 4, 1));
    ad_tensor filter = ad_reshape(VECTOR(1, 10, 100, 1000), AD_SHAPE(2, 2, 1, 1));
    ASSERT_VALUES(ad_convolve(image, filter, 1, 0), 0, 6521, 7632, 8743);
    ASSERT_VALUES(ad_convolve(image, filter, 2, 1), 0, 1000, 3200, 400, 50, 76, 8);
    ASSERT_VALUES(ad_patchify(image, 2), 0, 1, 2, 5, 6, 3, 4, 7, 8);
    ASSERT_CLOSE(ad_unpatchify(ad_patchify(image, 2), 2, 2, 4), image, 0);
    ASSERT_VALUES(ad_upsample(ad_downsample(image, 2), 2), 0, 3.5, 3.5, 5.5, 5.5, 3.5, 3.5, 5.5,
                  5.5);
    ASSERT_VALUES(ad_group_norm(ad_reshape(VECTOR(1, 30, 3, 10), AD_SHAPE(1, 2, 2)), 2, 0), 1e-15,
                  -1, 1, 1, -1);
    ASSERT_VALUES(ad_rms_norm(VECTOR(1, 7), VECTOR(5, 10), 0), 1e-14, 1, 14);
}

TEST(random_numbers_follow_their_laws_and_their_rows)
{
    ad_key key = ad_fold(ad_seed(3), 5);
    ad_tensor normal = ad_normal(tape, key, AD_F32, AD_SHAPE(40000, 5));
    ASSERT_VALUES(ad_mean_all(normal), 0.01, 0);
    ASSERT_VALUES(ad_mean_all(ad_pow(normal, 4)), 0.1, 3);
    ASSERT_CLOSE(
        ad_scale(ad_matmul(ad_transpose(normal, 0, 1), ad_slice(normal, 1, 0, 1)), 1 / 40000.),
        VECTOR(1, 0, 0, 0, 0), 0.03);
    ASSERT_CLOSE(ad_normal(tape, ad_skip_rows(key, 11), AD_F64, AD_SHAPE(3, 5)),
                 ad_slice(normal, 0, 11, 3), 2e-6);
    ck_assert_double_gt(
        difference(ad_normal(tape, ad_fold(ad_seed(3), 6), AD_F32, AD_SHAPE(40000, 5)), normal), 1);

    double squares = 0, mean = 0, zeros = 0;
    for (int64_t row = 0; row < 40000; row++) {
        squares += pow(ad_random_normal(key, row), 2) / 40000;
        mean += ad_random_uniform(key, row) / 40000;
        zeros += (ad_random_index(key, row, 5) == 0) / 40000.;
    }
    ASSERT_VALUES(VECTOR(squares / 4, mean, zeros), 0.007, 0.25, 0.5, 0.2);
}

TEST(dropout_uses_one_mask_for_value_and_tangent)
{
    bool seen = false;
    for (uint64_t seed = 0; seed < 20; seed++) {
        ad_jvp jvp = ad_jvp_begin(tape, AD_OFF_TAPE);
        ad_tensor y = ad_dropout(ad_dual(VECTOR(1, 2), VECTOR(3, 4)), ad_seed(seed), 0.5);
        ASSERT_CLOSE(ad_tangent(y), ad_mul(y, VECTOR(3, 2)), 0);
        seen |= difference(y, VECTOR(2, 0)) == 0 && difference(ad_tangent(y), VECTOR(6, 0)) == 0;
        ad_jvp_end(jvp);
    }
    ck_assert(seen);
}

TEST_EACH(attention_has_a_tangent, 2)
{
    ad_tensor pair = ad_reshape(VECTOR(1, 0), AD_SHAPE(1, 2, 1)),
              q = ad_full(tape, AD_F64, AD_SHAPE(1, 1, 1), 0);
    ad_jvp jvp = ad_jvp_begin(tape, _i);
    ad_tensor y = ad_attention(ad_dual(q, ad_ones_like(q)), pair, pair, 1);
    ASSERT_VALUES(y, 1e-15, 0.5);
    ASSERT_VALUES(ad_tangent(y), 1e-15, 0.25);
    ad_jvp_end(jvp);
}

TEST(layer_norm_and_gelu_have_gradients)
{
    ad_tensor x = ad_variable(VECTOR(1, 2, 3)), one = ad_variable(NUMBER(1));
    ad_tensor first = ad_slice(ad_layer_norm(x, AD_NONE, AD_NONE, 0), 0, 0, 1);
    ASSERT_VALUES(ad_grad(first, x, AD_OFF_TAPE), 1e-6, 0.204124, -0.408248, 0.204124);
    ASSERT_VALUES(ad_grad(ad_gelu_erf(one), one, AD_OFF_TAPE), 1e-6, 1.083315);
    ASSERT_VALUES(ad_grad(ad_activate(one, AD_GELU), one, AD_OFF_TAPE), 1e-6, 1.082964);
}

TEST(a_fused_op_has_a_second_derivative)
{
    ad_tensor t = ad_variable(VECTOR(0.7));
    ad_tensor y = ad_dot(ad_layer_norm(ad_pad(t, 0, 0, 1), AD_NONE, AD_NONE, 0.25), VECTOR(1, 2));
    ad_tensor slope = ad_grad(y, t, AD_ON_TAPE);
    ASSERT_VALUES(y, 1e-6, -0.573462);
    ASSERT_VALUES(slope, 1e-6, -0.549820);
    ASSERT_VALUES(ad_grad(slope, t, AD_OFF_TAPE), 1e-6, 0.774914);
}

TEST(adamw_follows_its_formula)
{
    ad_block blocks[5];
    for (int i = 0; i < 5; i++)
        ASSERT_OK(ad_block_create(&blocks[i], ad_cpu(), AD_F64, 1, &error));
    ad_block_fill(tape, blocks[0], 1);
    double weight = 1, first = 0, second = 0, average = 0;
    for (int step = 1; step <= 3; step++) {
        ad_block_fill(tape, blocks[1], step - 2.5);
        ad_block_adamw(tape, &(ad_adamw){0.1, 0.9, 0.99, 1e-3, 0.2, step, 0.5, 0.75}, blocks[0],
                       blocks[1], blocks[2], blocks[3], blocks[4]);
        double gradient = 0.5 * (step - 2.5);
        first = 0.9 * first + 0.1 * gradient;
        second = 0.99 * second + 0.01 * gradient * gradient;
        weight -= 0.1 * (0.2 * weight + first / (1 - pow(0.9, step)) /
                                            (sqrt(second / (1 - pow(0.99, step))) + 1e-3));
        average = 0.75 * average + 0.25 * weight;
    }
    const double expected[] = {weight, 0, first, second, average};
    for (int i = 0; i < 5; i++) {
        ASSERT_VALUES(ad_block_constant(tape, blocks[i], 0, AD_SCALAR), 1e-14, expected[i]);
        ad_block_destroy(&blocks[i]);
    }
}
