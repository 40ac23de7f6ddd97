/* Attention as a layer, and the transformer block. */
#include <dualtape/nn.h>

static nn_linear declare_part(nn_parameters *parameters, nn_name name, const char *part, int64_t in,
                              int64_t out, double gain, bool no_bias)
{
    name = nn_named("%s.%s", name.text, part);
    return no_bias ? nn_linear_declare_without_bias(parameters, name, in, out, gain)
                   : nn_linear_declare(parameters, name, in, out, gain);
}

/* ---- Attention ---- */

nn_attention nn_attention_declare_with(nn_parameters *parameters, nn_name name,
                                       nn_attention_options o, double out_gain)
{
    o.key_heads = o.key_heads ? o.key_heads : o.heads;
    o.context_width = o.context_width ? o.context_width : o.width;
    if (o.heads < 1 || o.width % o.heads != 0)
        nn_refuse(parameters, "a width of %lld does not split into %lld heads", (long long)o.width,
                  (long long)o.heads);
    else if (o.key_heads < 1 || o.heads % o.key_heads != 0)
        nn_refuse(parameters, "%lld heads cannot share %lld heads of keys", (long long)o.heads,
                  (long long)o.key_heads);
    nn_attention layer = {.options = o, .name = name};
    if (parameters->failed)
        return layer;
    const int64_t key_width = o.width / o.heads * o.key_heads;
    layer.query = declare_part(parameters, name, "query", o.width, o.width, 1, o.no_bias);
    layer.key = declare_part(parameters, name, "key", o.context_width, key_width, 1, o.no_bias);
    layer.value = declare_part(parameters, name, "value", o.context_width, key_width, 1, o.no_bias);
    layer.out = declare_part(parameters, name, "out", o.width, o.width, out_gain, o.no_bias);
    return layer;
}

nn_attention nn_attention_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads, double out_gain)
{
    return nn_attention_declare_with(
        parameters, name, (nn_attention_options){.width = width, .heads = heads}, out_gain);
}

ad_tensor nn_attention_apply_with(const nn_attention *layer, nn_weights weights, ad_tensor tokens,
                                  ad_tensor context, ad_tensor mask)
{
    const nn_attention_options *o = &layer->options;
    context = ad_is_none(context) ? tokens : context;
    ad_tensor q = nn_linear_apply(&layer->query, weights, tokens, AD_IDENTITY);
    ad_tensor k = nn_linear_apply(&layer->key, weights, context, AD_IDENTITY);
    ad_tensor v = nn_linear_apply(&layer->value, weights, context, AD_IDENTITY);
    ad_label_begin(weights.tape, layer->name.text);
    if (o->rotary_base > 0) {
        q = ad_rotary(q, o->heads, AD_NONE, o->rotary_base);
        k = ad_rotary(k, o->key_heads, AD_NONE, o->rotary_base);
    }
    const ad_attention_options how = {
        .heads = o->heads, .key_heads = o->key_heads, .causal = o->causal, .mask = mask};
    ad_tensor mixed = ad_attention_with(q, k, v, how);
    ad_label_end(weights.tape);
    return nn_linear_apply(&layer->out, weights, mixed, AD_IDENTITY);
}

ad_tensor nn_attention_apply(const nn_attention *layer, nn_weights weights, ad_tensor tokens)
{
    return nn_attention_apply_with(layer, weights, tokens, AD_NONE, AD_NONE);
}

/* ---- The block ---- */

static nn_norm declare_norm(nn_parameters *parameters, nn_name name, const char *part,
                            const nn_transformer_options *o)
{
    name = nn_named("%s.%s", name.text, part);
    nn_norm norm = o->rms ? nn_rms_norm_declare(parameters, name, o->width)
                          : nn_layer_norm_declare(parameters, name, o->width);
    if (o->epsilon > 0)
        norm.epsilon = o->epsilon;
    return norm;
}

nn_transformer_block nn_transformer_block_declare(nn_parameters *parameters, nn_name name,
                                                  nn_transformer_options o)
{
    const double branch_gain = 0.3; /* so that a deep stack starts near the identity */
    o.hidden = o.hidden ? o.hidden : 4 * o.width;
    if (o.activation == AD_IDENTITY)
        o.activation = o.gated ? AD_SILU : AD_GELU;
    nn_transformer_block block = {.options = o};
    const nn_attention_options plain = {
        .width = o.width, .heads = o.heads, .key_heads = o.key_heads, .no_bias = o.no_bias};

    nn_attention_options self = plain;
    self.causal = o.causal;
    self.rotary_base = o.rotary_base;
    block.attention_norm = declare_norm(parameters, name, "attention_norm", &o);
    block.attention = nn_attention_declare_with(parameters, nn_named("%s.attention", name.text),
                                                self, branch_gain);
    if (o.context_width > 0) {
        nn_attention_options across = plain;
        across.context_width = o.context_width;
        block.context_norm = declare_norm(parameters, name, "context_norm", &o);
        block.context_attention = nn_attention_declare_with(
            parameters, nn_named("%s.context_attention", name.text), across, branch_gain);
    }
    block.mlp_norm = declare_norm(parameters, name, "mlp_norm", &o);
    block.expand = declare_part(parameters, name, "expand", o.width, o.hidden, 1, o.no_bias);
    if (o.gated)
        block.gate = declare_part(parameters, name, "gate", o.width, o.hidden, 1, o.no_bias);
    block.contract =
        declare_part(parameters, name, "contract", o.hidden, o.width, branch_gain, o.no_bias);
    return block;
}

enum { TOKENS, MASK, CONTEXT, CONTEXT_MASK, INPUTS };

static ad_tensor run_block(const ad_tensor *in, const void *context)
{
    const nn_bound_layer *bound = context;
    const nn_transformer_block *block = bound->layer;
    const nn_weights w = bound->weights;
    ad_tensor x = in[TOKENS], h = nn_norm_apply(&block->attention_norm, w, x);
    x = ad_add(x, nn_attention_apply_with(&block->attention, w, h, AD_NONE, in[MASK]));
    if (!ad_is_none(in[CONTEXT])) {
        h = nn_norm_apply(&block->context_norm, w, x);
        x = ad_add(x, nn_attention_apply_with(&block->context_attention, w, h, in[CONTEXT],
                                              in[CONTEXT_MASK]));
    }
    h = nn_norm_apply(&block->mlp_norm, w, x);
    ad_tensor hidden = nn_linear_apply(
        &block->expand, w, h, block->options.gated ? AD_IDENTITY : block->options.activation);
    if (block->options.gated)
        hidden = ad_mul(hidden, nn_linear_apply(&block->gate, w, h, block->options.activation));
    return ad_add(x, nn_linear_apply(&block->contract, w, hidden, AD_IDENTITY));
}

ad_tensor nn_transformer_block_apply_with(const nn_transformer_block *block, nn_weights weights,
                                          ad_tensor tokens, ad_tensor mask, ad_tensor context,
                                          ad_tensor context_mask)
{
    if (ad_is_none(context) == (block->options.context_width > 0))
        return ad_fail(weights.tape, "a transformer block takes a context if and only if it was "
                                     "declared with a context_width");
    return nn_run_layer("transformer block", 0, run_block, (nn_bound_layer){block, weights},
                        (ad_tensor[]){tokens, mask, context, context_mask}, INPUTS);
}

ad_tensor nn_transformer_block_apply(const nn_transformer_block *block, nn_weights weights,
                                     ad_tensor tokens)
{
    return nn_transformer_block_apply_with(block, weights, tokens, AD_NONE, AD_NONE, AD_NONE);
}
