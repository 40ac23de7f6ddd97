/* Other sizes of images, [batch, height, width, channels]. */
#include "ops.h"

#include <math.h>

/* ---- Interpolation, one side after the other. A new pixel is a weighted sum of a few old ones,
 * its *taps*. The weights fall off in a triangle round its centre. ---- */

typedef struct {
    int64_t from, to, taps;
    double radius; /* of the triangle, in old pixels */
    ad_interpolation how;
} scaling;

/* Counted in old pixels, whose centres are whole numbers. */
static double centre_of(const scaling *s, int64_t pixel)
{
    if (s->how != AD_BILINEAR_CORNERS)
        return ((double)pixel + 0.5) * (double)s->from / (double)s->to - 0.5;
    return s->to > 1 ? (double)(pixel * (s->from - 1)) / (double)(s->to - 1) : 0;
}

/* Of tap i of [to, taps]. It may lie outside the image. */
static double place_of(const scaling *s, int64_t i)
{
    return floor(centre_of(s, i / s->taps) - s->radius) + 1 + (double)(i % s->taps);
}

static double place_inside(int64_t i, const void *context)
{
    const scaling *s = context;
    return fmin(fmax(place_of(s, i), 0), (double)s->from - 1);
}

static double weight_of(int64_t i, const void *context)
{
    const scaling *s = context;
    if (place_of(s, i) != place_inside(i, s))
        return 0;
    return fmax(0, 1 - fabs(place_of(s, i) - centre_of(s, i / s->taps)) / s->radius);
}

static ad_tensor resize_side(ad_tensor x, int axis, int64_t length, ad_interpolation how)
{
    scaling s = {.from = ad_dim(x, axis), .to = length, .radius = 1, .how = how};
    if (s.from == s.to)
        return x;
    if (how == AD_NEAREST)
        s.radius = 0.5;
    else if (how == AD_BILINEAR_SMOOTH)
        s.radius = fmax(1, (double)s.from / (double)s.to);
    s.taps = (int64_t)ceil(2 * s.radius);
    ad_tensor places = ad_generate(x.tape, AD_I32, AD_SHAPE(s.to, s.taps), place_inside, &s);
    if (how == AD_NEAREST)
        return ad_index_select(x, ad_squeeze(places, 1), axis);
    ad_tensor weights = ad_generate(x.tape, AD_F64, AD_SHAPE(s.to, s.taps), weight_of, &s);
    return ad_blend(x, places, ad_cast(ad_div(weights, ad_sum(weights, 1)), ad_dtype_of(x)), axis);
}

ad_tensor ad_resize(ad_tensor images, int64_t height, int64_t width, ad_interpolation how)
{
    const ad_shape x = ad_shape_of(images);
    const int64_t sides[] = {x.dims[1], x.dims[2], height, width};
    bool ok = x.rank == 4 && (unsigned)how <= AD_BILINEAR_SMOOTH;
    for (int i = 0; i < 4; i++)
        ok &= sides[i] >= 1 && sides[i] <= INT32_MAX;
    if (!ok)
        return ad_fail(
            images.tape,
            "resize(%s) to %lld x %lld: it needs images, no empty side, and an ad_interpolation",
            ad_describe(ad_dtype_of(images), x).text, (long long)height, (long long)width);
    return resize_side(resize_side(images, 2, width, how), 1, height, how);
}

/* ---- Squares of pixels ---- */

/* Images as [batch, rows of squares, side, columns of squares, side, channels]. */
static ad_tensor in_squares(ad_tensor images, int64_t side, const char *user)
{
    ad_shape x = ad_shape_of(images);
    if (x.rank != 4 || side < 1 || x.dims[1] % side != 0 || x.dims[2] % side != 0)
        return ad_fail(images.tape, "%s(%s): needs images whose sides are multiples of %lld", user,
                       ad_describe(ad_dtype_of(images), x).text, (long long)side);
    return ad_reshape(
        images, AD_SHAPE(x.dims[0], x.dims[1] / side, side, x.dims[2] / side, side, x.dims[3]));
}

ad_tensor ad_upsample(ad_tensor images, int64_t factor)
{
    ad_tensor pixels = in_squares(images, 1, "upsample");
    ad_shape s = ad_shape_of(pixels);
    ad_tensor squares =
        ad_broadcast(pixels, AD_SHAPE(s.dims[0], s.dims[1], factor, s.dims[3], factor, s.dims[5]));
    s = ad_shape_of(squares);
    return ad_reshape(squares,
                      AD_SHAPE(s.dims[0], s.dims[1] * s.dims[2], s.dims[3] * s.dims[4], s.dims[5]));
}

ad_tensor ad_downsample(ad_tensor images, int64_t factor)
{
    ad_tensor means = ad_mean(ad_mean(in_squares(images, factor, "downsample"), 2), 4);
    ad_shape s = ad_shape_of(means);
    return ad_reshape(means, AD_SHAPE(s.dims[0], s.dims[1], s.dims[3], s.dims[5]));
}

ad_tensor ad_patchify(ad_tensor images, int64_t patch)
{
    ad_tensor squares = ad_transpose(in_squares(images, patch, "patchify"), 2, 3);
    ad_shape s = ad_shape_of(squares);
    return ad_reshape(
        squares, AD_SHAPE(s.dims[0], s.dims[1] * s.dims[2], s.dims[3] * s.dims[4] * s.dims[5]));
}

ad_tensor ad_unpatchify(ad_tensor patches, int64_t patch, int64_t height, int64_t width)
{
    if (patch < 1 || patch > INT32_MAX)
        return ad_fail(patches.tape, "unpatchify: a patch cannot be %lld pixels wide",
                       (long long)patch);
    int64_t batch = ad_dim(patches, 0), channels = ad_dim(patches, -1) / (patch * patch);
    ad_tensor squares =
        ad_reshape(patches, AD_SHAPE(batch, height / patch, width / patch, patch, patch, channels));
    return ad_reshape(ad_transpose(squares, 2, 3), AD_SHAPE(batch, height, width, channels));
}
