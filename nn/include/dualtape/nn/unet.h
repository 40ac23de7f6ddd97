/* A U-Net in the manner of DDPM++ (Song et al., 2021): residual blocks at each resolution, with
 * attention at the second resolution and at the bottom. */
#ifndef DUALTAPE_NN_UNET_H
#define DUALTAPE_NN_UNET_H

#include <dualtape/nn/transformer.h>

AD_BEGIN_API

enum { NN_UNET_MAX_LEVELS = 5, NN_UNET_MAX_BLOCKS = 8 };

/* Level i has width * multipliers[i] channels, at 1 / 2^i of the resolution. The width is a
 * multiple of 8. */
typedef struct {
    int64_t channels, width, blocks, levels, multipliers[NN_UNET_MAX_LEVELS];
    int64_t extra_channels; /* that the result has beyond those of the input */
    /* As in the code of Karras et al. (2022): each residual sum is scaled by sqrt(1/2), resampling
     * has the filter [1, 3, 3, 1] and a projected shortcut, groups have 4 channels or more, and
     * maps start by Xavier's rule. */
    bool edm;
} nn_unet_size;

typedef struct {
    enum nn_unet_role {
        NN_UNET_KEEP,
        NN_UNET_HALVE,
        NN_UNET_PASS,
        NN_UNET_DOUBLE,
        NN_UNET_JOIN
    } role;
    bool projects, attends, edm;
    nn_group_norm first_norm, second_norm, attention_norm;
    nn_convolution first, second;
    nn_linear condition, shortcut;
    nn_attention attention;
} nn_unet_block;

typedef struct {
    int count;
    nn_convolution stem, head;
    nn_unet_block blocks[NN_UNET_MAX_LEVELS * (2 * NN_UNET_MAX_BLOCKS + 3)];
    nn_group_norm head_norm;
} nn_unet;

void nn_unet_declare(nn_unet *unet, nn_parameters *parameters, nn_name name, nn_unet_size size);
/* images [batch, height, width, channels] and condition [batch, 4 * size.width] -> images. Each
 * level after the first halves the sides, which must stay whole. */
ad_tensor nn_unet_apply(const nn_unet *unet, nn_weights weights, ad_tensor images,
                        ad_tensor condition, double dropout, ad_key dropout_key);

AD_END_API

#endif
