#include "linear.h"

nn_convolution nn_convolution_declare(nn_parameters *parameters, nn_name name, int64_t size,
                                      int64_t stride, int64_t in, int64_t out, double gain)
{
    nn_linear map = nn_declare_map(parameters, name, AD_SHAPE(size, size, in, out), gain);
    return (nn_convolution){map.weight, map.bias, stride};
}

ad_tensor nn_convolution_apply(const nn_convolution *layer, nn_weights weights, ad_tensor images)
{
    /* An even filter needs one more zero after each side than before it, if it ever reaches there.
     */
    int64_t size = layer->weight.shape.dims[0];
    for (int axis = 1; axis <= 2 && size % 2 == 0 && layer->stride > 0; axis++)
        if ((ad_dim(images, axis) - 1) % layer->stride == 0)
            images = ad_pad(images, axis, 0, 1);
    ad_tensor y =
        ad_convolve(images, nn_get(weights, layer->weight), layer->stride, (size - 1) / 2);
    return ad_add(y, nn_get(weights, layer->bias));
}
