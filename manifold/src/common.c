#include "common.h"

/* Below this square, four terms of any series here are exact in float64. Above it, the closed
 * forms' derivatives lose few digits in float32. */
static const double small_square = 1e-3;

static ad_tensor series_in(ad_tensor s, const double c[4])
{
    return ad_shift(ad_mul(s, ad_shift(ad_mul(s, ad_affine(s, c[3], c[2])), c[1])), c[0]);
}

/* Adding the mask keeps the branch that is not taken away from sqrt(0), whose slope is infinite. */
ad_tensor manifold_even_function(ad_tensor s, ad_tensor (*f)(ad_tensor root),
                                 const double series[4])
{
    ad_tensor small = ad_below(s, small_square);
    return ad_where(small, series_in(s, series), f(ad_sqrt(ad_add(s, small))));
}

ad_tensor manifold_angle_over_sine(ad_tensor squared_sine, ad_tensor cosine)
{
    ad_tensor small = ad_below(ad_add(squared_sine, ad_below(cosine, 0)), small_square);
    ad_tensor sine = ad_sqrt(ad_add(squared_sine, small));
    return ad_where(small, series_in(squared_sine, (double[]){1, 1. / 6, 3. / 40, 5. / 112}),
                    ad_div(ad_atan2(sine, cosine), sine));
}

ad_tensor manifold_normalise(const manifold *m, ad_tensor x)
{
    (void)m;
    return ad_div(x, ad_sqrt(squared_length(x)));
}

ad_tensor manifold_log_normal(ad_tensor x)
{
    return ad_affine(squared_length(x), -0.5, -0.5 * (double)ad_dim(x, -1) * log(2 * AD_PI));
}

/* ---- Squared distances between all pairs. The value is summed a coordinate at a time, in little
 * memory and without a record. An op then ties it to the points, and gives its derivatives. ---- */

enum { DISTANCES, X, Y };

static ad_tensor wrapped(ad_tensor gap, double period)
{
    return period > 0 ? ad_wrap(gap, period) : gap;
}

/* [n, size] as [n, 1, size], or [n, k] as [n, k, 1] */
static ad_tensor with_axis(ad_tensor matrix, int axis)
{
    int64_t rows = ad_dim(matrix, 0), columns = ad_dim(matrix, 1);
    return ad_reshape(matrix, axis == 1 ? AD_SHAPE(rows, 1, columns) : AD_SHAPE(rows, columns, 1));
}

/* The slopes of each pair's squared distance by one of its points: [n, k, size]. */
static ad_tensor slopes(const ad_call *call, int input)
{
    ad_tensor gaps = ad_sub(with_axis(call->in[X], 1), call->in[Y]);
    return ad_scale(wrapped(gaps, *(const double *)call->attributes), input == X ? 2 : -2);
}

static ad_tensor gaps_jvp(const ad_call *call, int input, ad_tensor d)
{
    return ad_reshape(ad_dot(slopes(call, input), input == X ? with_axis(d, 1) : d),
                      call->result.shape);
}

static ad_tensor gaps_vjp(const ad_call *call, int input, ad_tensor d)
{
    ad_tensor shares = ad_mul(slopes(call, input), with_axis(d, 2));
    return ad_reshape(ad_sum(shares, input == X ? 1 : 0), call->operand[input]->shape);
}

static bool like_distances(ad_call *call)
{
    call->result.shape = call->operand[DISTANCES]->shape;
    return true;
}

/* By coordinates, not by a matrix product, which would lose small distances. */
ad_tensor manifold_pairwise_gaps(ad_tensor x, ad_tensor y, double period)
{
    static const ad_op op = {
        .name = "pairwise", .shape = like_distances, .jvp = gaps_jvp, .vjp = gaps_vjp};
    ad_tensor rows = ad_stop_gradient(x), columns = ad_transpose(ad_stop_gradient(y), 0, 1);
    ad_tensor sum = ad_scalar_like(x, 0);
    ad_mark mark = ad_tape_mark(ad_tape_of(x));
    for (int64_t i = 0; i < ad_dim(x, 1); i++) {
        ad_tensor gap =
            wrapped(ad_sub(ad_slice(rows, 1, i, 1), ad_slice(columns, 0, i, 1)), period);
        sum = i == 0 ? ad_square(gap) : ad_mul_add(gap, gap, sum);
        if (i % 8 == 7)
            ad_tape_release(mark, &sum, 1);
    }
    return ad_apply(&op, (ad_tensor[]){sum, x, y}, 3, &period, sizeof period);
}

/* The least keeps equal points from sqrt(0), whose slope is infinite. It is taken away exactly. */
ad_tensor manifold_squared_arc(ad_tensor squared_chord)
{
    const double least = 0x1p-80;
    ad_tensor half_arc = ad_asin(ad_sqrt(ad_clamp(ad_scale(squared_chord, 0.25), least, 1)));
    return ad_affine(ad_square(half_arc), 4, -4 * least);
}
