/* The scalar type of a kernel, chosen by REAL_BITS, and the functions that formulas use. */
#ifndef AD_REAL_H
#define AD_REAL_H

#include "formulas.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define REAL_FUNCTION static inline __attribute__((always_inline)) ON_ANY_DEVICE

#if REAL_BITS == 64
typedef double real;
#define REAL_MATH(function) function

REAL_FUNCTION double real_exp(double x)
{
    return exp(x);
}
#else
typedef float real;
#define REAL_MATH(function) function##f

/* Inline and free of branches, so that it vectorises inside the loops that use it. Library versions
 * fall back to scalar code on underflow, which softmax and Gaussian kernels meet all the time.
 * Within 2 ulp; results below 3e-38 become 0. */
REAL_FUNCTION float real_exp(float x)
{
    const float lowest = -86.5F, highest = 89.0F;
    const float rounder = 12582912.0F; /* 1.5 x 2^23: adding it leaves an integer in the low bits */
    float bounded = x > highest ? highest : x;
    float shifted = bounded * 1.44269504F + rounder;
    float n = shifted - rounder;
    float r = (bounded - n * 0.693359375F) + n * 2.12194440e-4F; /* x - n log 2, in two parts */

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
#endif

typedef struct {
    real value, slope;
} real_dual;

REAL_FUNCTION real real_sigmoid(real x)
{
    return 1 / (1 + real_exp(-x));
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

REAL_FUNCTION real_dual real_silu(real x)
{
    real gate = real_sigmoid(x);
    real_dual y = {x * gate, gate + x * gate * (1 - gate)};
    return y;
}

REAL_FUNCTION real real_silu_curve(real x)
{
    real gate = real_sigmoid(x);
    return gate * (1 - gate) * (2 + x * (1 - 2 * gate));
}

REAL_FUNCTION real_dual real_gelu(real x)
{
    real cubic = (real)AD_GELU_CUBIC * x * x;
    real gate = real_sigmoid(x * ((real)AD_GELU_LINEAR + cubic));
    real_dual y = {x * gate, gate + x * gate * (1 - gate) * ((real)AD_GELU_LINEAR + 3 * cubic)};
    return y;
}

#endif
