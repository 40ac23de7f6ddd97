/* The public maps: shape checks, defaults, and what follows from Exp and Log. */
#include "common.h"

static ad_tensor checked(const manifold *m, ad_tensor x, int64_t size, const char *what)
{
    ad_shape shape = ad_shape_of(x);
    if (shape.rank == 2 && shape.dims[1] == size)
        return x;
    return ad_fail(ad_tape_of(x), "%s: %s are [rows, %lld], not %s", m->maps->name, what,
                   (long long)size, ad_describe(ad_dtype_of(x), shape).text);
}

static ad_tensor point(const manifold *m, ad_tensor x)
{
    return checked(m, x, m->point_size, "points");
}

static ad_tensor tangent(const manifold *m, ad_tensor v)
{
    return checked(m, v, m->tangent_size, "tangents");
}

ad_tensor manifold_exp(const manifold *m, ad_tensor x, ad_tensor v)
{
    return m->maps->exp(m, point(m, x), tangent(m, v));
}

ad_tensor manifold_log(const manifold *m, ad_tensor x, ad_tensor y)
{
    return m->maps->log(m, point(m, x), point(m, y));
}

ad_tensor manifold_inner(const manifold *m, ad_tensor x, ad_tensor u, ad_tensor v)
{
    u = tangent(m, u);
    v = tangent(m, v);
    return m->maps->inner ? m->maps->inner(m, point(m, x), u, v) : ad_dot(u, v);
}

ad_tensor manifold_squared_norm(const manifold *m, ad_tensor x, ad_tensor v)
{
    return m->maps->inner ? manifold_inner(m, x, v, v) : ad_sum(ad_square(tangent(m, v)), -1);
}

ad_tensor manifold_squared_distance(const manifold *m, ad_tensor x, ad_tensor y)
{
    return manifold_squared_norm(m, x, manifold_log(m, x, y));
}

ad_tensor manifold_distance(const manifold *m, ad_tensor x, ad_tensor y)
{
    ad_tensor squared = manifold_squared_distance(m, x, y), zero = ad_scalar_like(x, 0),
              equal = ad_equal(squared, zero);
    return ad_where(equal, zero, ad_sqrt(ad_add(squared, equal)));
}

ad_tensor manifold_pairwise(const manifold *m, ad_tensor x, ad_tensor y)
{
    x = point(m, x);
    y = point(m, y);
    if (m->maps->pairwise)
        return m->maps->pairwise(m, x, y);
    int64_t n = ad_dim(x, 0), k = ad_dim(y, 0);
    ad_shape grid = AD_SHAPE(n, k, m->point_size), list = AD_SHAPE(n * k, m->point_size);
    x = ad_reshape(ad_broadcast(ad_reshape(x, AD_SHAPE(n, 1, m->point_size)), grid), list);
    return ad_reshape(manifold_squared_distance(m, x, ad_reshape(ad_broadcast(y, grid), list)),
                      AD_SHAPE(n, k));
}

ad_tensor manifold_project_point(const manifold *m, ad_tensor coordinates)
{
    coordinates = point(m, coordinates);
    return m->maps->project_point ? m->maps->project_point(m, coordinates) : coordinates;
}

ad_tensor manifold_project(const manifold *m, ad_tensor x, ad_tensor vector)
{
    vector = tangent(m, vector);
    return m->maps->project ? m->maps->project(m, point(m, x), vector) : vector;
}

ad_tensor manifold_transport(const manifold *m, ad_tensor x, ad_tensor y, ad_tensor v)
{
    v = tangent(m, v);
    return m->maps->transport ? m->maps->transport(m, point(m, x), point(m, y), v) : v;
}

ad_tensor manifold_features(const manifold *m, ad_tensor x)
{
    x = point(m, x);
    return m->maps->features ? m->maps->features(m, x) : x;
}

ad_tensor manifold_lift(const manifold *m, ad_tensor x, ad_tensor v)
{
    return m->maps->lift ? m->maps->lift(m, x, v) : v;
}

ad_tensor manifold_lower(const manifold *m, ad_tensor x, ad_tensor dx)
{
    return m->maps->lower ? m->maps->lower(m, x, dx) : dx;
}

ad_tensor manifold_dual(const manifold *m, ad_tensor x, ad_tensor v)
{
    return ad_dual(x, manifold_lift(m, point(m, x), tangent(m, v)));
}

ad_tensor manifold_tangent(const manifold *m, ad_tensor x)
{
    return manifold_lower(m, point(m, x), ad_tangent(x));
}

ad_tensor manifold_covariant(const manifold *m, ad_tensor x, ad_tensor w, ad_tensor u, ad_tensor du)
{
    if (!m->maps->covariant)
        return manifold_project(m, x, du);
    return m->maps->covariant(m, point(m, x), tangent(m, w), tangent(m, u), tangent(m, du));
}

manifold_motion manifold_geodesic(const manifold *m, ad_tensor x, ad_tensor y, ad_tensor t)
{
    if (ad_count(t) != 1)
        t = checked(m, t, 1, "times");
    ad_tensor direction = manifold_log(m, x, y);
    ad_jvp jvp = ad_jvp_begin(ad_tape_of(x), AD_OFF_TAPE);
    ad_tensor z = manifold_exp(m, x, ad_dual(ad_mul(t, direction), direction));
    ad_tensor dz = ad_tangent(z);
    ad_jvp_end(jvp);
    return (manifold_motion){z, manifold_lower(m, z, dz)};
}

void manifold_fit_prior(const manifold *m, ad_tensor points, double *prior)
{
    for (int64_t i = 0; i < m->prior_size; i++)
        prior[i] = 0;
    if (ad_dim(point(m, points), 0) < 1)
        ad_fail(ad_tape_of(points), "%s: a prior cannot be fitted to no points", m->maps->name);
    if (m->maps->fit_prior && !ad_tape_error(ad_tape_of(points)))
        m->maps->fit_prior(m, points, prior);
}

ad_tensor manifold_sample_prior(const manifold *m, const double *prior, ad_tape *tape, ad_key key,
                                ad_dtype dtype, int64_t rows)
{
    return m->maps->sample_prior(m, prior, tape, key, dtype, rows);
}

ad_tensor manifold_log_prior(const manifold *m, const double *prior, ad_tensor x)
{
    return m->maps->log_prior(m, prior, point(m, x));
}
