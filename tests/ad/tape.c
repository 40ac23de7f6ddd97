/* Memory and errors. */
#include "support.h"

TEST(the_first_error_survives_later_ops)
{
    ad_tensor sum = ad_add(VECTOR(1, 2), VECTOR(1, 2, 3));
    ck_assert(isnan(ad_item(ad_sum_all(ad_matmul(ad_exp(sum), sum)))));
    ad_grad(sum, sum, AD_ON_TAPE);
    ASSERT_TAPE_ERROR("add(float64[2], float64[3]): the shapes do not broadcast");
    ASSERT_VALUES(ad_add(NUMBER(1), NUMBER(2)), 0, 3);
}

TEST(misuse_is_named)
{
#define REFUSES(expression, message) ((void)(expression), ASSERT_TAPE_ERROR(message))
    REFUSES(ad_add(NUMBER(1), ad_cast(NUMBER(1), AD_F32)), "share one type");
    REFUSES(ad_add(NUMBER(1), AD_NONE), "input 2 is AD_NONE");
    REFUSES(ad_matmul(ROW(1, 2), ROW(1, 2)), "matmul(float64[1, 2], float64[1, 2])");
    REFUSES(ad_linear(ROW(1, 2), ROW(1, 2), AD_NONE, AD_SILU),
            "linear(float64[1, 2], float64[1, 2], none)");
    REFUSES(ad_reshape(ROW(1, 2, 3), AD_SHAPE(-1, 2)), "do not make float64[-1, 2]");
    REFUSES(ad_sum(ROW(1), 2), "no axis 2");
    REFUSES(ad_slice(ROW(1, 2), 1, 1, 2), "no 2 elements from 1 on");
    REFUSES(ad_concat((ad_tensor[]){ROW(1, 2), ROW(1)}, 2, 0), "differ in more than axis 0");
    REFUSES(ad_permute(ROW(1), (int[]){0, 0}), "repeated");
    REFUSES(ad_gather(ROW(1), ad_cast(VECTOR(1), AD_I32)), "outside the table");
    REFUSES(ad_full(tape, AD_F32, AD_SHAPE(1LL << 40, 1LL << 40), 0), "no tensor can be");
    REFUSES(ad_full(tape, AD_F32, AD_SHAPE(-1), 0), "no tensor can be");
    REFUSES(ad_tape_buffer(tape, (size_t)-8), "out of memory");
    REFUSES(ad_item(ROW(1, 2)), "cannot read float64[1, 2] as 1 values");

    ad_tape *other = ad_tape_create(ad_cpu(), NULL);
    REFUSES(ad_add(NUMBER(1), ad_full(other, AD_F64, AD_SCALAR, 1)), "different tapes");
    ad_tape_destroy(other);
}

TEST(stale_tensors_and_marks_are_caught)
{
    ad_tensor x = NUMBER(1);
    ad_mark mark = ad_tape_mark(tape);
    ad_tape_reset(tape);
    NUMBER(2); /* takes the same slot */
    ad_exp(x);
    ASSERT_TAPE_ERROR("stale");
    NUMBER(2);
    ad_tape_release(mark, NULL, 0);
    ASSERT_TAPE_ERROR("the mark is stale");

    mark = ad_tape_mark(tape);
    x = NUMBER(1);
    ad_tape_release(mark, NULL, 0);
    ad_item(x);
    ASSERT_TAPE_ERROR("stale");
}

TEST(a_loop_that_releases_runs_in_bounded_memory)
{
    ad_tensor start = ad_variable(ad_full(tape, AD_F64, AD_SHAPE(1000), 0)),
              kept[] = {start, NUMBER(1)};
    ad_mark mark = ad_tape_mark(tape);
    size_t capacity = 0;
    for (int i = 0; i < 1000; i++) {
        kept[0] = ad_add(kept[0], kept[1]);
        kept[1] = ad_shift(kept[1], 2);
        ad_tape_release(mark, kept, 2);
        capacity = i == 1 ? ad_tape_capacity(tape) : capacity;
    }
    ck_assert_uint_eq(ad_tape_capacity(tape), capacity);
    ASSERT_VALUES(ad_mean_all(kept[0]), 1e-9, 1000 * 1000);
    ad_grad(ad_sum_all(kept[0]), start, AD_OFF_TAPE);
    ASSERT_TAPE_ERROR("kept by ad_tape_release");
}

TEST(the_tape_grows_with_the_batch_and_then_stays_flat)
{
    size_t capacity = 0;
    for (int i = 0; i < 100000; i++) {
        int64_t batch = i == 1 ? 512 : 4, width = i == 1 ? 512 : 2;
        ad_tensor x = ad_variable(ad_full(tape, AD_F32, AD_SHAPE(batch, width), 3));
        if (ad_item(ad_mean_all(ad_grad(ad_sum_all(ad_square(x)), x, AD_OFF_TAPE))) != 6)
            ck_abort_msg("gradient %d is wrong", i);
        ad_tape_reset(tape);
        capacity = i == 1 ? ad_tape_capacity(tape) : capacity;
    }
    ck_assert_uint_eq(ad_tape_capacity(tape), capacity);
}

TEST(any_allocation_may_fail)
{
    ASSERT_REFUSED(ad_block_create(&(ad_block){0}, rationed_device(0), AD_F32, 10, &error),
                   "cannot allocate 40 bytes");
    int allowed = 0;
    for (bool failed = true; failed; allowed++) {
        ad_tape *rationed = ad_tape_create(rationed_device(allowed), NULL);
        ad_tensor x = ad_variable(ad_full(rationed, AD_F32, AD_SHAPE(1, 300, 300), 0.01));
        ad_jvp jvp = ad_jvp_begin(rationed, AD_OFF_TAPE);
        ad_tensor y = ad_linear(ad_dual(x, x), ad_reshape(x, AD_SHAPE(300, 300)), AD_NONE, AD_SILU);
        y = ad_softmax(ad_attention(y, y, ad_layer_norm(y, AD_NONE, AD_NONE, 1), 2));
        ad_jvp_end(jvp);
        failed = isnan(ad_item(ad_sum_all(ad_grad(ad_sum_all(y), x, AD_OFF_TAPE))));
        if (failed)
            ASSERT_CONTAINS(ad_tape_error(rationed), "out of memory");
        ad_tape_destroy(rationed);
    }
    ck_assert_int_gt(allowed, 5);
}

TEST(the_profile_counts_each_op)
{
    ad_profile profile = {0}, sorted = {0};
    ad_tensor x = ad_variable(ROW(1));
    ad_tape_profile(tape, &profile);
    ad_grad(ad_linear(ad_linear(x, x, AD_NONE, AD_SILU), x, AD_NONE, AD_SILU), x, AD_OFF_TAPE);
    ad_profile_merge(&sorted, &profile);
    ad_profile_merge(&sorted, &profile);
    ck_assert_int_eq(sorted.count, profile.count);
    ck_assert_str_eq(profile.rows[0].op, "linear");
    ck_assert_int_eq(profile.rows[0].calls, 4);
    ad_tape_profile(tape, NULL);
}
