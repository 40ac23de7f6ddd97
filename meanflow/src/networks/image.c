/* The networks for images: a DiT and a U-Net. */
#include "parts.h"

#include <stdlib.h>

typedef struct {
    int64_t patch, heads;
    char levels[NN_WORD_SIZE];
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
    ad_tensor times = nn_conditioner_of_times(&layers->conditioner, weights, inputs->times);
    return ad_is_none(inputs->encoded) ? times : ad_add(times, inputs->encoded);
}

static ad_tensor encode(const void *memory, nn_weights weights, meanflow_condition condition)
{
    const image_layers *layers = memory;
    return nn_conditioner_of_rest(&layers->conditioner, weights, condition.labels, condition.given);
}

/* A network gives its heads as further channels, and a model takes them one after another. */
static ad_tensor rows_of(const image_layers *layers, ad_tensor images)
{
    const int64_t rows = ad_dim(images, 0), channels = layers->image.dims[2],
                  heads = ad_dim(images, 3) / channels;
    if (heads > 1)
        images = ad_transpose(ad_reshape(images, AD_SHAPE(rows, -1, heads, channels)), 1, 2);
    return ad_reshape(images, AD_SHAPE(rows, -1));
}

static const nn_setting dit_settings[] = {
    {.name = "heads",
     .type = NN_INTEGER,
     .offset = offsetof(image_layers, heads),
     .initial = "0",
     .high = 1024,
     .help = "of the attention; 0 means about one for each 32 of the width"},
    {.name = "patch",
     .type = NN_INTEGER,
     .offset = offsetof(image_layers, patch),
     .initial = "4",
     .low = 1,
     .high = 1024,
     .help = "the side of a patch"},
    {NULL}};

static int64_t usual_heads(int64_t width)
{
    int64_t heads = width / 32;
    while (heads > 1 && width % heads != 0)
        heads--;
    return heads > 1 ? heads : 1;
}

static void dit_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                        const meanflow_domain *domain)
{
    image_layers *layers = memory;
    declare_conditioner(layers, parameters, settings, domain, settings->width, layers->patch);
    nn_dit_declare(
        &layers->dit, parameters, nn_named("dit"),
        (nn_dit_size){.channels = domain->image.dims[2],
                      .patch = layers->patch,
                      .width = settings->width,
                      .depth = settings->depth,
                      .heads = layers->heads > 0 ? layers->heads : usual_heads(settings->width),
                      .extra_channels = domain->extra_heads * domain->image.dims[2]});
}

static ad_tensor dit_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const image_layers *layers = memory;
    ad_tensor condition = condition_of(layers, weights, inputs);
    return rows_of(layers,
                   nn_dit_apply(&layers->dit, weights, images_of(layers, inputs), condition));
}

const meanflow_network meanflow_dit = {.name = "dit",
                                       .size = sizeof(image_layers),
                                       .declare = dit_declare,
                                       .apply = dit_apply,
                                       .settings = dit_settings,
                                       .encode = encode};

static const nn_setting unet_settings[] = {{.name = "levels",
                                            .type = NN_WORD,
                                            .offset = offsetof(image_layers, levels),
                                            .initial = "1,2,2",
                                            .help = "the channels at each level, in widths"},
                                           {NULL}};

static void unet_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                         const meanflow_domain *domain)
{
    image_layers *layers = memory;
    nn_unet_size size = {domain->image.dims[2], settings->width, settings->depth,
                         .extra_channels = domain->extra_heads * domain->image.dims[2]};
    const char *rest = layers->levels;
    char *end;
    do {
        int64_t multiplier = size.multipliers[size.levels++] = strtoll(rest, &end, 10);
        rest = end + 1;
        if (multiplier < 1 || multiplier > 64 ||
            (*end != '\0' && (*end != ',' || size.levels == NN_UNET_MAX_LEVELS))) {
            nn_refuse(parameters, "levels are up to %d numbers from 1 to 64, as in 1,2,2, not '%s'",
                      NN_UNET_MAX_LEVELS, layers->levels);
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
    return rows_of(layers, images);
}

const meanflow_network meanflow_unet = {.name = "unet",
                                        .size = sizeof(image_layers),
                                        .declare = unet_declare,
                                        .apply = unet_apply,
                                        .settings = unet_settings,
                                        .encode = encode};
