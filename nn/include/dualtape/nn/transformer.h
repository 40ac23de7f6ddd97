/* Attention as a layer, and the transformer block. Tokens are [batch, tokens, width].
 *
 * A mask is AD_NONE, or broadcasts to [batch, heads, queries, keys] and is not 0 where a query may
 * see a key. So one that hides padding is [batch, 1, 1, keys]. */
#ifndef DUALTAPE_NN_TRANSFORMER_H
#define DUALTAPE_NN_TRANSFORMER_H

#include <dualtape/nn/layers.h>

AD_BEGIN_API

typedef struct {
    int64_t width, heads;
    int64_t key_heads;     /* as in ad_attention_options; 0 means `heads` */
    int64_t context_width; /* of the sequence that gives the keys and values; 0 means `width` */
    bool causal, no_bias;
    double rotary_base; /* if above 0, queries and keys get rotary positions */
} nn_attention_options;

/* Attention with its four projections, which are named NAME.query, .key, .value and .out. */
typedef struct {
    nn_linear query, key, value, out;
    nn_attention_options options;
    nn_name name;
} nn_attention;

nn_attention nn_attention_declare_with(nn_parameters *parameters, nn_name name,
                                       nn_attention_options options, double out_gain);
nn_attention nn_attention_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads, double out_gain);
/* The tokens attend to `context` [batch, keys, context width], or if that is AD_NONE to themselves.
 * The result has their shape. */
ad_tensor nn_attention_apply_with(const nn_attention *layer, nn_weights weights, ad_tensor tokens,
                                  ad_tensor context, ad_tensor mask);
ad_tensor nn_attention_apply(const nn_attention *layer, nn_weights weights, ad_tensor tokens);

/* With only the width and the heads it is GPT-2's block, but for `causal`. */
typedef struct {
    int64_t width, heads;
    int64_t key_heads;     /* 0 means `heads` */
    int64_t hidden;        /* the MLP's width; 0 means 4 width */
    int64_t context_width; /* if above 0, the block also attends to a second sequence */
    bool causal, no_bias;
    bool rms;                 /* RMS norms in place of layer norms */
    bool gated;               /* the MLP multiplies two projections, as in SwiGLU */
    ad_activation activation; /* of the MLP; 0 means AD_GELU, or if gated AD_SILU */
    double rotary_base;       /* if above 0, self-attention has rotary positions */
    double epsilon;           /* of the norms; 0 means 1e-5 */
} nn_transformer_options;

/* Each branch normalises the tokens and adds its result to them: self-attention, attention to the
 * context if there is one, and an MLP. The layers are named as the fields are, as in NAME.expand.
 */
typedef struct {
    nn_norm attention_norm, context_norm, mlp_norm;
    nn_attention attention, context_attention;
    nn_linear expand, gate, contract;
    nn_transformer_options options;
} nn_transformer_block;

nn_transformer_block nn_transformer_block_declare(nn_parameters *parameters, nn_name name,
                                                  nn_transformer_options options);
/* Both run in a scope. `context` is given if and only if the block has a context width. */
ad_tensor nn_transformer_block_apply_with(const nn_transformer_block *block, nn_weights weights,
                                          ad_tensor tokens, ad_tensor mask, ad_tensor context,
                                          ad_tensor context_mask);
ad_tensor nn_transformer_block_apply(const nn_transformer_block *block, nn_weights weights,
                                     ad_tensor tokens);

AD_END_API

#endif
