/* How stored images relate to a network's values. <dualtape/nn/io.h> reads and writes images. */
#ifndef DUALTAPE_NN_IMAGES_H
#define DUALTAPE_NN_IMAGES_H

#include <dualtape/ad.h>

enum { NN_MAX_IMAGE_VALUES = 1 << 22 };

/* A stored value is offset + scale * the network's. Bytes and booleans go to [-1, 1], and other
 * values to mean 0 and deviation 1. */
typedef struct {
    ad_shape shape; /* [height, width, channels] */
    bool bytes;     /* the stored values are whole numbers from 0 to twice the scale: 255, or 1 */
    bool channels_first; /* as stored; a network always has them last */
    double offset, scale;
    bool has_deviations; /* a VAE's latents: as many channels again are stored, of deviations */
} nn_image_format;

#endif
