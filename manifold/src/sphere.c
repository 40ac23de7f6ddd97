/* The unit sphere. A prior is a deviation, 0 for uniform, then a pole: a normal in the
 * stereographic chart about the pole, which covers the whole sphere. */
#include "common.h"

static ad_tensor project(const manifold *m, ad_tensor x, ad_tensor vector)
{
    (void)m;
    return ad_sub(vector, ad_mul(ad_dot(x, vector), x));
}

static ad_tensor sphere_exp(const manifold *m, ad_tensor x, ad_tensor v)
{
    (void)m;
    ad_tensor squared_angle = squared_length(v);
    return ad_mul_add(ad_cos_sqrt(squared_angle), x, ad_mul(ad_sinc_sqrt(squared_angle), v));
}

/* A tangent of length at least 0.6, from whichever of the first two axes is further from x. */
static ad_tensor any_tangent(const manifold *m, ad_tensor x)
{
    ad_tensor first = ad_below(ad_abs(ad_slice(x, -1, 0, 1)), 0.7);
    ad_tensor axis = ad_concat((ad_tensor[]){first, ad_affine(first, -1, 1)}, 2, -1);
    return project(m, x, ad_pad(axis, -1, 0, m->point_size - 2));
}

static ad_tensor sphere_log(const manifold *m, ad_tensor x, ad_tensor y)
{
    /* Taking away x or -x, whichever is nearer, is exact where the projection alone would round. */
    ad_tensor cosine = ad_dot(x, y), far = ad_below(cosine, 0);
    ad_tensor towards = project(m, x, ad_mul_add(ad_affine(far, 2, -1), x, y));

    /* Every direction leads to the antipode: lean a hair's breadth along one. */
    ad_tensor opposite = ad_mul(far, ad_below(squared_length(towards), 1e-20));
    towards = ad_where(opposite, ad_scale(any_tangent(m, ad_stop_gradient(x)), 1e-10), towards);
    return ad_mul(manifold_angle_over_sine(squared_length(towards), cosine), towards);
}

/* With d = Log_x(y) of length a, the part of v along d turns by a in the plane of x and d. */
static ad_tensor transport(const manifold *m, ad_tensor x, ad_tensor y, ad_tensor v)
{
    ad_tensor d = sphere_log(m, x, y), squared_angle = squared_length(d);
    ad_tensor versine = ad_scale(ad_square(ad_sinc_sqrt(ad_scale(squared_angle, 0.25))),
                                 0.5); /* (1 - cos a) / a^2 */
    return ad_sub(
        v, ad_mul(ad_dot(d, v), ad_mul_add(versine, d, ad_mul(ad_sinc_sqrt(squared_angle), x))));
}

static ad_tensor pairwise(const manifold *m, ad_tensor x, ad_tensor y)
{
    (void)m;
    return manifold_squared_arc(manifold_pairwise_gaps(x, y, 0));
}

static void fit_prior(const manifold *m, ad_tensor points, double *prior)
{
    const double widest_angle = 1; /* root mean square, in radians */
    ad_tensor pole = manifold_normalise(m, ad_mean(points, 0));
    double angle = sqrt(ad_item(ad_mean_all(pairwise(m, pole, points))));
    if (angle < widest_angle && ad_read(pole, AD_F64, prior + 1, m->point_size))
        prior[0] = fmax(NARROWEST_PRIOR, tan(angle / 2) / sqrt((double)m->point_size - 1));
}

static ad_tensor sample_prior(const manifold *m, const double *prior, ad_tape *tape, ad_key key,
                              ad_dtype dtype, int64_t rows)
{
    ad_tensor normal = ad_normal(tape, key, dtype, AD_SHAPE(rows, m->point_size));
    if (!prior || prior[0] == 0)
        return manifold_normalise(m, normal);
    ad_tensor pole = row_like(normal, prior + 1, m->point_size),
              chart = ad_scale(project(m, pole, normal), prior[0]);
    return manifold_normalise(m,
                              ad_mul_add(ad_affine(squared_length(chart), -0.5, 0.5), pole, chart));
}

static ad_tensor log_prior(const manifold *m, const double *prior, ad_tensor x)
{
    double n = (double)m->point_size - 1;
    int sign;
    if (!prior || prior[0] == 0)
        return ad_full(ad_tape_of(x), ad_dtype_of(x), AD_SHAPE(ad_dim(x, 0), 1),
                       lgamma_r((n + 1) / 2, &sign) - log(2) - (n + 1) / 2 * log(AD_PI));
    ad_tensor pole = row_like(x, prior + 1, m->point_size);
    ad_tensor squared_radius = ad_div(squared_length(ad_sub(x, pole)),
                                      ad_clamp(squared_length(ad_add(x, pole)), 1e-20, INFINITY));
    double variance = prior[0] * prior[0];
    ad_tensor in_chart =
        ad_affine(squared_radius, -0.5 / variance, -n / 2 * log(2 * AD_PI * variance));
    return ad_add(in_chart, ad_scale(ad_log(ad_affine(squared_radius, 0.5, 0.5)), n));
}

manifold manifold_sphere(int64_t dimension)
{
    static const manifold_maps maps = {"sphere",
                                       sphere_exp,
                                       sphere_log,
                                       .project_point = manifold_normalise,
                                       .project = project,
                                       .transport = transport,
                                       .pairwise = pairwise,
                                       .fit_prior = fit_prior,
                                       .sample_prior = sample_prior,
                                       .log_prior = log_prior};
    return (manifold){&maps,         dimension + 1, dimension + 1,
                      dimension + 1, dimension + 2, .weight = 1};
}
