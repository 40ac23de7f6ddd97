#include <dualtape/nn.h>

#include <math.h>

static nn_linear declare_map(nn_parameters *parameters, nn_name name, ad_shape shape, double gain)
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
    return declare_map(parameters, name, AD_SHAPE(in, out), gain);
}

ad_tensor nn_linear_apply(const nn_linear *layer, nn_weights weights, ad_tensor x,
                          ad_activation activation)
{
    return ad_linear(x, nn_get(weights, layer->weight), nn_get(weights, layer->bias), activation);
}

nn_convolution nn_convolution_declare(nn_parameters *parameters, nn_name name, int64_t size,
                                      int64_t stride, int64_t in, int64_t out, double gain)
{
    nn_linear map = declare_map(parameters, name, AD_SHAPE(size, size, in, out), gain);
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

ad_tensor nn_mlp_apply(const nn_mlp *mlp, nn_weights weights, ad_tensor x)
{
    for (int i = 0; i <= mlp->depth; i++)
        x = nn_linear_apply(&mlp->layers[i], weights, x, i < mlp->depth ? AD_SILU : AD_IDENTITY);
    return x;
}

nn_attention nn_attention_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads, double out_gain)
{
    if (heads < 1 || width % heads != 0)
        nn_refuse(parameters, "a width of %lld does not split into %lld heads", (long long)width,
                  (long long)heads);
    nn_attention layer = {.heads = heads};
    layer.query = nn_linear_declare(parameters, nn_named("%s.query", name.text), width, width, 1);
    layer.key = nn_linear_declare(parameters, nn_named("%s.key", name.text), width, width, 1);
    layer.value = nn_linear_declare(parameters, nn_named("%s.value", name.text), width, width, 1);
    layer.out =
        nn_linear_declare(parameters, nn_named("%s.out", name.text), width, width, out_gain);
    return layer;
}

ad_tensor nn_attention_apply(const nn_attention *layer, nn_weights weights, ad_tensor tokens)
{
    ad_tensor q = nn_linear_apply(&layer->query, weights, tokens, AD_IDENTITY);
    ad_tensor k = nn_linear_apply(&layer->key, weights, tokens, AD_IDENTITY);
    ad_tensor v = nn_linear_apply(&layer->value, weights, tokens, AD_IDENTITY);
    return nn_linear_apply(&layer->out, weights, ad_attention(q, k, v, layer->heads), AD_IDENTITY);
}

ad_tensor nn_sinusoids(ad_tensor x, int64_t count)
{
    ad_tape *tape = ad_tape_of(x);
    if (count < 2 || count > INT32_MAX || count % 2 != 0)
        return ad_fail(tape, "sinusoids come in pairs, so there cannot be %lld", (long long)count);
    int64_t pairs = count / 2;
    double *frequencies = ad_tape_buffer(tape, (size_t)pairs * sizeof(double));
    const double ratio = pow(10000, -1 / (double)pairs);
    for (int64_t i = 0; frequencies && i < pairs; i++)
        frequencies[i] = i == 0 ? 1 : frequencies[i - 1] * ratio;
    ad_tensor angles =
        ad_mul(x, ad_from_doubles(tape, ad_dtype_of(x), AD_SHAPE(pairs), frequencies));
    return ad_concat((ad_tensor[]){ad_cos(angles), ad_sin(angles)}, 2, -1);
}

nn_conditioner nn_conditioner_declare(nn_parameters *parameters, nn_name name, int64_t times,
                                      int64_t classes, int64_t values, int64_t width)
{
    nn_conditioner layer = {.times = times, .classes = classes, .values = values};
    if (times < 1 || times > NN_MAX_TIMES) {
        nn_refuse(parameters, "a conditioner takes 1 to %d times", NN_MAX_TIMES);
        return (nn_conditioner){0};
    }
    for (int i = 0; i < times; i++) {
        layer.time_in[i] = nn_linear_declare(parameters, nn_named("%s.time%d.in", name.text, i),
                                             NN_TIME_SINUSOIDS, width, 1);
        layer.time_out[i] =
            nn_linear_declare(parameters, nn_named("%s.time%d.out", name.text, i), width, width, 1);
    }
    if (classes > 0)
        layer.label =
            nn_embedding_declare(parameters, nn_named("%s.label", name.text), classes, width, 0.5);
    if (values > 0)
        layer.value =
            nn_linear_declare(parameters, nn_named("%s.value", name.text), values, width, 1);
    return layer;
}

ad_tensor nn_conditioner_apply(const nn_conditioner *layer, nn_weights weights, ad_tensor times,
                               ad_tensor labels, ad_tensor values)
{
    ad_tensor sum = AD_NONE;
    for (int i = 0; i < layer->times; i++) {
        ad_tensor waves = nn_sinusoids(ad_slice(times, -1, i, 1), NN_TIME_SINUSOIDS);
        ad_tensor hidden = nn_linear_apply(&layer->time_in[i], weights, waves, AD_SILU);
        ad_tensor embedded = nn_linear_apply(&layer->time_out[i], weights, hidden, AD_IDENTITY);
        sum = i == 0 ? embedded : ad_add(sum, embedded);
    }
    if (layer->classes > 0)
        sum = ad_add(sum, nn_embedding_apply(&layer->label, weights, labels));
    if (layer->values > 0)
        sum = ad_add(sum, nn_linear_apply(&layer->value, weights, values, AD_IDENTITY));
    return sum;
}
