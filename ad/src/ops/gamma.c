/* Gamma draws. A draw z is the quantile at a uniform number u: P(alpha, z) = u, for the regularised
 * incomplete gamma function P. So it moves smoothly with alpha, which a rejection sampler's would
 * not (Figurnov et al., "Implicit reparameterization gradients", 2018). */
#include "ops.h"

#include <float.h>
#include <math.h>

/* ---- The quantile ---- */

/* P is density * lower_ratio, and 1 - P is density * upper_ratio, with the density that of log z
 * (Abramowitz and Stegun, 6.5.29 and 6.5.31). */
static double lower_ratio(double alpha, double z)
{
    double term = 1 / alpha, sum = term;
    for (int n = 1; term > DBL_EPSILON / 4 * sum; n++) {
        term *= z / (alpha + n);
        sum += term;
    }
    return sum;
}

/* Lentz's method for the continued fraction, where z > alpha + 1. */
static double upper_ratio(double alpha, double z)
{
    double b = z + 1 - alpha, c = INFINITY, d = 1 / b, ratio = d, change = 0;
    for (int n = 1; fabs(change - 1) > 2 * DBL_EPSILON; n++) {
        const double a = n * (alpha - n);
        b += 2;
        d = 1 / (b + a * d);
        c = b + a / c;
        change = c * d;
        ratio *= change;
    }
    return ratio;
}

/* Newton's method on log z. It matches the logarithm of the nearer tail, which is concave, so it
 * converges from anywhere. `normal` is the normal quantile of u. */
static double quantile(double alpha, double u, double normal)
{
    const double cube_root = 1 - 1 / (9 * alpha) + normal / (3 * sqrt(alpha));
    const double guess = alpha * cube_root * cube_root * cube_root; /* Wilson and Hilferty's */
    if (alpha > 1e5) /* then that is within 1e-4 deviations, and the series is long */
        return guess;
    int sign;
    const double log_gamma = lgamma_r(alpha, &sign);
    const double least = (log(u) + log_gamma + log(alpha)) / alpha; /* P < z^alpha / alpha! */
    double log_z = guess > 0 ? fmax(least, log(guess)) : least;
    for (int round = 0; round < 100 && log_z > log(DBL_MIN); round++) {
        const double z = exp(log_z), log_density = alpha * log_z - z - log_gamma;
        const bool is_high = z > alpha + 1, by_lower_tail = u < 0.5;
        double log_tail =
            log_density + log(is_high ? upper_ratio(alpha, z) : lower_ratio(alpha, z));
        if (is_high == by_lower_tail)
            log_tail = log1p(-exp(log_tail));
        const double miss = by_lower_tail ? log(u) - log_tail : log_tail - log1p(-u);
        const double step = miss * exp(log_tail - log_density);
        log_z += fmin(step, fmax(1, -log_z));
        if (fabs(step) < 1e-8 / sqrt(1 + alpha))
            break;
    }
    return exp(log_z);
}

/* To 5e-4 (Abramowitz and Stegun, 26.2.23), and then by two of Newton's steps. */
static double normal_quantile(double u)
{
    const double tail = fmin(u, 1 - u), t = sqrt(-2 * log(tail));
    double x = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                       (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    for (int i = 0; i < 2; i++)
        x += (erfc(x * M_SQRT1_2) / 2 - tail) * sqrt(2 * AD_PI) * exp(x * x / 2);
    return u < 0.5 ? -x : x;
}

static double smallest_of(const ad_call *call)
{
    return call->result.dtype == AD_F64 ? DBL_MIN : FLT_MIN;
}

static void draw_each(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_call *call = context;
    const double smallest = smallest_of(call);
    for (int64_t i = first; i < end; i++) {
        const double alpha = ad_element(call->operand[0], i), u = ad_element(call->operand[1], i);
        if (alpha <= 0) {
            stream->failure = "alpha must be above 0";
            return;
        }
        ad_set_element(&call->result, i,
                       isfinite(alpha) ? fmax(quantile(alpha, u, normal_quantile(u)), smallest)
                                       : alpha);
    }
}

static void gamma_value(const ad_call *call)
{
    const int64_t count = ad_elements(&call->result.shape);
    ad_spread_on_host(call, draw_each, count, 4000 * (double)count);
}

/* ---- Its slope, in ops ---- */

/* dz / dalpha = -(dP / dalpha) / (dP / dz). With t = z exp(s) in P's integral, that is
 *
 *     z * the integral of (log z + s - digamma(alpha)) exp(alpha s - z expm1(s))
 *
 * from s = 0 to either infinity. We go where the weight falls, in units of its width, by the
 * trapezoid rule after s = exp(x - exp(-x)). */
static ad_tensor quantile_slope(ad_tensor alpha, ad_tensor z)
{
    const double first = -3.4, last = 4.2;
    const int64_t points = 61;
    ad_tensor x = ad_linspace(z.tape, AD_F64, first, last, points), decay = ad_exp(ad_neg(x));
    ad_tensor nodes = ad_exp(ad_sub(x, decay));
    ad_tensor weights =
        ad_scale(ad_mul(nodes, ad_shift(decay, 1)), (last - first) / (double)(points - 1));

    ad_tensor a = ad_stop_gradient(alpha), at = ad_stop_gradient(z);
    ad_tensor upward = ad_greater(at, ad_shift(a, 1));
    ad_tensor rate_up = ad_add(ad_sub(at, a), ad_sqrt(at));
    ad_tensor rate_down = ad_add(ad_clamp(ad_sub(a, at), 0, INFINITY), ad_minimum(ad_sqrt(at), a));
    ad_tensor unit = ad_pow(ad_where(upward, rate_up, ad_neg(rate_down)), -1);

    ad_tensor s = ad_mul(unit, nodes);
    ad_tensor factor = ad_add(ad_sub(ad_log(z), ad_digamma(alpha)), s);
    ad_tensor weight = ad_exp(ad_sub(ad_mul(alpha, s), ad_mul(z, ad_expm1(s))));
    return ad_mul(ad_mul(z, unit), ad_dot(ad_mul(factor, weight), weights));
}

static ad_tensor as_column(ad_tensor x)
{
    return ad_reshape(ad_cast(x, AD_F64), AD_SHAPE(ad_count(x), 1));
}

static ad_tensor gamma_rule(const ad_call *call, int input, ad_tensor d)
{
    ad_tensor alpha = as_column(call->in[input]), z = as_column(call->out);
    /* A huge alpha gives alpha + c sqrt(alpha), and a draw that was raised does not move. */
    ad_tensor is_huge = ad_not(ad_below(alpha, 1e10));
    ad_tensor is_raised = ad_less_equal(z, ad_scalar_like(z, smallest_of(call)));
    ad_tensor is_special = ad_maximum(is_huge, is_raised);
    ad_tensor slope =
        quantile_slope(ad_masked_fill(alpha, is_special, 1), ad_masked_fill(z, is_special, 1));
    ad_tensor limit = ad_affine(ad_div(z, ad_masked_fill(alpha, is_raised, 1)), 0.5, 0.5);
    slope = ad_masked_fill(ad_where(is_huge, limit, slope), is_raised, 0);
    return ad_mul(d, ad_cast(ad_reshape(slope, call->result.shape), call->result.dtype));
}

static bool gamma_shape(ad_call *call)
{
    return call->result.dtype != AD_I32 || ad_reject(call, "alpha must be floating-point");
}

ad_tensor ad_gamma(ad_key key, ad_tensor alpha)
{
    static const ad_op op = {"gamma",    gamma_shape, gamma_value,
                             gamma_rule, gamma_rule,  .any_types = true};
    ad_tensor u = ad_fine_uniform(alpha.tape, ad_fold_name(key, "gamma"), ad_shape_of(alpha));
    return ad_apply(&op, (ad_tensor[]){alpha, u}, 2, NULL, 0);
}
