/* Reductions. The axis stays, with size 1, so that the result broadcasts against x; ad_squeeze
 * drops it. Sums, products, maxima and minima also take int32, where a sum saturates. */
#ifndef DUALTAPE_AD_REDUCE_H
#define DUALTAPE_AD_REDUCE_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* In this file an `axes` is one axis, several as in AD_AXES(1, 2), or AD_ALL_AXES. */
#define AD_AXES(...) ad_axes(AD_SHAPE(__VA_ARGS__))
enum { AD_ALL_AXES = 1 << 20 };
int ad_axes(ad_shape list);

/* Of no elements, the sum is 0, the product 1, the mean NaN, and the maximum and minimum are the
 * type's lowest and highest values. */
ad_tensor ad_sum(ad_tensor x, int axes);
ad_tensor ad_mean(ad_tensor x, int axes);
/* Its derivatives hold at zeros too. */
ad_tensor ad_product(ad_tensor x, int axes);
/* Ties share the derivative equally, and a NaN wins. */
ad_tensor ad_max(ad_tensor x, int axes);
ad_tensor ad_min(ad_tensor x, int axes);
/* The sum of squares about the mean, over n - correction, which must be above 0. PyTorch's
 * correction is 1 and NumPy's is 0. */
ad_tensor ad_variance(ad_tensor x, int axes, double correction);
/* The Euclidean length. No square overflows or vanishes, and the slope at 0 is 0. */
ad_tensor ad_norm(ad_tensor x, int axes);
/* Terms of -infinity have slope 0, even if all are. */
ad_tensor ad_logsumexp(ad_tensor x, int axes);
/* The sum of a * b over the last axis. */
ad_tensor ad_dot(ad_tensor a, ad_tensor b);
/* These two give a scalar. */
ad_tensor ad_sum_all(ad_tensor x);
ad_tensor ad_mean_all(ad_tensor x);
/* Sums over the axes along which `shape` broadcasts to x. */
ad_tensor ad_sum_to(ad_tensor x, ad_shape shape);

/* Running sums and products along one axis, in the shape of x. */
ad_tensor ad_cumsum(ad_tensor x, int axis);
ad_tensor ad_cumprod(ad_tensor x, int axis);

AD_END_API

#endif
