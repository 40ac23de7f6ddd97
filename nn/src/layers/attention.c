#include <dualtape/nn.h>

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
