/* Ops on images, which are [batch, height, width, channels], and on signals, which are
 * [batch, length, channels]. */
#ifndef DUALTAPE_AD_IMAGES_H
#define DUALTAPE_AD_IMAGES_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* ---- Windows that slide over images or signals ---- */

/* Each pair is for the height and the width. A signal reads only the first. */
typedef struct {
    int64_t stride[2];   /* 0 means 1, or for pooling the window's size */
    int64_t dilation[2]; /* the distance between a window's taps; 0 means 1 */
    int64_t padding[2];  /* at both ends */
    /* More padding at the far end, or less, down to none. A causal window of 3 has padding 2 and
     * extra -2. */
    int64_t extra[2];
} ad_window;

/* Cross-correlation with filters [height, width, in / groups, out], or [size, in / groups, out] for
 * signals. Each group of input channels reaches only its own group of outputs. Padding is zeros. A
 * side becomes (side + 2 padding + extra - dilation (size - 1) - 1) / stride + 1. */
ad_tensor ad_convolve_with(ad_tensor x, ad_tensor filters, ad_window window, int64_t groups);
/* With one group, and the same stride and padding along each side. */
ad_tensor ad_convolve(ad_tensor x, ad_tensor filters, int64_t stride, int64_t padding);
/* The transpose of the convolution with these filters, which are [height, width, out / groups, in].
 * A side becomes (side - 1) stride + dilation (size - 1) + 1 - 2 padding + extra, where extra is
 * less than stride + padding. */
ad_tensor ad_convolve_transposed(ad_tensor x, ad_tensor filters, ad_window window, int64_t groups);

/* `size` is the window's, as in AD_SHAPE(2, 2), or AD_SHAPE(2) for signals. Padding never wins a
 * maximum, and of ties the first takes the derivative. In an average, padding counts as zeros. */
ad_tensor ad_max_pool(ad_tensor x, ad_shape size, ad_window window);
ad_tensor ad_average_pool(ad_tensor x, ad_shape size, ad_window window);

/* ---- Other sizes of images ---- */

typedef enum {
    AD_NEAREST,          /* the pixel under each new pixel's centre */
    AD_BILINEAR,         /* between the centres of pixels, as in PyTorch */
    AD_BILINEAR_CORNERS, /* with the centres of the corner pixels kept in place */
    AD_BILINEAR_SMOOTH   /* averaging more pixels when it shrinks, as in JAX and Pillow */
} ad_interpolation;

ad_tensor ad_resize(ad_tensor images, int64_t height, int64_t width, ad_interpolation how);
/* Repeats each pixel over a square. */
ad_tensor ad_upsample(ad_tensor images, int64_t factor);
/* Averages squares of pixels. The factor divides both sides. */
ad_tensor ad_downsample(ad_tensor images, int64_t factor);
/* Cuts images into squares, as [batch, squares, patch * patch * channels], and joins them again. */
ad_tensor ad_patchify(ad_tensor images, int64_t patch);
ad_tensor ad_unpatchify(ad_tensor patches, int64_t patch, int64_t height, int64_t width);

AD_END_API

#endif
