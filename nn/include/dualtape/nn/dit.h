/* The diffusion transformer of Peebles and Xie (2023), and its parts. */
#ifndef DUALTAPE_NN_DIT_H
#define DUALTAPE_NN_DIT_H

#include <dualtape/nn/transformer.h>

AD_BEGIN_API

/* A linear map of each patch, plus fixed 2-D sine-cosine positions. The width is a multiple of 4.
 */
typedef struct {
    nn_linear projection;
    int64_t patch;
} nn_patch_embedding;

nn_patch_embedding nn_patch_embedding_declare(nn_parameters *parameters, nn_name name,
                                              int64_t patch, int64_t channels, int64_t width);
/* [batch, height, width, channels] -> [batch, patches, width] */
ad_tensor nn_patch_embedding_apply(const nn_patch_embedding *layer, nn_weights weights,
                                   ad_tensor images);

/* An adaLN-Zero block: attention and an MLP, whose norms and gates the condition sets. It starts as
 * the identity. */
typedef struct {
    nn_linear modulation, expand, contract;
    nn_attention attention;
} nn_dit_block;

nn_dit_block nn_dit_block_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads);
/* tokens [batch, tokens, width] and an activated condition [batch, 1, width] -> tokens */
ad_tensor nn_dit_block_apply(const nn_dit_block *block, nn_weights weights, ad_tensor tokens,
                             ad_tensor condition);

typedef struct {
    int64_t channels, patch, width, depth, heads;
    int64_t extra_channels; /* that the result has beyond those of the input */
} nn_dit_size;

typedef struct {
    nn_dit_size size;
    nn_patch_embedding embedding;
    nn_dit_block blocks[NN_MAX_DEPTH];
    nn_linear final_modulation, final;
} nn_dit;

void nn_dit_declare(nn_dit *dit, nn_parameters *parameters, nn_name name, nn_dit_size size);
/* images [batch, height, width, channels] and condition [batch, width] -> images */
ad_tensor nn_dit_apply(const nn_dit *dit, nn_weights weights, ad_tensor images,
                       ad_tensor condition);

AD_END_API

#endif
