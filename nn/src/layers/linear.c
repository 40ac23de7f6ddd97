/* Linear layers, embeddings and MLPs. */
#include "linear.h"

#include <math.h>

nn_linear nn_declare_map(nn_parameters *parameters, nn_name name, ad_shape shape, double gain)
{
    int64_t out = shape.dims[shape.rank - 1];
    nn_start start = {0, gain * sqrt((double)out / (double)ad_shape_count(shape)), true};
    nn_linear layer;
    layer.weight = nn_declare(parameters, nn_named("%s.weight", name.text), shape, start);
    layer.bias =
        nn_declare(parameters, nn_named("%s.bias", name.text), AD_SHAPE(out), (nn_start){0});
    return layer;
}

nn_linear nn_linear_declare(nn_parameters *parameters, nn_name name, int64_t in, int64_t out,
                            double gain)
{
    return nn_declare_map(parameters, name, AD_SHAPE(in, out), gain);
}

ad_tensor nn_linear_apply(const nn_linear *layer, nn_weights weights, ad_tensor x,
                          ad_activation activation)
{
    return ad_linear(x, nn_get(weights, layer->weight), nn_get(weights, layer->bias), activation);
}

nn_embedding nn_embedding_declare(nn_parameters *parameters, nn_name name, int64_t count,
                                  int64_t width, double deviation)
{
    return (nn_embedding){nn_declare(parameters, nn_named("%s.table", name.text),
                                     AD_SHAPE(count, width), (nn_start){.deviation = deviation})};
}

ad_tensor nn_embedding_apply(const nn_embedding *layer, nn_weights weights, ad_tensor indices)
{
    return ad_gather(nn_get(weights, layer->table), indices);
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
