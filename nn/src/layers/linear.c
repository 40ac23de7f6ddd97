/* Linear layers, embeddings and MLPs. */
#include "small.h"

nn_linear nn_linear_declare_without_bias(nn_parameters *parameters, nn_name name, int64_t in,
                                         int64_t out, double gain)
{
    const nn_start start = {.deviation = gain * sqrt(1 / (double)in), .is_map = true};
    return (nn_linear){.weight = nn_declare(parameters, nn_named("%s.weight", name.text),
                                            AD_SHAPE(in, out), start),
                       .bias = NN_NO_PARAMETER,
                       .name = name};
}

nn_linear nn_linear_declare(nn_parameters *parameters, nn_name name, int64_t in, int64_t out,
                            double gain)
{
    nn_linear layer = nn_linear_declare_without_bias(parameters, name, in, out, gain);
    layer.bias =
        nn_declare(parameters, nn_named("%s.bias", name.text), AD_SHAPE(out), (nn_start){0});
    return layer;
}

ad_tensor nn_linear_apply(const nn_linear *layer, nn_weights weights, ad_tensor x,
                          ad_activation activation)
{
    ad_label_begin(weights.tape, layer->name.text);
    x = ad_linear(x, nn_get(weights, layer->weight), nn_get(weights, layer->bias), activation);
    ad_label_end(weights.tape);
    return x;
}

nn_embedding nn_embedding_declare(nn_parameters *parameters, nn_name name, int64_t count,
                                  int64_t width, double deviation)
{
    return (nn_embedding){.table = nn_declare(parameters, nn_named("%s.table", name.text),
                                              AD_SHAPE(count, width),
                                              (nn_start){.deviation = deviation}),
                          .name = name};
}

ad_tensor nn_embedding_apply(const nn_embedding *layer, nn_weights weights, ad_tensor indices)
{
    ad_label_begin(weights.tape, layer->name.text);
    ad_tensor rows = ad_gather(nn_get(weights, layer->table), indices);
    ad_label_end(weights.tape);
    return rows;
}

void nn_mlp_declare(nn_mlp *mlp, nn_parameters *parameters, nn_name name, int64_t in, int64_t width,
                    int64_t depth, int64_t out)
{
    if (depth < 0 || depth > NN_MAX_DEPTH)
        nn_refuse(parameters, "an MLP has 0 to %d hidden layers, not %lld", NN_MAX_DEPTH,
                  (long long)depth);
    mlp->depth = parameters->failed ? 0 : (int)depth;
    for (int i = 0; i <= mlp->depth; i++) {
        bool last = i == mlp->depth;
        mlp->layers[i] =
            nn_linear_declare(parameters, nn_named("%s.%d", name.text, i), i == 0 ? in : width,
                              last ? out : width, last ? 0.1 : sqrt(2));
    }
}

static ad_tensor run_mlp(const ad_tensor *inputs, const void *context)
{
    const nn_bound_layer *bound = context;
    const nn_mlp *mlp = bound->layer;
    ad_tensor x = inputs[0];
    for (int i = 0; i <= mlp->depth; i++)
        x = nn_linear_apply(&mlp->layers[i], bound->weights, x,
                            i < mlp->depth ? AD_SILU : AD_IDENTITY);
    return x;
}

ad_tensor nn_mlp_apply(const nn_mlp *mlp, nn_weights weights, ad_tensor x)
{
    return nn_run_layer("MLP", 0, run_mlp, (nn_bound_layer){mlp, weights}, &x, 1);
}
