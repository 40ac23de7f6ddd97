#include "classifier.h"

enum { MOST_CONVOLUTIONS = 12, LAST_SIDE = 8 };

typedef struct {
    ad_shape image;
    int count;
    nn_convolution convolutions[MOST_CONVOLUTIONS];
    nn_linear hidden, out;
} layers;

/* Strided convolutions halve the image until it is small, and one more follows. */
static void declare(void *memory, nn_parameters *parameters, const meanflow_settings *settings,
                    const meanflow_domain *domain)
{
    (void)settings;
    layers *l = memory;
    l->image = domain->image;
    int64_t height = l->image.dims[0], width = l->image.dims[1], channels = l->image.dims[2];
    for (int64_t stride = 2; stride == 2 && l->count < MOST_CONVOLUTIONS; l->count++) {
        int64_t out = l->count == 0 ? 32 : 48;
        stride = height > LAST_SIDE || width > LAST_SIDE ? 2 : 1;
        l->convolutions[l->count] = nn_convolution_declare(
            parameters, nn_named("convolution.%d", l->count), 3, stride, channels, out, sqrt(2));
        height = (height + stride - 1) / stride;
        width = (width + stride - 1) / stride;
        channels = out;
    }
    l->hidden = nn_linear_declare(parameters, nn_named("hidden"), height * width * channels,
                                  CLASSIFIER_FEATURES, sqrt(2));
    l->out =
        nn_linear_declare(parameters, nn_named("out"), CLASSIFIER_FEATURES, domain->classes, 0.1);
}

static classification apply(const layers *l, nn_weights weights, ad_tensor points, double dropout,
                            ad_key key)
{
    int64_t rows = ad_dim(points, 0);
    ad_tensor x =
        ad_reshape(points, AD_SHAPE(rows, l->image.dims[0], l->image.dims[1], l->image.dims[2]));
    for (int i = 0; i < l->count; i++)
        x = ad_activate(nn_convolution_apply(&l->convolutions[i], weights, x), AD_SILU);
    ad_tensor features = nn_linear_apply(
        &l->hidden, weights, ad_dropout(ad_reshape(x, AD_SHAPE(rows, -1)), key, dropout), AD_SILU);
    return (classification){features, nn_linear_apply(&l->out, weights, features, AD_IDENTITY)};
}

classification classify(const meanflow_model *classifier, ad_tensor points)
{
    return apply(classifier->layers,
                 (nn_weights){ad_tape_of(points), classifier->average, .frozen = true}, points, 0,
                 ad_seed(0));
}

static meanflow_loss cross_entropy(const meanflow_batch *batch)
{
    const meanflow_field *field = &batch->field;
    ad_tensor logits =
        apply(field->model->layers, field->weights, batch->x, field->dropout, field->dropout_key)
            .logits;
    int64_t classes = field->model->domain.classes;
    double *numbers = ad_tape_buffer(field->weights.tape, (size_t)classes * sizeof(double));
    for (int64_t i = 0; numbers && i < classes; i++)
        numbers[i] = (double)i;
    ad_tensor chosen =
        ad_equal(ad_reshape(ad_cast(field->condition.labels, AD_F32), AD_SHAPE(-1, 1)),
                 ad_from_doubles(field->weights.tape, AD_F32, AD_SHAPE(classes), numbers));
    return (meanflow_loss){ad_neg(ad_dot(chosen, ad_log_softmax(logits)))};
}

static const meanflow_network network = {"classifier", sizeof(layers), .declare = declare};
static const meanflow_objective objective = {"cross-entropy", .instant = cross_entropy};
static const meanflow_extensions parts = {(const meanflow_objective *const[]){&objective, NULL},
                                          (const meanflow_network *const[]){&network, NULL}};

static bool train(meanflow_model *model, const char *path, const meanflow_data *training,
                  meanflow_team *team, ad_error *error)
{
    say("training the classifier whose features score images, to be kept in %s", path);
    meanflow_trainer *trainer = meanflow_trainer_create(model, training, team, NULL, error);
    bool ok = trainer != NULL;
    for (int64_t step = 1; ok && step <= model->settings.steps; step++)
        ok = meanflow_trainer_step(trainer, step, NULL, error);
    meanflow_trainer_destroy(trainer);
    return ok && nn_save(path, &model->parameters, &(nn_group){"", model->average}, 1, NULL, error);
}

meanflow_model *classifier_open(const char *path, const meanflow_domain *domain,
                                const meanflow_data *training, meanflow_team *team, ad_error *error)
{
    /* Every setting that matters is fixed here, so that scores do not move with the defaults. */
    meanflow_settings settings = meanflow_default_settings();
    const char *const values[][2] = {{"method", "cross-entropy"},
                                     {"model", "classifier"},
                                     {"prior", "standard"},
                                     {"scaling", "none"},
                                     {"label-dropout", "0"},
                                     {"batch", "128"},
                                     {"shard", "32"},
                                     {"optimiser", "adamw"},
                                     {"rate", "3e-3"},
                                     {"warmup", "50"},
                                     {"final-rate", "0"},
                                     {"beta2", "0.99"},
                                     {"weight-decay", "0.05"},
                                     {"clip", "1"},
                                     {"ema", "0.99"},
                                     {"dropout", "0.2"},
                                     {"weight-power", "0"}};
    for (int i = 0; i < LENGTH(values); i++)
        meanflow_set(&settings, values[i][0], values[i][1], NULL);
    settings.steps = least(2000, 60 + training->rows / 20);

    meanflow_model *model = meanflow_model_create(
        &settings, domain, &parts, ad_tape_device(meanflow_team_tape(team, 0)), AD_F32, error);
    nn_archive *archive = model && file_exists(path) ? nn_archive_open(path, error) : NULL;
    bool ok = model &&
              (file_exists(path) ? archive && nn_archive_read(archive, &model->parameters,
                                                              (nn_group){"", model->average}, error)
                                 : train(model, path, training, team, error));
    nn_archive_close(archive);
    if (ok)
        return model;
    meanflow_model_destroy(model);
    return NULL;
}
