#include <dualtape/nn.h>

enum { MLP_RATIO = 4 };

nn_patch_embedding nn_patch_embedding_declare(nn_parameters *parameters, nn_name name,
                                              int64_t patch, int64_t channels, int64_t width)
{
    if (width % 4 != 0)
        nn_refuse(parameters, "2-D positions need a width that is a multiple of 4, not %lld",
                  (long long)width);
    return (nn_patch_embedding){
        nn_linear_declare(parameters, name, patch * patch * channels, width, 1), patch};
}

/* The sinusoids of 0, 1, ..., count - 1. */
static ad_tensor positions(ad_tensor like, int64_t count, int64_t width)
{
    ad_tensor numbers = ad_arange(ad_tape_of(like), ad_dtype_of(like), 0, (double)count, 1);
    return nn_sinusoids(ad_unsqueeze(numbers, 1), width);
}

ad_tensor nn_patch_embedding_apply(const nn_patch_embedding *layer, nn_weights weights,
                                   ad_tensor images)
{
    ad_tensor tokens = nn_linear_apply(&layer->projection, weights,
                                       ad_patchify(images, layer->patch), AD_IDENTITY);
    if (ad_tape_error(weights.tape))
        return tokens;
    int64_t rows = ad_dim(images, 1) / layer->patch, columns = ad_dim(images, 2) / layer->patch,
            half = ad_dim(tokens, -1) / 2;
    ad_shape grid = AD_SHAPE(rows, columns, half);
    ad_tensor down =
        ad_broadcast(ad_reshape(positions(images, rows, half), AD_SHAPE(rows, 1, half)), grid);
    ad_tensor across = ad_broadcast(positions(images, columns, half), grid);
    return ad_add(tokens, ad_reshape(ad_concat((ad_tensor[]){down, across}, 2, -1),
                                     AD_SHAPE(rows * columns, 2 * half)));
}

nn_dit_block nn_dit_block_declare(nn_parameters *parameters, nn_name name, int64_t width,
                                  int64_t heads)
{
    nn_dit_block block;
    block.modulation =
        nn_linear_declare(parameters, nn_named("%s.modulation", name.text), width, 6 * width, 0);
    block.attention =
        nn_attention_declare(parameters, nn_named("%s.attention", name.text), width, heads, 1);
    block.expand = nn_linear_declare(parameters, nn_named("%s.expand", name.text), width,
                                     MLP_RATIO * width, 1);
    block.contract = nn_linear_declare(parameters, nn_named("%s.contract", name.text),
                                       MLP_RATIO * width, width, 1);
    return block;
}

/* A modulation is a row of chunks, each as wide as the tokens: shift, scale, gate, and so on. */
static ad_tensor chunk(ad_tensor modulation, ad_tensor tokens, int64_t index)
{
    return ad_slice(modulation, -1, index * ad_dim(tokens, -1), ad_dim(tokens, -1));
}

static ad_tensor modulated_norm(ad_tensor tokens, ad_tensor modulation, int64_t first)
{
    return ad_layer_norm(tokens, ad_shift(chunk(modulation, tokens, first + 1), 1),
                         chunk(modulation, tokens, first), 1e-6);
}

static ad_tensor run_block(const ad_tensor *inputs, const void *context)
{
    const nn_bound_layer *bound = context;
    const nn_dit_block *block = bound->layer;
    const nn_weights weights = bound->weights;
    ad_tensor tokens = inputs[0], condition = inputs[1];
    ad_tensor modulation = nn_linear_apply(&block->modulation, weights, condition, AD_IDENTITY);
    ad_tensor attended =
        nn_attention_apply(&block->attention, weights, modulated_norm(tokens, modulation, 0));
    tokens = ad_mul_add(attended, chunk(modulation, tokens, 2), tokens);

    ad_tensor hidden =
        nn_linear_apply(&block->expand, weights, modulated_norm(tokens, modulation, 3), AD_GELU);
    return ad_mul_add(nn_linear_apply(&block->contract, weights, hidden, AD_IDENTITY),
                      chunk(modulation, tokens, 5), tokens);
}

static ad_tensor apply_block(const nn_dit_block *block, int number, nn_weights weights,
                             ad_tensor tokens, ad_tensor condition)
{
    return nn_run_layer("DiT block", number, run_block, (nn_bound_layer){block, weights},
                        (ad_tensor[]){tokens, condition}, 2);
}

ad_tensor nn_dit_block_apply(const nn_dit_block *block, nn_weights weights, ad_tensor tokens,
                             ad_tensor condition)
{
    return apply_block(block, 0, weights, tokens, condition);
}

void nn_dit_declare(nn_dit *dit, nn_parameters *parameters, nn_name name, nn_dit_size size)
{
    if (size.depth < 0 || size.depth > NN_MAX_DEPTH) {
        nn_refuse(parameters, "a DiT has 0 to %d blocks, not %lld", NN_MAX_DEPTH,
                  (long long)size.depth);
        size.depth = 0;
    }
    dit->size = size;
    dit->embedding = nn_patch_embedding_declare(parameters, nn_named("%s.patches", name.text),
                                                size.patch, size.channels, size.width);
    for (int i = 0; i < size.depth; i++)
        dit->blocks[i] = nn_dit_block_declare(parameters, nn_named("%s.%d", name.text, i),
                                              size.width, size.heads);
    dit->final_modulation = nn_linear_declare(
        parameters, nn_named("%s.final_modulation", name.text), size.width, 2 * size.width, 0);
    dit->final =
        nn_linear_declare(parameters, nn_named("%s.final", name.text), size.width,
                          size.patch * size.patch * (size.channels + size.extra_channels), 0);
}

ad_tensor nn_dit_apply(const nn_dit *dit, nn_weights weights, ad_tensor images, ad_tensor condition)
{
    ad_tensor tokens = nn_patch_embedding_apply(&dit->embedding, weights, images);
    condition = ad_reshape(ad_activate(condition, AD_SILU),
                           AD_SHAPE(ad_dim(images, 0), 1, dit->size.width));
    ad_mark mark = ad_tape_mark(weights.tape);
    for (int i = 0; i < dit->size.depth; i++) {
        tokens = apply_block(&dit->blocks[i], i + 1, weights, tokens, condition);
        if (!ad_is_differentiable(tokens)) /* then the earlier blocks' results are not needed */
            ad_tape_release(mark, &tokens, 1);
    }
    ad_tensor modulation = nn_linear_apply(&dit->final_modulation, weights, condition, AD_IDENTITY);
    ad_tensor patches =
        nn_linear_apply(&dit->final, weights, modulated_norm(tokens, modulation, 0), AD_IDENTITY);
    return ad_unpatchify(patches, dit->size.patch, ad_dim(images, 1), ad_dim(images, 2));
}
