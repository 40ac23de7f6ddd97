/* Draws from discrete distributions. */
#include "ops.h"

#include <math.h>

ad_tensor ad_fine_uniform(ad_tape *tape, ad_key key, ad_shape shape)
{
    /* The second number moves the first about within its cell. */
    ad_tensor coarse = ad_uniform(tape, ad_fold_name(key, "coarse"), AD_F64, shape);
    ad_tensor fine = ad_uniform(tape, ad_fold_name(key, "fine"), AD_F64, shape);
    return ad_add(coarse, ad_affine(fine, 0x1p-23, -0x1p-24));
}

ad_tensor ad_random_integers(ad_tape *tape, ad_key key, ad_shape shape, int64_t low, int64_t high)
{
    if (low >= high || !ad_is_int32((double)low) || !ad_is_int32((double)high - 1))
        return ad_fail(tape, "ad_random_integers: [%lld, %lld) is empty or does not fit in int32",
                       (long long)low, (long long)high);
    ad_tensor u = ad_fine_uniform(tape, ad_fold_name(key, "integers"), shape);
    return ad_cast(ad_shift(ad_floor(ad_scale(u, (double)(high - low))), (double)low), AD_I32);
}

ad_tensor ad_permutation(ad_tape *tape, ad_key key, int64_t count)
{
    ad_tensor u = ad_fine_uniform(tape, ad_fold_name(key, "permutation"), AD_SHAPE(count));
    return ad_argsort(u, 0, AD_ASCENDING);
}

ad_tensor ad_bernoulli(ad_key key, ad_tensor p)
{
    ad_tensor u = ad_fine_uniform(p.tape, ad_fold_name(key, "Bernoulli"), ad_shape_of(p));
    return ad_cast(ad_less(u, ad_cast(ad_stop_gradient(p), AD_F64)), ad_dtype_of(p));
}

/* By the inverse of the distribution function, in float64. Gumbel noise from float32 numbers would
 * never choose the rare classes of a large vocabulary. */
ad_tensor ad_categorical(ad_key key, ad_tensor logits)
{
    if (ad_find_axis(logits, -1, "ad_categorical") < 0)
        return ad_failed(logits.tape);
    const ad_mark mark = ad_tape_mark(logits.tape);
    ad_tensor x = ad_cast(ad_stop_gradient(logits), AD_F64), largest = ad_max(x, -1);
    if (ad_any(ad_not(ad_below(ad_abs(largest), INFINITY))))
        return ad_fail(logits.tape, "ad_categorical: a row of logits has no class to draw: it is "
                                    "empty, all -infinity, or holds NaN or +infinity");
    ad_tensor sums = ad_cumsum(ad_exp(ad_sub(x, largest)), -1), total = ad_max(sums, -1);
    ad_tensor u =
        ad_fine_uniform(logits.tape, ad_fold_name(key, "categorical"), ad_shape_of(total));
    ad_tensor drawn = ad_cast(ad_squeeze(ad_sum(ad_less(sums, ad_mul(u, total)), -1), -1), AD_I32);
    ad_tape_release(mark, &drawn, 1);
    return drawn;
}
