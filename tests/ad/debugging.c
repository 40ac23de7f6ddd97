/* Printing, labels, and the trap for NaNs. */
#include "support.h"

static const char *printed(const char *name, ad_tensor x)
{
    FILE *file = fopen("printed.txt", "w");
    ad_print(file, name, x);
    fclose(file);
    return read_file("printed.txt", NULL);
}

TEST(a_tensor_prints_with_its_type_and_shape)
{
    ck_assert_str_eq(printed("x", NUMBER(0.5)), "x: float64[] 0.5\n");
    ck_assert_str_eq(printed("m", ad_cast(MATRIX(2, 1, 2, 3, 2e9), AD_I32)),
                     "m: int32[2, 2]\n[[1, 2],\n [3, 2000000000]]\n");
    ck_assert_str_eq(printed("e", ad_full(tape, AD_F32, AD_SHAPE(3, 0), 0)),
                     "e: float32[3, 0] []\n");
    ad_tensor wide = ad_pad_value(ad_arange(tape, AD_F32, 0, 1001, 1), 0, 0, 1, NAN);
    ck_assert_str_eq(
        printed("w", wide),
        "w: float32[1002], from 0 to 1000, mean 500, and 1 NaN\n[0, 1, 2, ..., 999, 1000, nan]\n");
    ASSERT_CONTAINS(printed("bad", ad_sum(wide, 3)),
                    "bad: error: sum(float32[1002]): there is no axis 3");
    ad_tape_reset(tape);
}

TEST(the_trap_stops_at_the_first_nan_in_each_mode)
{
    ad_tape_trap(tape, AD_TRAP_NAN);
    ad_label_begin(tape, "loss");
    ad_exp(ad_log(ad_shift(VECTOR(1, 3), -2)));
    ASSERT_TAPE_ERROR("in loss: log(float64[2]): its value has the first NaN");

    ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_sqrt(ad_square(ad_dual(VECTOR(0), VECTOR(1))));
    ASSERT_TAPE_ERROR("first NaN, while taking the tangent of sqrt");

    ad_tensor x = ad_variable(VECTOR(0));
    ad_label_begin(tape, "length");
    ad_tensor y = ad_sqrt(ad_square(x));
    ad_label_end(tape);
    ad_grad(y, x, AD_OFF_TAPE);
    ASSERT_CONTAINS(ad_tape_error(tape), "in length: ");
    ASSERT_TAPE_ERROR("while taking the gradient of square; input 1 holds an infinity");

    ad_exp(VECTOR(NAN));
    ASSERT_TAPE_ERROR("input 1, which is given data, held one already");
}

TEST(the_trap_sees_into_fused_kernels)
{
    ad_tape_trap(tape, AD_TRAP_NAN);
    ad_jvp_begin(tape, AD_OFF_TAPE);
    ad_linear(ad_dual(ROW(1), ROW(INFINITY)), ROW(0), AD_NONE, AD_IDENTITY);
    ASSERT_TAPE_ERROR("linear(float64[1, 1], float64[1, 1], none): its tangent has the first NaN");

    ad_tensor x = ad_variable(ROW(1)), gradient;
    ad_vjp(ad_linear(x, ROW(0), AD_NONE, AD_IDENTITY), ROW(INFINITY), &x, 1, AD_OFF_TAPE,
           &gradient);
    ASSERT_TAPE_ERROR("its gradient has the first NaN");
}

TEST(infinities_are_trapped_only_on_request_and_where_they_are_made)
{
    ad_tape_trap(tape, AD_TRAP_NAN);
    ASSERT_VALUES(ad_exp(VECTOR(1000)), 0, INFINITY);
    ad_tape_trap(tape, AD_TRAP_NAN_AND_OVERFLOW);
    ASSERT_VALUES(ad_shift(VECTOR(-INFINITY, 1e300), 1), 0, -INFINITY, 1e300);
    ad_exp(VECTOR(1000));
    ASSERT_TAPE_ERROR("exp(float64[1]): its value has the first infinity");
}

TEST(a_release_cannot_free_an_open_label)
{
    const ad_mark mark = ad_tape_mark(tape);
    ad_label_begin(tape, "part");
    ad_tape_release(mark, NULL, 0);
    ASSERT_TAPE_ERROR("before the running scope or label began");
    ad_label_end(tape);
    ASSERT_TAPE_ERROR("no label is open");
}
