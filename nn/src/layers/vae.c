/* Each half is a list of blocks between two convolutions. Layers have the names that diffusers
 * gives them, so that only attention needs renaming. */
#include "io/json.h"

enum { MOST_LEVELS = 6, MOST_REPEATS = 4, MOST_CHANNELS = 2048 };

typedef struct {
    int64_t levels, widths[MOST_LEVELS], repeats, groups;
    nn_vae_size size;
} config;

typedef struct {
    nn_group_norm norm;
    nn_convolution convolution;
} activated_convolution;

typedef struct {
    enum role { RESIDUAL, ATTENTION, HALVE, DOUBLE } role;
    activated_convolution first,
        second; /* attention has only the first norm, and resampling the first convolution */
    bool projects;
    nn_linear shortcut;
    nn_attention attention;
} block;

struct nn_vae {
    nn_vae_half half;
    config config;
    nn_parameters parameters;
    ad_block weights;
    nn_linear at_latents;
    nn_convolution stem;
    activated_convolution head;
    int count;
    block blocks[3 + MOST_LEVELS * (MOST_REPEATS + 2)];
};

/* ---- config.json ---- */

static double number_in(const json_t *root, const char *key, double otherwise)
{
    const json_t *value = json_object_get(root, key);
    return value && !json_is_null(value) ? json_number_value(value) : otherwise;
}

static bool is_within(double number, double least, double most)
{
    return number >= least && number <= most && number == floor(number);
}

static const char *fault_of(const json_t *root, config *c)
{
    const json_t *widths = json_object_get(root, "block_out_channels");
    const double repeats = number_in(root, "layers_per_block", 1),
                 groups = number_in(root, "norm_num_groups", 32),
                 channels = number_in(root, "latent_channels", 4);
    if (!same(json_string_value(json_object_get(root, "_class_name")), "AutoencoderKL"))
        return "it describes no AutoencoderKL";
    if (!same(json_string_value(json_object_get(root, "act_fn")), "silu") ||
        number_in(root, "shift_factor", 0) != 0)
        return "only a VAE with SiLU and without a shift_factor is read";
    c->levels = (int64_t)json_array_size(widths);
    c->size.scale = number_in(root, "scaling_factor", NN_VAE_USUAL_SCALE);
    if (c->levels < 1 || c->levels > MOST_LEVELS || !is_within(repeats, 1, MOST_REPEATS) ||
        !is_within(groups, 1, MOST_CHANNELS) || !is_within(channels, 1, 64) ||
        !(c->size.scale > 1e-6 && c->size.scale < 1e6))
        return "block_out_channels, layers_per_block, norm_num_groups, latent_channels or "
               "scaling_factor is out of range";
    c->repeats = (int64_t)repeats;
    c->groups = (int64_t)groups;
    c->size.channels = (int64_t)channels;
    c->size.shrink = (int64_t)1 << (c->levels - 1);
    for (int i = 0; i < c->levels; i++) {
        c->widths[i] = json_integer_value(json_array_get(widths, (size_t)i));
        if (c->widths[i] < 1 || c->widths[i] > MOST_CHANNELS || c->widths[i] % c->groups != 0)
            return "its block_out_channels are out of range, or no multiples of its "
                   "norm_num_groups";
    }
    return NULL;
}

static bool read_config(config *c, const char *folder, ad_error *error)
{
    const nn_path path = nn_file_in(folder, "config.json");
    json_t *root = nn_read_json(path.text, error);
    if (!root)
        return false;
    const char *fault = fault_of(root, c);
    json_decref(root);
    return !fault || ad_error_set(error, "%s: %s", path.text, fault);
}

/* ---- Declaring ---- */

static nn_group_norm declare_norm(nn_vae *vae, nn_name name, int64_t channels)
{
    nn_group_norm norm = nn_group_norm_declare(&vae->parameters, name, channels);
    norm.groups = vae->config.groups;
    return norm;
}

static activated_convolution declare_activated(nn_vae *vae, nn_name norm, nn_name convolution,
                                               int64_t in, int64_t out)
{
    activated_convolution layer = {.norm = declare_norm(vae, norm, in)};
    layer.convolution = nn_convolution_declare(&vae->parameters, convolution, 3, 1, in, out, 1);
    return layer;
}

static block *add_block(nn_vae *vae, enum role role)
{
    vae->blocks[vae->count].role = role;
    return &vae->blocks[vae->count++];
}

static void add_residual(nn_vae *vae, nn_name owner, int number, int64_t in, int64_t out)
{
    const nn_name name = nn_named("%s.resnets.%d", owner.text, number);
    block *b = add_block(vae, RESIDUAL);
    b->first = declare_activated(vae, nn_named("%s.norm1", name.text),
                                 nn_named("%s.conv1", name.text), in, out);
    b->second = declare_activated(vae, nn_named("%s.norm2", name.text),
                                  nn_named("%s.conv2", name.text), out, out);
    b->projects = in != out;
    if (b->projects)
        b->shortcut = nn_linear_declare(&vae->parameters, nn_named("%s.conv_shortcut", name.text),
                                        in, out, 1);
}

static void add_middle(nn_vae *vae, const char *half, int64_t width)
{
    const nn_name name = nn_named("%s.mid_block", half);
    add_residual(vae, name, 0, width, width);
    block *b = add_block(vae, ATTENTION);
    b->first.norm = declare_norm(vae, nn_named("%s.attentions.0.group_norm", name.text), width);
    b->attention =
        nn_attention_declare(&vae->parameters, nn_named("%s.attentions.0", name.text), width, 1, 1);
    add_residual(vae, name, 1, width, width);
}

static void declare_encoder(nn_vae *vae)
{
    const config *c = &vae->config;
    const nn_convolution_options halving = {.size = AD_SHAPE(3, 3),
                                            .window = {.stride = {2, 2}, .extra = {1, 1}}};
    int64_t width = c->widths[0];
    vae->stem =
        nn_convolution_declare(&vae->parameters, nn_named("encoder.conv_in"), 3, 1, 3, width, 1);
    for (int level = 0; level < c->levels; level++) {
        const nn_name name = nn_named("encoder.down_blocks.%d", level);
        for (int i = 0; i < c->repeats; i++, width = c->widths[level])
            add_residual(vae, name, i, width, c->widths[level]);
        if (level < c->levels - 1)
            add_block(vae, HALVE)->first.convolution = nn_convolution_declare_with(
                &vae->parameters, nn_named("%s.downsamplers.0.conv", name.text), width, width, 1,
                halving);
    }
    add_middle(vae, "encoder", width);
    const int64_t out = 2 * c->size.channels;
    vae->head = declare_activated(vae, nn_named("encoder.conv_norm_out"),
                                  nn_named("encoder.conv_out"), width, out);
    vae->at_latents = nn_linear_declare(&vae->parameters, nn_named("quant_conv"), out, out, 1);
}

static void declare_decoder(nn_vae *vae)
{
    const config *c = &vae->config;
    const int64_t in = c->size.channels;
    int64_t width = c->widths[c->levels - 1];
    vae->at_latents = nn_linear_declare(&vae->parameters, nn_named("post_quant_conv"), in, in, 1);
    vae->stem =
        nn_convolution_declare(&vae->parameters, nn_named("decoder.conv_in"), 3, 1, in, width, 1);
    add_middle(vae, "decoder", width);
    for (int level = 0; level < c->levels; level++) {
        const nn_name name = nn_named("decoder.up_blocks.%d", level);
        const int64_t out = c->widths[c->levels - 1 - level];
        for (int i = 0; i <= c->repeats; i++, width = out)
            add_residual(vae, name, i, width, out);
        if (level < c->levels - 1)
            add_block(vae, DOUBLE)->first.convolution = nn_convolution_declare(
                &vae->parameters, nn_named("%s.upsamplers.0.conv", name.text), 3, 1, width, width,
                1);
    }
    vae->head = declare_activated(vae, nn_named("decoder.conv_norm_out"),
                                  nn_named("decoder.conv_out"), width, 3);
}

/* ---- Loading ---- */

#define OF_ATTENTION(our_name, their_name)               \
    {                                                    \
        .ours = "*.mid_block.attentions.0." our_name,    \
        .theirs = "*.mid_block.attentions.0." their_name \
    }

static bool load(nn_vae *vae, const char *path, const ad_device *device, ad_error *error)
{
    static const nn_rename older[] = {OF_ATTENTION("out", "proj_attn")};
    static const nn_rename newer[] = {OF_ATTENTION("query", "to_q"), OF_ATTENTION("key", "to_k"),
                                      OF_ATTENTION("value", "to_v"),
                                      OF_ATTENTION("out", "to_out.0")};
    nn_archive *archive = nn_archive_open(path, error);
    if (!archive)
        return false;
    const bool is_older = nn_archive_find(archive, "decoder.mid_block.attentions.0.query.weight");
    const nn_import import = {.renames = is_older ? older : newer,
                              .rename_count = is_older ? LENGTH(older) : LENGTH(newer),
                              .unused = vae->half == NN_VAE_ENCODER ? "decoder.*|post_quant_conv.*"
                                                                    : "encoder.*|quant_conv.*"};
    const bool ok = ad_block_create(&vae->weights, device, AD_F32, vae->parameters.size, error) &&
                    nn_archive_import(archive, &vae->parameters, vae->weights, &import, error);
    nn_archive_close(archive);
    return ok;
}

/* Such a file has no checksum, but damage nearly always leaves some huge number. */
static bool check_weights(const nn_vae *vae, const char *path, ad_error *error)
{
    ad_tape *tape = ad_tape_create(vae->weights.device, error);
    const double squares = tape ? ad_block_dot(tape, vae->weights, vae->weights) : NAN;
    const bool ok = tape && ad_tape_ok(tape, error);
    ad_tape_destroy(tape);
    return ok && (squares < 1e10 ||
                  ad_error_set(error, "%s is damaged: some weights are huge or not finite", path));
}

nn_vae *nn_vae_open(const char *folder, nn_vae_half half, const ad_device *device, ad_error *error)
{
    nn_vae *vae = nn_allocate(1, sizeof *vae, error);
    const nn_path path = nn_file_in(folder, NN_VAE_WEIGHTS_FILE);
    if (vae && read_config(&vae->config, folder, error)) {
        vae->half = half;
        (half == NN_VAE_ENCODER ? declare_encoder : declare_decoder)(vae);
        if (vae->parameters.failed)
            ad_error_set(error, "%s", vae->parameters.error.message);
        else if (load(vae, path.text, device, error) && check_weights(vae, path.text, error))
            return vae;
    }
    nn_vae_close(vae);
    return NULL;
}

void nn_vae_close(nn_vae *vae)
{
    if (!vae)
        return;
    nn_parameters_destroy(&vae->parameters);
    ad_block_destroy(&vae->weights);
    free(vae);
}

nn_vae_size nn_vae_size_of(const nn_vae *vae)
{
    return vae->config.size;
}

/* ---- Applying. One image at full size takes tens of megabytes, so each is freed as soon as it is
 * spent, unless a gradient may need it. ---- */

static ad_tensor keep_only(ad_tensor x, ad_mark mark)
{
    if (!ad_is_differentiable(x))
        ad_tape_release(mark, &x, 1);
    return x;
}

static ad_tensor apply_activated(const activated_convolution *layer, nn_weights weights,
                                 ad_tensor x)
{
    const ad_mark mark = ad_tape_mark(weights.tape);
    x = keep_only(ad_activate(nn_group_norm_apply(&layer->norm, weights, x), AD_SILU), mark);
    return keep_only(nn_convolution_apply(&layer->convolution, weights, x), mark);
}

static ad_tensor apply_block(const block *b, nn_weights weights, ad_tensor x)
{
    if (b->role == HALVE || b->role == DOUBLE)
        return nn_convolution_apply(&b->first.convolution, weights,
                                    b->role == DOUBLE ? ad_upsample(x, 2) : x);
    if (b->role == ATTENTION) {
        ad_tensor tokens = ad_reshape(nn_group_norm_apply(&b->first.norm, weights, x),
                                      AD_SHAPE(ad_dim(x, 0), -1, ad_dim(x, -1)));
        return ad_add(
            x, ad_reshape(nn_attention_apply(&b->attention, weights, tokens), ad_shape_of(x)));
    }
    ad_tensor branch = apply_activated(&b->second, weights, apply_activated(&b->first, weights, x));
    return ad_add(branch, b->projects ? nn_linear_apply(&b->shortcut, weights, x, AD_IDENTITY) : x);
}

static ad_tensor apply_blocks(const nn_vae *vae, nn_weights weights, ad_tensor x)
{
    const ad_mark mark = ad_tape_mark(weights.tape);
    x = nn_convolution_apply(&vae->stem, weights, x);
    for (int i = 0; i < vae->count; i++)
        x = keep_only(apply_block(&vae->blocks[i], weights, x), mark);
    return keep_only(apply_activated(&vae->head, weights, x), mark);
}

ad_tensor nn_vae_encode(const nn_vae *encoder, ad_tensor pictures)
{
    const nn_weights weights = {
        .tape = ad_tape_of(pictures), .block = encoder->weights, .frozen = true};
    const nn_vae_size size = encoder->config.size;
    if (encoder->half != NN_VAE_ENCODER || ad_shape_of(pictures).rank != 4 ||
        ad_dim(pictures, 1) % size.shrink != 0 || ad_dim(pictures, 2) % size.shrink != 0)
        return ad_fail(weights.tape,
                       "encoding needs an encoder, and pictures whose sides are multiples of %lld",
                       (long long)size.shrink);
    ad_tensor both = nn_linear_apply(&encoder->at_latents, weights,
                                     apply_blocks(encoder, weights, pictures), AD_IDENTITY);
    ad_tensor log_variances = ad_clamp(ad_slice(both, 3, size.channels, size.channels), -30, 20);
    return ad_concat(
        (ad_tensor[]){ad_slice(both, 3, 0, size.channels), ad_exp(ad_scale(log_variances, 0.5))}, 2,
        3);
}

ad_tensor nn_vae_decode(const nn_vae *decoder, ad_tensor latents)
{
    const nn_weights weights = {
        .tape = ad_tape_of(latents), .block = decoder->weights, .frozen = true};
    if (decoder->half != NN_VAE_DECODER)
        return ad_fail(weights.tape, "decoding needs a decoder");
    return apply_blocks(decoder, weights,
                        nn_linear_apply(&decoder->at_latents, weights, latents, AD_IDENTITY));
}
