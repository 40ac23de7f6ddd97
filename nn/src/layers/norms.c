#include <dualtape/nn.h>

nn_group_norm nn_group_norm_declare(nn_parameters *parameters, nn_name name, int64_t channels)
{
    nn_group_norm layer;
    layer.gain = nn_declare(parameters, nn_named("%s.gain", name.text), AD_SHAPE(channels),
                            (nn_start){.mean = 1});
    layer.bias =
        nn_declare(parameters, nn_named("%s.bias", name.text), AD_SHAPE(channels), (nn_start){0});
    return layer;
}

ad_tensor nn_group_norm_apply(const nn_group_norm *layer, nn_weights weights, ad_tensor images)
{
    int64_t channels = layer->gain.shape.dims[0], groups = 32;
    while (groups > 1 && (channels % groups != 0 || channels / groups < 8))
        groups--;
    return ad_mul_add(ad_group_norm(images, groups, 1e-6), nn_get(weights, layer->gain),
                      nn_get(weights, layer->bias));
}
