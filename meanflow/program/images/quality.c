#include "quality.h"
#include "classifier.h"

enum { SHARD = 50 };

/* What the classifier makes of real images or of samples. */
typedef struct {
    const meanflow_model *model;
    const image_classifier *classifier;
    const meanflow_data *data;         /* the images, or the samples' labels */
    const meanflow_sampling *sampling; /* NULL for real images */
    int64_t count;
    double *features;
    int32_t *labels, *predictions;
} cloud;

/* Samples are clipped as they would be when saved. */
static ad_tensor images_for(const cloud *c, meanflow_rows rows, int64_t first, bool bytes)
{
    if (!c->sampling)
        return rows.points;
    meanflow_condition condition = {c->model->domain.classes > 0 ? rows.condition.labels : AD_NONE};
    ad_tensor samples = meanflow_sample(c->model, ad_tape_of(rows.points), *c->sampling, condition,
                                        ad_skip_rows(ad_seed(0), first), ad_dim(rows.points, 0));
    return bytes ? ad_clamp(samples, -1, 1) : samples;
}

typedef struct {
    cloud *cloud;
    bool bytes;
} survey;

static void classify_shard(void *context, ad_tape *tape, int64_t shard)
{
    const survey *s = context;
    const cloud *c = s->cloud;
    meanflow_domain domain = c->classifier->domain;
    int64_t first = shard * SHARD, count = least(SHARD, c->count - first), classes = domain.classes,
            rows[SHARD];
    domain.classes = c->data->labels ? classes : 0;
    for (int64_t i = 0; i < count;
         i++) /* evenly spaced, since a user's own test file may be sorted */
        rows[i] = (first + i) * c->data->rows / c->count;
    meanflow_rows fetched = meanflow_fetch(&domain, c->data, rows, count, tape, AD_F32);
    classification found = classify(c->classifier, images_for(c, fetched, first, s->bytes));

    float *logits = ad_tape_buffer(tape, (size_t)(count * classes) * sizeof(float));
    if (!ad_read(found.features, AD_F64, c->features + first * CLASSIFIER_FEATURES,
                 count * CLASSIFIER_FEATURES) ||
        !ad_read(found.logits, AD_F32, logits, count * classes))
        return;
    for (int64_t i = 0; i < count; i++, logits += classes) {
        int32_t best = 0;
        for (int32_t label = 1; label < classes; label++)
            best = logits[label] > logits[best] ? label : best;
        c->predictions[first + i] = best;
        c->labels[first + i] =
            c->data->labels ? c->data->labels[meanflow_stored_row(c->data, rows[i])] : -1;
    }
}

static bool cloud_fill(cloud *c, const evaluation *e)
{
    c->features = nn_allocate(c->count * CLASSIFIER_FEATURES, sizeof(double), e->error);
    c->labels = nn_allocate(c->count, sizeof(int32_t), e->error);
    c->predictions = nn_allocate(c->count, sizeof(int32_t), e->error);
    return c->features && c->labels && c->predictions &&
           ad_pool_run(e->pool, classify_shard, &(survey){c, e->run->schema.image.bytes},
                       (c->count + SHARD - 1) / SHARD, e->error);
}

static void cloud_destroy(cloud *c)
{
    free(c->features);
    free(c->labels);
    free(c->predictions);
}

enum { FRECHET, PRECISION, RECALL, AGREEMENT, RAREST, FIGURES };

/* The least, over classes, of a class's share of the predictions relative to its share for the
 * reference. */
static double rarest_share(const cloud *c, const cloud *reference)
{
    double rarest = INFINITY;
    for (int32_t label = 0; label < c->classifier->domain.classes; label++) {
        double found = 0, expected = 0;
        for (int64_t i = 0; i < c->count; i++) {
            found += c->predictions[i] == label;
            expected += reference->predictions[i] == label;
        }
        rarest = expected > 0 ? fmin(rarest, found / expected) : rarest;
    }
    return rarest;
}

typedef struct {
    const cloud *cloud, *reference;
    double *figures;
} judging;

static void judge_features(void *context, ad_tape *tape, int64_t figure)
{
    const judging *j = context;
    ad_shape shape = AD_SHAPE(j->cloud->count, CLASSIFIER_FEATURES);
    ad_tensor real = ad_from(tape, AD_F64, shape, j->reference->features),
              made = ad_from(tape, AD_F64, shape, j->cloud->features);
    j->figures[figure] = figure == FRECHET     ? frechet_distance(real, made)
                         : figure == PRECISION ? coverage(real, made)
                                               : coverage(made, real);
}

/* Fills and frees the cloud. */
static bool judge(const evaluation *e, cloud c, const cloud *reference, double figures[FIGURES])
{
    bool ok =
        cloud_fill(&c, e) && ad_pool_run(e->pool, judge_features,
                                         &(judging){&c, reference, figures}, RECALL + 1, e->error);
    figures[AGREEMENT] = ok && c.labels[0] >= 0 ? 0 : NAN;
    for (int64_t i = 0; ok && i < c.count; i++)
        figures[AGREEMENT] += (c.labels[i] == c.predictions[i]) / (double)c.count;
    figures[RAREST] = ok ? rarest_share(&c, reference) : NAN;
    cloud_destroy(&c);
    return ok;
}

static bool judge_all(const evaluation *e, const image_classifier *classifier,
                      const meanflow_data *training, const meanflow_data *test)
{
    static const char *const metrics[FIGURES] = {"frechet distance", "precision", "recall",
                                                 "label agreement", "rarest class"};
    const meanflow_model *model = e->run->model;
    int64_t count = least(e->rows, least(training->rows, test->rows));
    cloud reference = {model, classifier, training, .count = count};
    double floor[FIGURES], figures[FIGURES];
    bool ok =
        (count > 1 || ad_error_set(e->error, "scoring images needs at least 2 test images")) &&
        cloud_fill(&reference, e) &&
        judge(e, (cloud){model, classifier, test, .count = count}, &reference, floor);
    for (const meanflow_sampling *s = e->samplings; ok && s < e->samplings + e->sampling_count;
         s++) {
        /* With the test images' labels, the samples' classes vary as the floor's do. */
        ok = judge(e, (cloud){model, classifier, test, s, .count = count}, &reference, figures);
        for (int i = 0; ok && i < FIGURES; i++) {
            if (i == AGREEMENT && model->domain.classes == 0)
                continue;
            json_t *result = add_result(e, "all", metrics[i], s->calls, figures[i]);
            if (e->has_training)
                set_figure(result, "floor", floor[i]);
        }
    }
    if (ok && e->has_training && isfinite(floor[AGREEMENT]))
        add_result(e, "all", "classifier's accuracy", 0, floor[AGREEMENT]);
    cloud_destroy(&reference);
    return ok;
}

/* Named for the training images, so that every run on them is scored by one classifier. */
static bool cached_path(const evaluation *e, const dataset *data, nn_path *path)
{
    nn_text name = {""};
    nn_append(&name, "classifier-%08llx-%08llx-%lld-%lld", (long long)data->main.checksum,
              (long long)data->main.label_checksum, (long long)e->run->origin.split_seed,
              (long long)e->training.rows);
    if (e->run->origin.paths[MEANFLOW_VAE_FILE]) /* the same pictures have other latents under
                                                    another VAE or size */
        nn_append(&name, "-%08llx-%lld", (long long)e->run->origin.checksums[MEANFLOW_VAE_FILE],
                  (long long)data->domain.image.dims[0]);
    nn_append(&name, ".safetensors");
    return file_in_cache(name.text, path, e->error);
}

bool evaluate_images(const evaluation *e, dataset *data, const char *labels,
                     const char *classifier_path)
{
    meanflow_domain domain = data->domain;
    meanflow_schema classes = {.label_source = -1};
    meanflow_data training = e->training, test = e->test;
    bool ok = true;
    if (domain.classes == 0) {
        ok = (labels || data->main.images.labels.rows > 0 ||
              ad_error_set(e->error, "the classifier that scores images needs the training images' "
                                     "labels; pass --label FILE")) &&
             source_label_images(&data->main, &classes, &(source_options){.labels = labels},
                                 e->error);
        domain.classes = classes.classes;
        training.labels = data->main.all.labels;
        test.labels = test.source == training.source ? training.labels : NULL;
    }
    if (ok && !e->has_training && classifier_path && !nn_file_exists(classifier_path))
        ok = ad_error_set(e->error,
                          "%s does not exist, and the images to train it on are not at hand",
                          classifier_path);
    nn_path cached;
    ok = ok && (classifier_path || cached_path(e, data, &cached));
    const char *path = classifier_path ? classifier_path : cached.text;
    ok = ok && (nn_file_exists(path) || may_write(e->guard, path, NAMED_BY_USER, e->error));
    image_classifier classifier = {0};
    ok = ok && classifier_open(&classifier, path, &domain, &training, e->pool, e->error) &&
         judge_all(e, &classifier, &training, &test);
    classifier_close(&classifier);
    meanflow_schema_destroy(&classes);
    return ok;
}
