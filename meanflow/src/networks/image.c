/* The networks for images: a DiT and a U-Net. */
#include "parts.h"
#include "small.h"

/* Where the papers' code has one MLP for all conditions. */
typedef struct {
    int64_t waves; /* for each time */
    nn_linear given, hidden, out;
    nn_embedding label;
} joint_conditioner;

typedef struct {
    int64_t patch, heads;
    int64_t design;   /* 1 for the paper's */
    int64_t predicts; /* 1 for the image */
    char levels[NN_WORD_SIZE];
    ad_shape image;
    nn_conditioner conditioner;
    joint_conditioner joint;
    union {
        nn_dit dit;
        nn_unet unet;
    };
} image_layers;

static void take_images(image_layers *layers, nn_parameters *parameters,
                        const meanflow_settings *settings, const meanflow_domain *domain,
                        int64_t side_multiple)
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
}

static void declare_conditioner(image_layers *layers, nn_parameters *parameters,
                                const meanflow_settings *settings, const meanflow_domain *domain,
                                int64_t width)
{
    layers->conditioner =
        nn_conditioner_declare(parameters, nn_named("condition"), meanflow_time_count(settings),
                               label_count(domain), domain->given, width);
}

static void declare_joint(joint_conditioner *c, nn_parameters *parameters,
                          const meanflow_settings *settings, const meanflow_domain *domain)
{
    c->waves = 2 * settings->width;
    const int64_t in = meanflow_time_count(settings) * c->waves, width = 4 * settings->width;
    if (domain->classes > 0)
        c->label = nn_embedding_declare(parameters, nn_named("condition.label"),
                                        label_count(domain), in, 0.5);
    if (domain->given > 0)
        c->given = nn_linear_declare_without_bias(parameters, nn_named("condition.given"),
                                                  domain->given, in, 1);
    c->hidden = nn_linear_declare(parameters, nn_named("condition.hidden"), in, width, 1);
    c->out = nn_linear_declare(parameters, nn_named("condition.out"), width, width, 1);
    nn_set_map_start(parameters, "condition.*", NN_XAVIER, NN_UNIFORM);
}

/* The times' waves lie side by side, at frequencies from 1 to just 1 / 10,000. */
static ad_tensor apply_joint(const joint_conditioner *c, nn_weights weights,
                             const meanflow_inputs *inputs)
{
    ad_tensor frequencies =
        ad_exp(ad_linspace(weights.tape, ad_dtype_of(inputs->times), 0, -log(10000), c->waves / 2));
    ad_tensor angles = ad_mul(ad_unsqueeze(inputs->times, 2), frequencies);
    ad_tensor x = ad_reshape(ad_concat((ad_tensor[]){ad_sin(angles), ad_cos(angles)}, 2, 2),
                             AD_SHAPE(ad_dim(angles, 0), -1));
    if (!ad_is_none(inputs->condition.labels))
        x = ad_add(x, nn_embedding_apply(&c->label, weights, inputs->condition.labels));
    if (!ad_is_none(inputs->condition.given))
        x = ad_add(x, nn_linear_apply(&c->given, weights, inputs->condition.given, AD_IDENTITY));
    return nn_linear_apply(&c->out, weights, nn_linear_apply(&c->hidden, weights, x, AD_SILU),
                           AD_IDENTITY);
}

static ad_tensor images_of(const image_layers *layers, const meanflow_inputs *inputs)
{
    return ad_reshape(inputs->features, AD_SHAPE(-1, layers->image.dims[0], layers->image.dims[1],
                                                 layers->image.dims[2]));
}

static ad_tensor condition_of(const image_layers *layers, nn_weights weights,
                              const meanflow_inputs *inputs)
{
    if (layers->joint.waves > 0)
        return apply_joint(&layers->joint, weights, inputs);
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

#define DESIGN(meaning)                                                                \
    {                                                                                  \
        .name = "design", .type = NN_CHOICE, .offset = offsetof(image_layers, design), \
        .initial = "plain", .formerly = "plain", .choices = "plain|paper",             \
        .help = "plain, or paper: " meaning                                            \
    }

static const nn_setting dit_settings[] = {
    DESIGN("with the first weights of MeanFlow's own code"),
    {.name = "heads",
     .type = NN_INTEGER,
     .offset = offsetof(image_layers, heads),
     .initial = "0",
     .high = 1024,
     .help = "of the attention; 0 means about one for each 32 of the width"},
    {.name = "patch",
     .type = NN_INTEGER,
     .offset = offsetof(image_layers, patch),
     .initial = "0",
     .formerly = "4",
     .high = 1024,
     .help = "the side of a patch; 0 means 4, or more if the width has room for it"},
    {.name = "predicts",
     .type = NN_CHOICE,
     .offset = offsetof(image_layers, predicts),
     .initial = "velocity",
     .formerly = "velocity",
     .choices = "velocity|image",
     .help = "velocity; or image, from which the velocity follows, so that no noise need pass "
             "through the network"},
    {NULL}};

static int64_t usual_heads(int64_t width)
{
    int64_t heads = width / 32;
    while (heads > 1 && width % heads != 0)
        heads--;
    return heads > 1 ? heads : 1;
}

/* Fewer tokens are quicker, but a patch's noise must pass through the width. Stored runs rely on
 * this rule. */
static int64_t usual_patch(ad_shape image, int64_t width)
{
    const int64_t *sides = image.dims, fewest_across = 4;
    int64_t best = 4;
    for (int64_t patch = best; fewest_across * patch <= least(sides[0], sides[1]) &&
                               2 * patch * patch * sides[2] <= width;
         patch++)
        if (sides[0] % patch == 0 && sides[1] % patch == 0)
            best = patch;
    return best;
}

/* Xavier's rule for the maps that do not start at 0, and small embeddings. */
static void start_as_in_paper(nn_parameters *parameters)
{
    for (nn_entry *e = parameters->entries; e < parameters->entries + parameters->count; e++)
        if (e->start.is_map && e->start.deviation > 0)
            e->start = nn_map_start(e->parameter.shape, NN_XAVIER, NN_UNIFORM);
    nn_set_start(parameters, "condition.*.weight|condition.*.table", (nn_start){.deviation = 0.02});
    /* There the three are one map, which has three times the outputs. */
    for (nn_entry *e = parameters->entries; e < parameters->entries + parameters->count; e++)
        if (strstr(e->name.text, ".attention.") && !strstr(e->name.text, ".out."))
            e->start.deviation *= sqrt(0.5);
}

static void dit_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                        const meanflow_domain *domain)
{
    image_layers *layers = memory;
    if (layers->patch == 0)
        layers->patch = usual_patch(domain->image, settings->width);
    take_images(layers, parameters, settings, domain, layers->patch);
    if (layers->predicts &&
        (settings->time_inputs == MEANFLOW_GAP || settings->scaling == MEANFLOW_FITTED))
        nn_refuse(parameters, "predicting the image needs t among the time-inputs, and no scaling; "
                              "pass --predicts velocity");
    declare_conditioner(layers, parameters, settings, domain, settings->width);
    nn_dit_declare(
        &layers->dit, parameters, nn_named("dit"),
        (nn_dit_size){.channels = domain->image.dims[2],
                      .patch = layers->patch,
                      .width = settings->width,
                      .depth = settings->depth,
                      .heads = layers->heads > 0 ? layers->heads : usual_heads(settings->width),
                      .extra_channels = domain->extra_heads * domain->image.dims[2]});
    if (layers->design)
        start_as_in_paper(parameters);
}

/* (z - image) / t for each head, as in Pixel MeanFlow. */
static ad_tensor velocities_to(ad_tensor images, const meanflow_inputs *inputs)
{
    const double least_time = 0.05;
    ad_tensor z = ad_unsqueeze(inputs->features, 1),
              t = ad_unsqueeze(ad_slice(inputs->times, 1, 0, 1), 1);
    ad_tensor heads = ad_reshape(images, AD_SHAPE(ad_dim(z, 0), -1, ad_dim(z, 2)));
    return ad_reshape(ad_div(ad_sub(z, heads), ad_clamp(t, least_time, INFINITY)),
                      ad_shape_of(images));
}

static ad_tensor dit_apply(const void *memory, nn_weights weights, const meanflow_inputs *inputs)
{
    const image_layers *layers = memory;
    ad_tensor condition = condition_of(layers, weights, inputs);
    ad_tensor rows =
        rows_of(layers, nn_dit_apply(&layers->dit, weights, images_of(layers, inputs), condition));
    return layers->predicts ? velocities_to(rows, inputs) : rows;
}

const meanflow_network meanflow_dit = {.name = "dit",
                                       .size = sizeof(image_layers),
                                       .declare = dit_declare,
                                       .apply = dit_apply,
                                       .settings = dit_settings,
                                       .encode = encode,
                                       .takes_controls = true};

static const nn_setting unet_settings[] = {DESIGN("the U-Net of MeanFlow's code for CIFAR-10"),
                                           {.name = "levels",
                                            .type = NN_WORD,
                                            .offset = offsetof(image_layers, levels),
                                            .initial = "1,2,2",
                                            .help = "the channels at each level, in widths"},
                                           {NULL}};

static void unet_declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                         const meanflow_domain *domain)
{
    image_layers *layers = memory;
    nn_unet_size size = {.channels = domain->image.dims[2],
                         .width = settings->width,
                         .blocks = settings->depth,
                         .edm = layers->design,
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
    take_images(layers, parameters, settings, domain, (int64_t)1 << (size.levels - 1));
    if (layers->design)
        declare_joint(&layers->joint, parameters, settings, domain);
    else
        declare_conditioner(layers, parameters, settings, domain, 4 * settings->width);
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
                                        .encode = encode,
                                        .takes_controls = true};
