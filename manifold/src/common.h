/* Pieces that several manifolds share. */
#ifndef MANIFOLD_COMMON_H
#define MANIFOLD_COMMON_H

#include <dualtape/manifold.h>
#include <math.h>

/* A fitted prior is no narrower, since float32 points could not tell its samples apart. */
#define NARROWEST_PRIOR 1e-6

ad_tensor manifold_lift(const manifold *m, ad_tensor x, ad_tensor v);
ad_tensor manifold_lower(const manifold *m, ad_tensor x, ad_tensor dx);

static inline ad_tensor squared_length(ad_tensor v)
{
    return ad_sum(ad_square(v), -1);
}

static inline ad_tensor row_of(ad_tape *tape, ad_dtype dtype, const double *values, int64_t count)
{
    return ad_from_doubles(tape, dtype, AD_SHAPE(1, count), values);
}

static inline ad_tensor row_like(ad_tensor x, const double *values, int64_t count)
{
    return row_of(ad_tape_of(x), ad_dtype_of(x), values, count);
}

ad_tensor manifold_normalise(const manifold *m, ad_tensor x);
/* a / sin(a), from sin^2(a) and cos(a), for a in [0, pi). */
ad_tensor manifold_angle_over_sine(ad_tensor squared_sine, ad_tensor cosine);
/* The log-density of independent standard normals along the last axis. */
ad_tensor manifold_log_normal(ad_tensor x);
/* |x - y|^2 for all pairs, with each coordinate's difference wrapped unless the period is 0. */
ad_tensor manifold_pairwise_gaps(ad_tensor x, ad_tensor y, double period);
/* The squared angle between unit vectors, from their squared distance in space. */
ad_tensor manifold_squared_arc(ad_tensor squared_chord);

#endif
