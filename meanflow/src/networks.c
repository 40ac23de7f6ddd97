/* The built-in networks: nn's layers, fitted to a domain. */
#include "parts.h"

#include <stdlib.h>

static int64_t label_count(const meanflow_domain *domain)
{
    return domain->classes > 0 ? domain->classes + 1 : 0;
}

/* ---- MLP ---- */

enum { LABEL_WIDTH = 16 };

typedef struct {
    nn_embedding label;
    nn_mlp mlp;
} mlp_layers;

static void mlp_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                        const meanflow_domain *domain)
{
    mlp_layers *layers = memory;
    int64_t in = domain->space.feature_size + meanflow_time_count(settings) + domain->given;
    if (domain->classes > 0) {
        layers->label = nn_embedding_declare(parameters, nn_named("label"), label_count(domain),
                                             LABEL_WIDTH, 0.5);
        in += LABEL_WIDTH;
    }
    nn_mlp_declare(&layers->mlp, parameters, nn_named("mlp"), in, settings->width, settings->depth,
                   domain->space.tangent_size);
}

static ad_tensor mlp_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const mlp_layers *layers = memory;
    ad_tensor label = AD_NONE;
    if (!ad_is_none(inputs->condition.labels))
        label = nn_embedding_apply(&layers->label, weights, inputs->condition.labels);
    const ad_tensor parts[] = {inputs->features, inputs->times, inputs->condition.given, label};
    return nn_mlp_apply(&layers->mlp, weights, ad_concat(parts, 4, -1));
}

const meanflow_network meanflow_mlp = {"mlp", sizeof(mlp_layers), mlp_declare, mlp_apply};

/* ---- An MLP beside a linear path, for wide tables ----
 *
 * Most of a wide table's field is linear in the point, with gains that change over time: on normal
 * data, all of it. An MLP alone would spend its whole width on passing the noise through. Here the
 * point also goes to the output directly, and through one linear map of limited rank. */

enum { GAIN_WIDTH = 32, RANK_IN_WIDTHS = 4 };

typedef struct {
    mlp_layers mlp;
    nn_linear time, mixed_gains, direct_gains, down, up;
    bool direct; /* a point's features pair up with its tangent's coordinates */
} wide_layers;

static void wide_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                         const meanflow_domain *domain)
{
    wide_layers *layers = memory;
    int64_t in = domain->space.feature_size, out = domain->space.tangent_size;
    int64_t rank = out < RANK_IN_WIDTHS * settings->width ? out : RANK_IN_WIDTHS * settings->width;
    mlp_declare(&layers->mlp, parameters, settings, domain);
    layers->time = nn_linear_declare(parameters, nn_named("time"), meanflow_time_count(settings),
                                     GAIN_WIDTH, 4);
    layers->mixed_gains =
        nn_linear_declare(parameters, nn_named("mixed_gains"), GAIN_WIDTH, rank, 1);
    layers->down = nn_linear_declare(parameters, nn_named("down"), in, rank, 0.1);
    layers->up = nn_linear_declare(parameters, nn_named("up"), rank, out, 0);
    layers->direct = in == out;
    if (layers->direct)
        layers->direct_gains =
            nn_linear_declare(parameters, nn_named("direct_gains"), GAIN_WIDTH, out, 0);
}

static ad_tensor wide_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const wide_layers *layers = memory;
    ad_tensor time = nn_linear_apply(&layers->time, weights, inputs->times, AD_SILU);
    ad_tensor mixed = ad_mul(nn_linear_apply(&layers->down, weights, inputs->features, AD_IDENTITY),
                             nn_linear_apply(&layers->mixed_gains, weights, time, AD_IDENTITY));
    ad_tensor u = ad_add(mlp_apply(&layers->mlp, weights, inputs),
                         nn_linear_apply(&layers->up, weights, mixed, AD_IDENTITY));
    if (!layers->direct)
        return u;
    return ad_mul_add(inputs->features,
                      nn_linear_apply(&layers->direct_gains, weights, time, AD_IDENTITY), u);
}

const meanflow_network meanflow_wide_mlp = {
    .name = "wide-mlp", .size = sizeof(wide_layers), .declare = wide_declare, .apply = wide_apply};

/* ---- Networks on images ---- */

typedef struct {
    ad_shape image;
    nn_conditioner conditioner;
    union {
        nn_dit dit;
        nn_unet unet;
    };
} image_layers;

static void declare_conditioner(image_layers *layers, nn_parameters *parameters,
                                const meanflow_settings *settings, const meanflow_domain *domain,
                                int64_t width, int64_t side_multiple)
{
    layers->image = domain->image;
    if (domain->image.rank != 3)
        nn_refuse(parameters, "the model %s needs images; tables take mlp", settings->model);
    else if (domain->image.dims[0] % side_multiple != 0 ||
             domain->image.dims[1] % side_multiple != 0)
        nn_refuse(parameters,
                  "this %s needs sides that are multiples of %lld, and the images are %lld x %lld; "
                  "change the patch or the levels",
                  settings->model, (long long)side_multiple, (long long)domain->image.dims[0],
                  (long long)domain->image.dims[1]);
    layers->conditioner =
        nn_conditioner_declare(parameters, nn_named("condition"), meanflow_time_count(settings),
                               label_count(domain), domain->given, width);
}

static ad_tensor images_of(const image_layers *layers, const meanflow_inputs *inputs)
{
    return ad_reshape(inputs->features, AD_SHAPE(-1, layers->image.dims[0], layers->image.dims[1],
                                                 layers->image.dims[2]));
}

static ad_tensor condition_of(const image_layers *layers, nn_weights weights,
                              const meanflow_inputs *inputs)
{
    return nn_conditioner_apply(&layers->conditioner, weights, inputs->times,
                                inputs->condition.labels, inputs->condition.given);
}

static int64_t heads_of(const meanflow_settings *settings)
{
    int64_t heads = settings->width / 32;
    while (heads > 1 && settings->width % heads != 0)
        heads--;
    return settings->heads > 0 ? settings->heads : heads > 1 ? heads : 1;
}

static void dit_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                        const meanflow_domain *domain)
{
    image_layers *layers = memory;
    declare_conditioner(layers, parameters, settings, domain, settings->width, settings->patch);
    nn_dit_declare(&layers->dit, parameters, nn_named("dit"),
                   (nn_dit_size){domain->image.dims[2], settings->patch, settings->width,
                                 settings->depth, heads_of(settings)});
}

static ad_tensor dit_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const image_layers *layers = memory;
    ad_tensor condition = condition_of(layers, weights, inputs);
    return ad_reshape(nn_dit_apply(&layers->dit, weights, images_of(layers, inputs), condition),
                      ad_shape_of(inputs->features));
}

const meanflow_network meanflow_dit = {"dit", sizeof(image_layers), dit_declare, dit_apply};

static void unet_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                         const meanflow_domain *domain)
{
    image_layers *layers = memory;
    nn_unet_size size = {domain->image.dims[2], settings->width, settings->depth};
    const char *rest = settings->levels;
    char *end;
    do {
        int64_t multiplier = size.multipliers[size.levels++] = strtoll(rest, &end, 10);
        rest = end + 1;
        if (multiplier < 1 || multiplier > 64 ||
            (*end != '\0' && (*end != ',' || size.levels == NN_UNET_MAX_LEVELS))) {
            nn_refuse(parameters, "levels are up to %d numbers from 1 to 64, as in 1,2,2, not '%s'",
                      NN_UNET_MAX_LEVELS, settings->levels);
            return;
        }
    } while (*end == ',');
    declare_conditioner(layers, parameters, settings, domain, 4 * settings->width,
                        (int64_t)1 << (size.levels - 1));
    nn_unet_declare(&layers->unet, parameters, nn_named("unet"), size);
}

static ad_tensor unet_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const image_layers *layers = memory;
    ad_tensor condition = condition_of(layers, weights, inputs);
    ad_tensor images = nn_unet_apply(&layers->unet, weights, images_of(layers, inputs), condition,
                                     inputs->dropout, inputs->dropout_key);
    return ad_reshape(images, ad_shape_of(inputs->features));
}

const meanflow_network meanflow_unet = {"unet", sizeof(image_layers), unet_declare, unet_apply};
