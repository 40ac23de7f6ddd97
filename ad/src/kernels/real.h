/* The scalar type of a kernel, chosen by REAL_BITS, and the functions that formulas use. */
#ifndef AD_REAL_H
#define AD_REAL_H

#include "formulas.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef VECTOR_LIBM
/* glibc has vector versions of these, but announces them only under -ffast-math. */
#define VECTORISED __attribute__((simd("notinbranch")))
VECTORISED float logf(float), log1pf(float), expm1f(float), powf(float, float);
VECTORISED float sinf(float), cosf(float), tanf(float), asinf(float), acosf(float);
VECTORISED float sinhf(float), coshf(float), asinhf(float), acoshf(float);
VECTORISED float atanhf(float), atan2f(float, float), erff(float), erfcf(float);
#endif

#define REAL_FUNCTION static inline __attribute__((always_inline)) ON_ANY_DEVICE

#if REAL_BITS == 64
typedef double real;
typedef uint64_t real_bits;
#define REAL_MAX DBL_MAX
#define REAL_MATH(function) function

REAL_FUNCTION double real_exp(double x)
{
    return exp(x);
}

REAL_FUNCTION double real_exp_bounded(double x)
{
    return exp(x);
}
#else
typedef float real;
typedef uint32_t real_bits;
#define REAL_MAX FLT_MAX
#define REAL_MATH(function) function##f

/* Inline and free of branches, so that it vectorises inside the loops that use it. Library versions
 * fall back to scalar code on underflow, which softmax and Gaussian kernels meet all the time.
 * Within 2 ulp; results below 3e-38 become 0. x is at most 89. */
REAL_FUNCTION float real_exp_bounded(float x)
{
    const float lowest = -86.5F;
    const float rounder = 12582912.0F; /* 1.5 x 2^23: adding it leaves an integer in the low bits */
    float shifted = x * 1.44269504F + rounder;
    float n = shifted - rounder;
    float r = (x - n * 0.693359375F) + n * 2.12194440e-4F; /* x - n log 2, in two parts */

    /* Twice the Taylor series, times 2^(n - 1), which exists for n = 128 too. */
    float series = 2.0F / 5040;
    series = series * r + 2.0F / 720;
    series = series * r + 2.0F / 120;
    series = series * r + 2.0F / 24;
    series = series * r + 2.0F / 6;
    series = series * r + 1;
    series = series * r + 2;
    series = series * r + 2;

    uint32_t bits;
    float power;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 126) << 23;
    memcpy(&power, &bits, sizeof power);
    return x < lowest ? 0 : series * power;
}

REAL_FUNCTION float real_exp(float x)
{
    const float highest = 89.0F;
    return real_exp_bounded(x > highest ? highest : x);
}
#endif

REAL_FUNCTION real_bits bits_of(real x)
{
    real_bits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

REAL_FUNCTION real from_bits(real_bits bits)
{
    real x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

REAL_FUNCTION int32_t integer_of(real x)
{
    return (int32_t)bits_of(x);
}

/* Rounded down. Float64 divides any two int32 finely enough. b is not 0. */
REAL_FUNCTION real_bits integer_quotient(real a, real b)
{
    return (real_bits)(int64_t)floor((double)integer_of(a) / integer_of(b));
}

/* With the sign of b. */
REAL_FUNCTION real real_remainder(real a, real b)
{
    const real rest = REAL_MATH(fmod)(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* The one that goes with that remainder, which floor(a / b) does not always give. */
REAL_FUNCTION real real_quotient(real a, real b)
{
    const real rest = REAL_MATH(fmod)(a, b);
    if (b == 0)
        return a / b;
    return REAL_MATH(rint)((a - rest) / b) - (real)(rest != 0 && (rest < 0) != (b < 0));
}

REAL_FUNCTION real real_softplus(real x)
{
    return (x > 0 ? x : 0) + REAL_MATH(log1p)(real_exp_bounded(-REAL_MATH(fabs)(x)));
}

/* The host's lgamma writes a global variable. */
REAL_FUNCTION real real_lgamma(real x)
{
#ifdef __CUDA_ARCH__
    return REAL_MATH(lgamma)(x);
#else
    int sign;
    return (real)lgamma_r(x, &sign);
#endif
}

/* Derivative n of the digamma function, for x > 0: by the recurrence up to where the asymptotic
 * series holds (Abramowitz and Stegun, 6.4.6 and 6.4.11). */
REAL_FUNCTION double polygamma(int n, double x)
{
    if (!(x > 0))
        return NAN;
    double factorial = 1, sum = 0;
    for (int i = 2; i <= n; i++)
        factorial *= i;
    while (x < 12 + n) {
        sum += n == 0 ? 1 / x : factorial * pow(x, -n - 1.0);
        x += 1;
    }
    const double bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                5.0 / 66, -691.0 / 2730, 7.0 / 6};
    const double power = pow(x, -(double)n);
    sum += (n == 0 ? -log(x) : factorial / n * power) + factorial * power / (2 * x);
    double term =
        factorial * (n + 1) / 2 * power / (x * x); /* (2k + n - 1)! / (2k)! / x^(2k + n) */
    for (int k = 1; k <= 7; k++) {
        sum += bernoulli[k - 1] * term;
        term *= (double)(2 * k + n) * (2 * k + n + 1) / ((2 * k + 1) * (2 * k + 2) * x * x);
    }
    return n % 2 == 0 ? -sum : sum;
}

typedef struct {
    real value, slope;
} real_dual;

REAL_FUNCTION real real_sigmoid(real x)
{
    return 1 / (1 + real_exp(-x));
}

/* In float32 from our exponential, and near 0, where that would cancel, from the series. It is
 * several times as fast as the library's. */
REAL_FUNCTION real real_tanh(real x)
{
#if REAL_BITS == 64
    return tanh(x);
#else
    const float odds = real_exp_bounded(-2 * fabsf(x)), s = x * x;
    const float series =
        x + x * s *
                (-1.0F / 3 + s * (2.0F / 15 + s * (-17.0F / 315 +
                                                   s * (62.0F / 2835 - s * (1382.0F / 155925)))));
    return fabsf(x) < 0.35F ? series : copysignf((1 - odds) / (1 + odds), x);
#endif
}

REAL_FUNCTION real real_at_least(real x, real limit)
{
    return limit > x ? limit : x;
}

REAL_FUNCTION real real_clamp(real x, real limit)
{
    const real above = real_at_least(x, -limit);
    return limit < above ? limit : above;
}

/* The sigmoid s and its slope s (1 - s), from the smaller of s and 1 - s, which does not cancel. */
REAL_FUNCTION real_dual real_logistic(real x)
{
    const real odds = real_exp_bounded(-REAL_MATH(fabs)(x)), larger = 1 / (1 + odds),
               smaller = odds * larger;
    real_dual y = {x < 0 ? smaller : larger, smaller * larger};
    return y;
}

/* b / (a^2 + b^2), without overflow or underflow, and 0 at the origin and at infinity. */
REAL_FUNCTION real real_atan2_slope(real a, real b)
{
    const real size =
        REAL_MATH(fabs)(a) > REAL_MATH(fabs)(b) ? REAL_MATH(fabs)(a) : REAL_MATH(fabs)(b);
    const real y = a / size, x = b / size;
    return (((a == 0) & (b == 0)) | (size > REAL_MAX)) ? 0 : x / (x * x + y * y) / size;
}

/* average + gain (x - average). Rounding to the nearest number would lose every move of less than
 * half the spacing of numbers, so what it loses decides between that number and its neighbour: the
 * neighbour is taken if the loss exceeds the share `dither` of the way there. */
REAL_FUNCTION real real_average(real average, real x, real gain, real dither)
{
    const real move = gain * (x - average), nearest = average + move;
    const real lost = move - (nearest - average);
    const real_bits bits = bits_of(nearest);
    const real neighbour = from_bits((lost < 0) == (nearest < 0) ? bits + 1 : bits - 1);
    return REAL_MATH(fabs)(lost) > dither * REAL_MATH(fabs)(neighbour - nearest) ? neighbour
                                                                                 : nearest;
}

REAL_FUNCTION real real_sinc(real x)
{
    real ratio = REAL_MATH(sin)(x) / x;
    return x == 0 ? 1 : ratio;
}

/* B(n) = j_n(sqrt s) / sqrt(s)^n, for the spherical Bessel function j_n, from B(n - 1) and
 * B(n - 2). Where those would cancel, from its series, which starts at `first`. */
REAL_FUNCTION real real_bessel(real s, real last, real before_last, real n, real first)
{
    real series = 1;
#ifndef __CUDACC__
#pragma GCC unroll 10
#endif
    for (int k = 10; k > 0; k--)
        series = 1 - s * series * (1 / ((real)(2 * k) * (2 * n + (real)(2 * k + 1))));
    return s < 2 ? first * series : ((2 * n - 1) * last - before_last) / s;
}

REAL_FUNCTION real_dual real_identity(real x)
{
    real_dual y = {x, 1};
    return y;
}

REAL_FUNCTION real_dual real_relu(real x)
{
    real_dual y = {x < 0 ? 0 : x, (real)(x > 0)};
    return y;
}

/* x times the sigmoid of `inner`, a function of x. `cut` is x, cut to AD_GATE_LIMIT. */
REAL_FUNCTION real_dual real_gated(real x, real cut, real_dual inner)
{
    /* The sigmoid is `above * scale`. The division is slow, so as little as possible waits for it.
     */
    const real odds = real_exp_bounded(-REAL_MATH(fabs)(inner.value)), scale = 1 / (1 + odds);
    const real above = inner.value < 0 ? odds : 1;
    real_dual y = {real_at_least(x, -(real)AD_GATE_LIMIT) * above * scale,
                   (above + cut * inner.slope * odds * scale) * scale};
    return y;
}

REAL_FUNCTION real_dual real_silu(real x)
{
    const real_dual inner = {x, 1};
    return real_gated(x, real_clamp(x, (real)AD_GATE_LIMIT), inner);
}

REAL_FUNCTION real real_silu_curve(real x)
{
    const real_dual gate = real_logistic(x);
    return gate.slope * (2 + real_clamp(x, (real)AD_GATE_LIMIT) * (1 - 2 * gate.value));
}

REAL_FUNCTION real_dual real_gelu(real x)
{
    const real cut = real_clamp(x, (real)AD_GATE_LIMIT), cubic = (real)AD_GELU_CUBIC * cut * cut;
    const real_dual inner = {cut * ((real)AD_GELU_LINEAR + cubic),
                             (real)AD_GELU_LINEAR + 3 * cubic};
    return real_gated(x, cut, inner);
}

/* The chance that a standard normal number exceeds x >= 0, given exp(-x^2 / 2). In float32 the
 * ratio of the two is a polynomial in 1 / (1 + 0.3 x), fitted to a relative error of 2e-7. */
REAL_FUNCTION real real_normal_tail(real x, real bell)
{
#if REAL_BITS == 64
    (void)bell;
    return erfc(x * M_SQRT1_2) / 2;
#else
    const float t = 1 / (1 + 0.3F * x);
    float ratio = 0.0354282148F * t - 0.156177998F;
    ratio = ratio * t + 0.204591841F;
    ratio = ratio * t - 0.0520674139F;
    ratio = ratio * t + 0.127709955F;
    ratio = ratio * t + 0.100170314F;
    ratio = ratio * t + 0.120713055F;
    ratio = ratio * t + 0.119631946F;
    return ratio * t * bell;
#endif
}

REAL_FUNCTION real_dual real_gelu_erf(real x)
{
    const real cut = real_clamp(x, (real)AD_GATE_LIMIT), bell = real_exp_bounded(cut * cut / -2);
    const real tail = real_normal_tail(REAL_MATH(fabs)(cut), bell), gate = x < 0 ? tail : 1 - tail;
    real_dual y = {real_at_least(x, -(real)AD_GATE_LIMIT) * gate,
                   gate + cut * bell * (real)(M_2_SQRTPI * M_SQRT1_2 / 2)};
    return y;
}

#endif
