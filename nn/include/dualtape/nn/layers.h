/* Small layers. Each prefixes its parameters' names with `name`. */
#ifndef DUALTAPE_NN_LAYERS_H
#define DUALTAPE_NN_LAYERS_H

#include <dualtape/nn/parameters.h>

AD_BEGIN_API

/* The most hidden layers or blocks in a network. */
enum { NN_MAX_DEPTH = 64 };

/* weight [in, out] and bias [out]. Weights start with deviation gain / sqrt(in), biases at 0. */
typedef struct {
    nn_parameter weight, bias;
} nn_linear;

nn_linear nn_linear_declare(nn_parameters *parameters, nn_name name, int64_t in, int64_t out,
                            double gain);
/* [..., in] -> [..., out] */
ad_tensor nn_linear_apply(const nn_linear *layer, nn_weights weights, ad_tensor x,
                          ad_activation activation);

/* weight [size, size, in, out] and bias [out]. Each side is padded with (size - 1) / 2 zeros before
 * it and size / 2 after it. */
typedef struct {
    nn_parameter weight, bias;
    int64_t stride;
} nn_convolution;

nn_convolution nn_convolution_declare(nn_parameters *parameters, nn_name name, int64_t size,
                                      int64_t stride, int64_t in, int64_t out, double gain);
/* [batch, height, width, in] -> [batch, height / stride, width / stride, out], rounded up. */
ad_tensor nn_convolution_apply(const nn_convolution *layer, nn_weights weights, ad_tensor images);

typedef struct {
    nn_parameter table;
} nn_embedding;

nn_embedding nn_embedding_declare(nn_parameters *parameters, nn_name name, int64_t count,
                                  int64_t width, double deviation);
/* int32 [...] -> [..., width] */
ad_tensor nn_embedding_apply(const nn_embedding *layer, nn_weights weights, ad_tensor indices);

/* `depth` hidden layers with SiLU, then a linear one. */
typedef struct {
    int depth;
    nn_linear layers[NN_MAX_DEPTH + 1];
} nn_mlp;

void nn_mlp_declare(nn_mlp *mlp, nn_parameters *parameters, nn_name name, int64_t in, int64_t width,
                    int64_t depth, int64_t out);
ad_tensor nn_mlp_apply(const nn_mlp *mlp, nn_weights weights, ad_tensor x);

/* Group norm with a gain and bias, in up to 32 groups of at least 8 channels. */
typedef struct {
    nn_parameter gain, bias;
} nn_group_norm;

nn_group_norm nn_group_norm_declare(nn_parameters *parameters, nn_name name, int64_t channels);
ad_tensor nn_group_norm_apply(const nn_group_norm *layer, nn_weights weights, ad_tensor images);

/* Self-attention with its four projections: [batch, tokens, width] -> the same. */
typedef struct {
    nn_linear query, key, value, out;
    int64_t heads;
} nn_attention;

nn_attention nn_attention_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads, double out_gain);
ad_tensor nn_attention_apply(const nn_attention *layer, nn_weights weights, ad_tensor tokens);

/* [..., 1] -> [..., count]: cosines, then sines, at frequencies from 1 down to 1 / 10,000. */
ad_tensor nn_sinusoids(ad_tensor x, int64_t count);

enum { NN_MAX_TIMES = 3, NN_TIME_SINUSOIDS = 256 };

/* What a DiT or U-Net is conditioned on: the sum of an embedding of each time, of a class, and of
 * real values. */
typedef struct {
    int64_t times, classes, values;
    nn_linear time_in[NN_MAX_TIMES], time_out[NN_MAX_TIMES], value;
    nn_embedding label;
} nn_conditioner;

/* `classes` and `values` may be 0. */
nn_conditioner nn_conditioner_declare(nn_parameters *parameters, nn_name name, int64_t times,
                                      int64_t classes, int64_t values, int64_t width);
/* times [batch, times], int32 labels [batch] and values [batch, values] -> [batch, width] */
ad_tensor nn_conditioner_apply(const nn_conditioner *layer, nn_weights weights, ad_tensor times,
                               ad_tensor labels, ad_tensor values);
/* Its two terms, for a sampler that keeps the second over many times. That is AD_NONE if there are
 * neither classes nor values. */
ad_tensor nn_conditioner_of_times(const nn_conditioner *layer, nn_weights weights, ad_tensor times);
ad_tensor nn_conditioner_of_rest(const nn_conditioner *layer, nn_weights weights, ad_tensor labels,
                                 ad_tensor values);

AD_END_API

#endif
