#include <dualtape/meanflow.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct meanflow_generator {
    meanflow_run run;
    ad_pool *pool;
};

typedef struct {
    const meanflow_run *run;
    meanflow_request request;
    int32_t label; /* -1 to draw */
    double *rows;
    int32_t *labels;
} drawing;

/* Copies the given values into their places in the rows, and encodes them. */
static ad_tensor prepare_given(const drawing *d, ad_tape *tape, int64_t first, int64_t count)
{
    const meanflow_schema *schema = &d->run->schema;
    const meanflow_column *columns = schema->columns + meanflow_modelled_columns(schema);
    const int64_t size = d->run->model->domain.given;
    float *given = ad_tape_buffer(tape, (size_t)(count * size) * sizeof(float));
    for (int64_t i = 0, fault = 0; given && i < count; i++) {
        double *row = d->rows + (first + i) * schema->column_count;
        for (int64_t j = 0; j < schema->given; j++)
            row[columns[j].position] = d->request.given[(first + i) * schema->given + j];
        ad_error error;
        if (!meanflow_encode_given(schema, row, given + i * size, &fault, &error))
            return ad_fail(tape, "the given %s: %s", schema->columns[fault].name, error.message);
    }
    return ad_from(tape, AD_F32, AD_SHAPE(count, size), given);
}

static ad_tensor prepare_labels(const drawing *d, ad_tape *tape, ad_key key, int64_t first,
                                int64_t count)
{
    int32_t *labels = ad_tape_buffer(tape, (size_t)count * sizeof(int32_t));
    for (int64_t i = 0; labels && i < count; i++) {
        labels[i] = d->request.labels ? d->request.labels[first + i]
                    : d->label >= 0   ? d->label
                                      : meanflow_draw_label(d->run->model, key, i);
        if (labels[i] < 0 || labels[i] >= d->run->schema.classes)
            return ad_fail(tape, "there is no class number %d", labels[i]);
        if (d->run->model->statistics.class_shares[labels[i]] == 0)
            return ad_fail(tape, "the class '%s' had no training rows",
                           d->run->schema.class_names[labels[i]]);
        if (d->labels)
            d->labels[first + i] = labels[i];
    }
    return ad_from(tape, AD_I32, AD_SHAPE(count), labels);
}

static void draw_shard(void *context, ad_tape *tape, int64_t shard)
{
    const drawing *d = context;
    const meanflow_model *model = d->run->model;
    int64_t most = meanflow_shard_rows(model), first = shard * most,
            count = d->request.count - first < most ? d->request.count - first : most;
    ad_key key = ad_skip_rows(ad_seed(d->request.seed), d->request.first_row + first);
    meanflow_condition condition = {
        model->domain.classes > 0 ? prepare_labels(d, tape, key, first, count) : AD_NONE,
        model->domain.given > 0 ? prepare_given(d, tape, first, count) : AD_NONE};
    ad_tensor samples = meanflow_sample(model, tape, d->request.sampling, condition, key, count);

    int64_t size = model->domain.space.point_size;
    float *points = ad_tape_buffer(tape, (size_t)(count * size) * sizeof(float));
    if (!model->chooser && !isfinite(ad_item(ad_sum_all(samples))))
        ad_fail(tape, "the model gives samples that are not finite");
    if (ad_read(samples, AD_F32, points, count * size))
        for (int64_t i = 0; i < count; i++)
            meanflow_decode(&d->run->schema, points + i * size,
                            d->rows + (first + i) * ad_shape_count(d->run->schema.row_shape));
}

static bool find_label(const meanflow_schema *schema, const char *name, int32_t *label,
                       ad_error *error)
{
    char known[400] = "";
    for (*label = 0; *label < schema->classes; ++*label) {
        if (strcmp(schema->class_names[*label], name) == 0)
            return true;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "",
                 schema->class_names[*label]);
    }
    return ad_error_set(error, "the run has no class '%s'; it has %s", name,
                        schema->classes ? known : "no labels");
}

bool meanflow_generator_draw(meanflow_generator *generator, const meanflow_request *request,
                             double *rows, int32_t *labels, ad_error *error)
{
    const meanflow_run *run = &generator->run;
    drawing d = {run, *request, -1};
    d.rows = rows;
    d.labels = labels;
    if (request->count < 0)
        return ad_error_set(error, "cannot draw %lld rows", (long long)request->count);
    if ((run->schema.given > 0) != (request->given != NULL))
        return ad_error_set(error, "the run takes %lld given values for each row",
                            (long long)run->schema.given);
    int64_t shard = meanflow_shard_rows(run->model);
    return (!request->label || find_label(&run->schema, request->label, &d.label, error)) &&
           meanflow_resolve_sampling(run->model, &d.request.sampling, error) &&
           ad_pool_run(generator->pool, draw_shard, &d, (request->count + shard - 1) / shard,
                       error);
}

/* Two steps on a full shard for each thread grow every tape to its final size. */
static bool warm_up(meanflow_generator *generator, ad_error *error)
{
    const meanflow_schema *schema = &generator->run.schema;
    meanflow_request request = {.count = meanflow_shard_rows(generator->run.model) *
                                         ad_pool_size(generator->pool)};
    if (!meanflow_resolve_sampling(generator->run.model, &request.sampling, error))
        return false;
    request.sampling.gaps = true;
    request.sampling.guidance = generator->run.model->settings.most_guidance;
    request.sampling.calls = 2 * request.sampling.sampler->calls_per_step;
    int64_t size = meanflow_generator_row_size(generator);
    double *rows = calloc((size_t)(request.count * (size + schema->given)), sizeof(double));
    if (!rows)
        return ad_error_set(error, "out of memory for a shard of samples");
    double *given = rows + request.count * size;
    for (int64_t i = 0; i < request.count * schema->given; i++) {
        const meanflow_column *column =
            &schema->columns[meanflow_modelled_columns(schema) + i % schema->given];
        given[i] = meanflow_value_of(column, 0);
    }
    request.given = schema->given > 0 ? given : NULL;
    bool ok = meanflow_generator_draw(generator, &request, rows, NULL, error);
    free(rows);
    return ok;
}

meanflow_generator *meanflow_generator_open(const char *folder,
                                            const meanflow_extensions *extensions,
                                            const ad_device *device, int threads, ad_error *error)
{
    meanflow_generator *generator = calloc(1, sizeof *generator);
    if (!generator) {
        ad_error_set(error, "out of memory for a generator");
        return NULL;
    }
    if (meanflow_run_load(&generator->run, folder, extensions, device, error))
        generator->pool = ad_pool_create(device, threads, error);
    if (generator->pool && warm_up(generator, error))
        return generator;
    meanflow_generator_close(generator);
    return NULL;
}

void meanflow_generator_close(meanflow_generator *generator)
{
    if (!generator)
        return;
    ad_pool_destroy(generator->pool);
    meanflow_run_destroy(&generator->run);
    free(generator);
}

const meanflow_run *meanflow_generator_run(const meanflow_generator *generator)
{
    return &generator->run;
}

int64_t meanflow_generator_row_size(const meanflow_generator *generator)
{
    return ad_shape_count(generator->run.schema.row_shape);
}
