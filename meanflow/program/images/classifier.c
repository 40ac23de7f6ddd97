#include "classifier.h"

enum { LAST_SIDE = 8 };

/* Strided convolutions halve the image until it is small, and one more follows. */
static void declare(image_classifier *c)
{
    const ad_shape image = c->domain.image;
    int64_t height = image.dims[0], width = image.dims[1], channels = image.dims[2];
    for (int64_t stride = 2; stride == 2 && c->convolution_count < MOST_CONVOLUTIONS;) {
        const int i = c->convolution_count++;
        const int64_t out = i == 0 ? 32 : 48;
        stride = height > LAST_SIDE || width > LAST_SIDE ? 2 : 1;
        c->convolutions[i] = nn_convolution_declare(&c->parameters, nn_named("convolution.%d", i),
                                                    3, stride, channels, out, sqrt(2));
        height = (height + stride - 1) / stride;
        width = (width + stride - 1) / stride;
        channels = out;
    }
    c->hidden = nn_linear_declare(&c->parameters, nn_named("hidden"), height * width * channels,
                                  CLASSIFIER_FEATURES, sqrt(2));
    c->out = nn_linear_declare(&c->parameters, nn_named("out"), CLASSIFIER_FEATURES,
                               c->domain.classes, 0.1);
}

static classification apply(const image_classifier *c, nn_weights weights, ad_tensor points,
                            double dropout, ad_key key)
{
    const int64_t rows = ad_dim(points, 0), *sides = c->domain.image.dims;
    ad_tensor x = ad_reshape(points, AD_SHAPE(rows, sides[0], sides[1], sides[2]));
    for (int i = 0; i < c->convolution_count; i++)
        x = ad_activate(nn_convolution_apply(&c->convolutions[i], weights, x), AD_SILU);
    x = ad_dropout(ad_reshape(x, AD_SHAPE(rows, -1)), key, dropout);
    ad_tensor features = nn_linear_apply(&c->hidden, weights, x, AD_SILU);
    return (classification){.features = features,
                            .logits = nn_linear_apply(&c->out, weights, features, AD_IDENTITY)};
}

classification classify(const image_classifier *c, ad_tensor points)
{
    const nn_weights weights = {.tape = ad_tape_of(points), .block = c->weights, .frozen = true};
    return apply(c, weights, points, 0, ad_seed(0));
}

/* ---- Training ---- */

typedef struct {
    const image_classifier *classifier;
    const meanflow_data *data;
} lesson;

static nn_loss cross_entropy(const nn_batch *batch)
{
    const lesson *l = batch->context;
    const meanflow_domain *domain = &l->classifier->domain;
    meanflow_rows rows = meanflow_fetch_random(domain, l->data, ad_fold_name(batch->key, "rows"),
                                               batch->count, batch->tape, AD_F32);
    ad_tensor logits =
        apply(l->classifier, batch->weights, rows.points, 0.2, ad_fold_name(batch->key, "dropout"))
            .logits;

    double *numbers = ad_tape_buffer(batch->tape, (size_t)domain->classes * sizeof(double));
    for (int64_t i = 0; numbers && i < domain->classes; i++)
        numbers[i] = (double)i;
    ad_tensor chosen =
        ad_equal(ad_reshape(ad_cast(rows.condition.labels, AD_F32), AD_SHAPE(-1, 1)),
                 ad_from_doubles(batch->tape, AD_F32, AD_SHAPE(domain->classes), numbers));
    return (nn_loss){.rows = ad_neg(ad_dot(chosen, ad_log_softmax(logits)))};
}

/* The classifier keeps the moving average. */
static bool train(image_classifier *c, const meanflow_data *data, ad_pool *pool, ad_error *error)
{
    const int64_t steps = least(2000, 60 + data->rows / 20);
    nn_training training = {.parameters = &c->parameters,
                            .objectives = {{.function = cross_entropy}},
                            .groups = {{.optimiser = {.rate = 3e-3,
                                                      .warmup = 50,
                                                      .steps = steps,
                                                      .beta1 = 0.9,
                                                      .beta2 = 0.99,
                                                      .weight_decay = 0.05,
                                                      .clip = 1,
                                                      .average_decay = 0.99}}},
                            .context = &(lesson){.classifier = c, .data = data},
                            .steps = steps,
                            .batch = 128,
                            .shard = 32 * ad_device_batch_factor(c->weights.device),
                            .average = c->weights,
                            .pool = pool};
    if (!nn_initialise(&c->parameters, c->weights.device, AD_F32, ad_seed(0), &training.weights,
                       error))
        return false;
    nn_trainer *trainer = nn_trainer_create(&training, error);
    bool ok = trainer && nn_trainer_run(trainer, &(nn_loop){0}, error);
    nn_trainer_destroy(trainer);
    ad_block_destroy(&training.weights);
    return ok;
}

bool classifier_open(image_classifier *c, const char *path, const meanflow_domain *domain,
                     const meanflow_data *training, ad_pool *pool, ad_error *error)
{
    c->domain = *domain;
    declare(c);
    if (!nn_initialise(&c->parameters, ad_tape_device(ad_pool_tape(pool, 0)), AD_F32, ad_seed(0),
                       &c->weights, error))
        return false;
    const nn_group all = {.prefix = "", .block = c->weights};
    if (!nn_file_exists(path)) {
        say("training the classifier whose features score images, to be kept in %s", path);
        return train(c, training, pool, error) &&
               nn_save(path, &c->parameters, &all, 1, NULL, error);
    }
    nn_archive *archive = nn_archive_open(path, error);
    bool ok = archive && nn_archive_read(archive, &c->parameters, all, error);
    nn_archive_close(archive);
    return ok;
}

void classifier_close(image_classifier *c)
{
    nn_parameters_destroy(&c->parameters);
    ad_block_destroy(&c->weights);
}
