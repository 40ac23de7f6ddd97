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

/* By coordinates, not by a matrix product, which would lose small distances. */
ad_tensor manifold_pairwise_gaps(ad_tensor x, ad_tensor y, double period)
{
    ad_tensor columns = ad_transpose(y, 0, 1), sum = ad_scalar_like(x, 0);
    ad_mark mark = ad_tape_mark(ad_tape_of(x));
    for (int64_t i = 0; i < ad_dim(x, 1); i++) {
        ad_tensor gap = ad_sub(ad_slice(x, 1, i, 1), ad_slice(columns, 0, i, 1));
        gap = period > 0 ? ad_wrap(gap, period) : gap;
        sum = i == 0 ? ad_square(gap) : ad_mul_add(gap, gap, sum);
        if (i % 8 == 7)
            ad_tape_release(mark, &sum, 1);
    }
    return sum;
}

ad_tensor manifold_squared_arc(ad_tensor squared_chord)
{
    return ad_scale(ad_square(ad_asin(ad_sqrt(ad_clamp(ad_scale(squared_chord, 0.25), 0, 1)))), 4);
}
