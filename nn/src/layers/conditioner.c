/* What an image network is conditioned on. */
#include <dualtape/nn.h>

#include <math.h>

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

ad_tensor nn_conditioner_of_times(const nn_conditioner *layer, nn_weights weights, ad_tensor times)
{
    ad_tensor sum = AD_NONE;
    for (int i = 0; i < layer->times; i++) {
        ad_tensor waves = nn_sinusoids(ad_slice(times, -1, i, 1), NN_TIME_SINUSOIDS);
        ad_tensor hidden = nn_linear_apply(&layer->time_in[i], weights, waves, AD_SILU);
        ad_tensor embedded = nn_linear_apply(&layer->time_out[i], weights, hidden, AD_IDENTITY);
        sum = i == 0 ? embedded : ad_add(sum, embedded);
    }
    return sum;
}

ad_tensor nn_conditioner_of_rest(const nn_conditioner *layer, nn_weights weights, ad_tensor labels,
                                 ad_tensor values)
{
    ad_tensor label =
        layer->classes > 0 ? nn_embedding_apply(&layer->label, weights, labels) : AD_NONE;
    if (layer->values == 0)
        return label;
    ad_tensor value = nn_linear_apply(&layer->value, weights, values, AD_IDENTITY);
    return layer->classes > 0 ? ad_add(label, value) : value;
}

ad_tensor nn_conditioner_apply(const nn_conditioner *layer, nn_weights weights, ad_tensor times,
                               ad_tensor labels, ad_tensor values)
{
    ad_tensor sum = nn_conditioner_of_times(layer, weights, times);
    ad_tensor rest = nn_conditioner_of_rest(layer, weights, labels, values);
    return ad_is_none(rest) ? sum : ad_add(sum, rest);
}
