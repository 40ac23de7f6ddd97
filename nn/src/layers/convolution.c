#include "small.h"

nn_convolution nn_convolution_declare_with(nn_parameters *parameters, nn_name name, int64_t in,
                                           int64_t out, double gain, nn_convolution_options options)
{
    options.groups = options.groups ? options.groups : 1;
    const int64_t groups = options.groups;
    ad_shape shape = options.size;
    if ((shape.rank != 1 && shape.rank != 2) || groups < 1 || in % groups != 0 ||
        out % groups != 0) {
        nn_refuse(parameters,
                  "%s: a convolution needs a size of one or two sides, and groups that divide its "
                  "channels",
                  name.text);
        return (nn_convolution){0};
    }
    const double terms = (double)ad_shape_count(shape) * (double)in / (double)groups;
    shape.dims[shape.rank++] = (options.transposed ? out : in) / groups;
    shape.dims[shape.rank++] = options.transposed ? in : out;
    nn_convolution layer = {.bias = NN_NO_PARAMETER, .options = options, .name = name};
    layer.weight = nn_declare(parameters, nn_named("%s.weight", name.text), shape,
                              (nn_start){.deviation = gain * sqrt(1 / terms), .is_map = true});
    if (!options.no_bias)
        layer.bias =
            nn_declare(parameters, nn_named("%s.bias", name.text), AD_SHAPE(out), (nn_start){0});
    return layer;
}

nn_convolution nn_convolution_declare(nn_parameters *parameters, nn_name name, int64_t size,
                                      int64_t stride, int64_t in, int64_t out, double gain)
{
    if (stride < 1)
        nn_refuse(parameters, "%s: the stride cannot be %lld", name.text, (long long)stride);
    const int64_t padding = (size - 1) / 2, extra = size % 2 == 0;
    const nn_convolution_options options = {.size = AD_SHAPE(size, size),
                                            .window = {.stride = {stride, stride},
                                                       .padding = {padding, padding},
                                                       .extra = {extra, extra}}};
    return nn_convolution_declare_with(parameters, name, in, out, gain, options);
}

ad_tensor nn_convolution_apply(const nn_convolution *layer, nn_weights weights, ad_tensor x)
{
    const nn_convolution_options *o = &layer->options;
    ad_label_begin(weights.tape, layer->name.text);
    ad_tensor filters = nn_get(weights, layer->weight);
    ad_tensor y = o->transposed ? ad_convolve_transposed(x, filters, o->window, o->groups)
                                : ad_convolve_with(x, filters, o->window, o->groups);
    if (!o->no_bias)
        y = ad_add(y, nn_get(weights, layer->bias));
    ad_label_end(weights.tape);
    return y;
}
