/* Products of manifolds: each map acts factor by factor. */
#include "common.h"

/* A factor, and where its coordinates begin. */
typedef struct {
    const manifold *m, *end;
    int64_t point, tangent, prior;
} factor;

static void next(factor *f)
{
    f->point += f->m->point_size;
    f->tangent += f->m->tangent_size;
    f->prior += f->m->prior_size;
    f->m++;
}

#define EACH_FACTOR(f, product)                                                         \
    for (factor f = {(product)->factors, (product)->factors + (product)->factor_count}; \
         (f).m < (f).end; next(&(f)))
#define POINT(x) ad_slice(x, -1, f.point, f.m->point_size)
#define TANGENT(v) ad_slice(v, -1, f.tangent, f.m->tangent_size)
#define PRIOR (prior ? prior + f.prior : NULL)

static ad_tensor beside(ad_tensor left, ad_tensor right)
{
    return ad_concat((ad_tensor[]){left, right}, 2, -1);
}

static ad_tensor plus(ad_tensor sum, ad_tensor term)
{
    return ad_is_none(sum) ? term : ad_add(sum, term);
}

/* Defines a map that combines what `part` gives for each factor f. */
#define PRODUCT_MAP(name, combine, part, ...)                             \
    static ad_tensor product_##name(const manifold *product, __VA_ARGS__) \
    {                                                                     \
        ad_tensor result = AD_NONE;                                       \
        EACH_FACTOR (f, product)                                          \
            result = combine(result, part);                               \
        return result;                                                    \
    }

// clang-format off
PRODUCT_MAP(exp, beside, manifold_exp(f.m, POINT(x), TANGENT(v)),
            ad_tensor x, ad_tensor v)
PRODUCT_MAP(log, beside, manifold_log(f.m, POINT(x), POINT(y)),
            ad_tensor x, ad_tensor y)
PRODUCT_MAP(inner, plus, ad_scale(manifold_inner(f.m, POINT(x), TANGENT(u), TANGENT(v)), f.m->weight),
            ad_tensor x, ad_tensor u, ad_tensor v)
PRODUCT_MAP(project_point, beside, manifold_project_point(f.m, POINT(x)),
            ad_tensor x)
PRODUCT_MAP(features, beside, manifold_features(f.m, POINT(x)),
            ad_tensor x)
PRODUCT_MAP(project, beside, manifold_project(f.m, POINT(x), TANGENT(v)),
            ad_tensor x, ad_tensor v)
PRODUCT_MAP(transport, beside, manifold_transport(f.m, POINT(x), POINT(y), TANGENT(v)),
            ad_tensor x, ad_tensor y, ad_tensor v)
PRODUCT_MAP(covariant, beside, manifold_covariant(f.m, POINT(x), TANGENT(w), TANGENT(u), TANGENT(du)),
            ad_tensor x, ad_tensor w, ad_tensor u, ad_tensor du)
PRODUCT_MAP(lift, beside, manifold_lift(f.m, POINT(x), TANGENT(v)),
            ad_tensor x, ad_tensor v)
PRODUCT_MAP(lower, beside, manifold_lower(f.m, POINT(x), POINT(dx)),
            ad_tensor x, ad_tensor dx)
PRODUCT_MAP(pairwise, plus, ad_scale(manifold_pairwise(f.m, POINT(x), POINT(y)), f.m->weight),
            ad_tensor x, ad_tensor y)
PRODUCT_MAP(sample_prior, beside, manifold_sample_prior(f.m, PRIOR, tape, ad_fold(ad_fold_name(key, "factors"), (uint64_t)f.point), dtype, rows),
            const double *prior, ad_tape *tape, ad_key key, ad_dtype dtype, int64_t rows)
PRODUCT_MAP(log_prior, plus, manifold_log_prior(f.m, PRIOR, POINT(x)),
            const double *prior, ad_tensor x)
// clang-format on

static void product_fit_prior(const manifold *product, ad_tensor points, double *prior)
{
    EACH_FACTOR (f, product)
        manifold_fit_prior(f.m, POINT(points), prior + f.prior);
}

manifold manifold_product(const manifold *factors, int count)
{
    static const manifold_maps maps = {"product",         product_exp,           product_log,
                                       product_inner,     product_project_point, product_features,
                                       product_project,   product_transport,     product_covariant,
                                       product_lift,      product_lower,         product_pairwise,
                                       product_fit_prior, product_sample_prior,  product_log_prior};
    manifold product = {&maps, .factors = factors, .factor_count = count, .weight = 1};
    for (int i = 0; i < count; i++) {
        product.point_size += factors[i].point_size;
        product.tangent_size += factors[i].tangent_size;
        product.feature_size += factors[i].feature_size;
        product.prior_size += factors[i].prior_size;
    }
    return product;
}

manifold manifold_se3(manifold factors[2], double lambda)
{
    factors[0] = manifold_so3();
    factors[1] = manifold_euclidean(3);
    factors[1].weight = lambda;
    return manifold_product(factors, 2);
}
