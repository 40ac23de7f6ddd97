/* Rotary positions. */
#include "ops.h"

#include <math.h>

ad_tensor ad_rotary(ad_tensor x, int64_t heads, ad_tensor positions, double base)
{
    const ad_shape shape = ad_shape_of(x), given = ad_shape_of(positions);
    if (shape.rank != 3 || heads < 1 || heads > INT32_MAX || shape.dims[2] % (2 * heads) != 0 ||
        !(base > 0))
        return ad_fail(x.tape,
                       "rotary(%s): it needs [batch, tokens, width] with %lld heads of even width, "
                       "and a base above 0",
                       ad_describe(ad_dtype_of(x), shape).text, (long long)heads);
    const int64_t batch = shape.dims[0], tokens = shape.dims[1], half = shape.dims[2] / heads / 2;
    if (ad_is_none(positions))
        positions = ad_arange(x.tape, AD_F64, 0, (double)tokens, 1);
    else if (!ad_shape_equal(given, AD_SHAPE(tokens)) &&
             !ad_shape_equal(given, AD_SHAPE(batch, tokens)))
        return ad_fail(x.tape, "rotary(%s): the positions are %s, not [tokens] or [batch, tokens]",
                       ad_describe(ad_dtype_of(x), shape).text,
                       ad_describe(ad_dtype_of(positions), given).text);

    /* In float32, a late token's angle would be off by more than a slow pair turns in one step. */
    ad_tensor pairs = ad_arange(x.tape, AD_F64, 0, (double)half, 1);
    ad_tensor frequencies = ad_exp(ad_scale(pairs, -log(base) / (double)half));
    ad_tensor angles =
        ad_mul(ad_unsqueeze(ad_unsqueeze(ad_cast(positions, AD_F64), -1), -1), frequencies);
    ad_tensor cosine = ad_cast(ad_cos(angles), ad_dtype_of(x)),
              sine = ad_cast(ad_sin(angles), ad_dtype_of(x));

    ad_tensor halves[2];
    ad_split(ad_reshape(x, AD_SHAPE(batch, tokens, heads, 2 * half)), -1, 2, halves);
    const ad_tensor turned[] = {ad_mul_add(halves[0], cosine, ad_mul(halves[1], ad_neg(sine))),
                                ad_mul_add(halves[1], cosine, ad_mul(halves[0], sine))};
    return ad_reshape(ad_concat(turned, 2, -1), shape);
}
