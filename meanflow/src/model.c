/* Making a model, and fitting what it knows of its data. */
#include "keys.h"

#include <dualtape/meanflow.h>
#include <math.h>
#include <stdlib.h>

static double *filled(int64_t count, double value)
{
    double *values = malloc((size_t)(count + 1) * sizeof(double));
    for (int64_t i = 0; values && i < count; i++)
        values[i] = value;
    return values;
}

static bool create_statistics(meanflow_statistics *s, const meanflow_domain *domain)
{
    const manifold *space = &domain->space;
    *s = (meanflow_statistics){filled(space->prior_size, 0),
                               filled(space->feature_size, 0),
                               filled(space->feature_size, 1),
                               filled(space->tangent_size, 1),
                               filled(domain->classes, 1 / fmax(1, (double)domain->classes)),
                               filled(1, 1),
                               filled(1, 0)};
    return s->prior && s->feature_mean && s->feature_scale && s->velocity_scale &&
           s->class_shares && s->squared_speed && s->top_speed;
}

static bool check_guidance(const meanflow_model *model, ad_error *error)
{
    const meanflow_settings *settings = &model->settings;
    if (settings->guidance == 1 && settings->kappa == 0)
        return true;
    if (model->domain.classes == 0 || settings->label_dropout == 0)
        return ad_error_set(error, "guidance needs labels, and a label-dropout above 0");
    return model->objective->instant ||
           ad_error_set(error, "guidance needs u(z, t, t), which the method %s does not learn",
                        settings->method);
}

static bool build(meanflow_model *model, const meanflow_extensions *extensions,
                  const ad_device *device, ad_dtype dtype, ad_error *error)
{
    const meanflow_settings *settings = &model->settings;
    const meanflow_domain *domain = &model->domain;
    if (!domain->space.maps || domain->space.point_size < 1 || domain->given < 0 ||
        domain->classes < 0 ||
        (domain->image.rank != 0 &&
         (domain->image.rank != 3 || ad_shape_count(domain->image) != domain->space.point_size)))
        return ad_error_set(error,
                            "the domain needs a manifold, of the images' size if it has images");
    model->objective = meanflow_find_objective(extensions, settings->method, error);
    model->network =
        model->objective ? meanflow_find_network(extensions, settings->model, error) : NULL;
    if (!model->network || !check_guidance(model, error))
        return false;
    model->layers = calloc(1, model->network->size + 1);
    if (!model->layers || !create_statistics(&model->statistics, domain))
        return ad_error_set(error, "out of memory for the model");

    model->network->declare(model->layers, &model->parameters, settings, domain);
    if (model->parameters.size > MEANFLOW_MAX_PARAMETERS)
        return ad_error_set(error, "the network has %lld parameters, and the limit is %lld",
                            (long long)model->parameters.size, MEANFLOW_MAX_PARAMETERS);
    ad_key key = ad_fold(ad_seed((uint64_t)settings->seed), KEY_WEIGHTS);
    if (!nn_initialise(&model->parameters, device, dtype, key, &model->weights, error))
        return false;
    if (settings->ema == 0) {
        model->average = model->weights;
        return true;
    }
    ad_tape *tape = ad_tape_create(device, error);
    bool ok = tape && ad_block_create(&model->average, device, dtype, model->weights.count, error);
    ad_block_mix(tape, model->average, 0, model->weights, 1);
    ok = ok && ad_tape_ok(tape, error);
    ad_tape_destroy(tape);
    return ok;
}

meanflow_model *meanflow_model_create(const meanflow_settings *settings,
                                      const meanflow_domain *domain,
                                      const meanflow_extensions *extensions,
                                      const ad_device *device, ad_dtype dtype, ad_error *error)
{
    if (!meanflow_check_settings(settings, error))
        return NULL;
    meanflow_model *model = malloc(sizeof *model);
    if (!model) {
        ad_error_set(error, "out of memory for the model");
        return NULL;
    }
    *model = (meanflow_model){.settings = *settings, .domain = *domain};
    if (build(model, extensions, device, dtype, error))
        return model;
    meanflow_model_destroy(model);
    return NULL;
}

void meanflow_model_destroy(meanflow_model *model)
{
    if (!model)
        return;
    const meanflow_statistics *s = &model->statistics;
    void *owned[] = {s->prior,        s->feature_mean,  s->feature_scale, s->velocity_scale,
                     s->class_shares, s->squared_speed, s->top_speed,     model->layers};
    for (size_t i = 0; i < sizeof owned / sizeof *owned; i++)
        free(owned[i]);
    nn_parameters_destroy(&model->parameters);
    if (model->average.memory != model->weights.memory)
        ad_block_destroy(&model->average);
    ad_block_destroy(&model->weights);
    free(model);
}

int64_t meanflow_shard_rows(const meanflow_model *model)
{
    int64_t rows = model->settings.shard * ad_device_breadth(model->weights.device), most = 1 << 16;
    return rows < most ? rows : most;
}

const double *meanflow_prior(const meanflow_model *model)
{
    return model->settings.prior == MEANFLOW_FITTED ? model->statistics.prior : NULL;
}

ad_tensor meanflow_noise(const meanflow_model *model, ad_tape *tape, ad_key key, int64_t rows)
{
    return manifold_sample_prior(&model->domain.space, meanflow_prior(model), tape, key,
                                 model->weights.dtype, rows);
}

static bool fit_class_shares(meanflow_model *model, const meanflow_data *data, ad_error *error)
{
    double *shares = model->statistics.class_shares;
    for (int64_t i = 0; i < model->domain.classes; i++)
        shares[i] = 0;
    for (int64_t i = 0; model->domain.classes > 0 && i < data->rows; i++) {
        int32_t label = data->labels[meanflow_stored_row(data, i)];
        if (label < 0 || label >= model->domain.classes)
            return ad_error_set(error, "row %lld has the label %d, and there are %lld classes",
                                (long long)i, label, (long long)model->domain.classes);
        shares[label] += 1 / (double)data->rows;
    }
    return true;
}

/* The floor keeps float32's rounding from being scaled up into a signal. */
static ad_tensor root_mean_square(ad_tensor rows)
{
    return ad_clamp(ad_sqrt(ad_mean(ad_square(rows), 0)), 1e-5, INFINITY);
}

/* Brings the network's inputs and outputs to unit size, however small the region that the data and
 * the prior cover. */
static void fit_scaling(meanflow_model *model, ad_tensor ends, ad_tensor velocities,
                        ad_tensor squared_speeds)
{
    const manifold *space = &model->domain.space;
    const meanflow_statistics *s = &model->statistics;
    ad_tensor features = manifold_features(space, ends), mean = ad_mean(features, 0);
    ad_read(mean, AD_F64, s->feature_mean, space->feature_size);
    ad_read(root_mean_square(ad_sub(features, mean)), AD_F64, s->feature_scale,
            space->feature_size);
    ad_read(root_mean_square(velocities), AD_F64, s->velocity_scale, space->tangent_size);
    *s->squared_speed = fmax(1e-12, ad_item(ad_mean_all(squared_speeds)));
}

static void fit_paths(meanflow_model *model, ad_tensor x, ad_key key)
{
    const manifold *space = &model->domain.space;
    ad_tape *tape = ad_tape_of(x);
    ad_tensor noise =
        manifold_sample_prior(space, meanflow_prior(model), tape, key, AD_F64, ad_dim(x, 0));
    ad_tensor times = ad_uniform(tape, ad_fold(key, KEY_TIMES), AD_F64, AD_SHAPE(ad_dim(x, 0), 1));
    manifold_motion path = manifold_geodesic(space, x, noise, times);
    ad_tensor squared_speeds = manifold_squared_norm(space, path.point, path.velocity);
    *model->statistics.top_speed =
        fmax(1, model->settings.guidance) * sqrt(ad_item(ad_max(squared_speeds, 0)));
    if (model->settings.scaling == MEANFLOW_FITTED)
        fit_scaling(model, ad_concat((ad_tensor[]){x, noise}, 2, 0), path.velocity, squared_speeds);
}

/* The rows at which each coordinate is least and greatest. A random sample alone can miss a
 * column's rare values, and would then scale it as if it were constant. */
static ad_tensor extreme_rows(const meanflow_domain *domain, const meanflow_data *data,
                              ad_tape *tape)
{
    const int64_t size = domain->space.point_size;
    int64_t *rows = ad_tape_buffer(tape, 2 * (size_t)size * sizeof(int64_t));
    float *extremes = ad_tape_buffer(tape, 3 * (size_t)size * sizeof(float));
    for (int64_t row = 0; extremes && row < data->rows; row++) {
        float *point = extremes + 2 * size;
        meanflow_read_point(data, size, row, point);
        for (int64_t i = 0; i < 2 * size; i++) {
            float value = i < size ? point[i] : -point[i - size];
            if (row == 0 || value > extremes[i]) {
                extremes[i] = value;
                rows[i] = row;
            }
        }
    }
    return meanflow_fetch(domain, data, rows, 2 * size, tape, AD_F64).points;
}

bool meanflow_model_fit(meanflow_model *model, const meanflow_data *data, ad_error *error)
{
    const meanflow_settings *settings = &model->settings;
    if (data->rows < 1)
        return ad_error_set(error, "there are no rows to train on");
    ad_tape *tape = ad_tape_create(model->weights.device, error);
    if (!tape)
        return false;
    ad_key key = ad_fold(ad_seed((uint64_t)settings->seed), KEY_FIT);
    const meanflow_domain *domain = &model->domain;
    int64_t size = domain->space.point_size, rows = size > 16384 ? 16 : 256 + 16384 / size;
    ad_tensor x = meanflow_fetch_random(domain, data, key, rows, tape, AD_F64).points;
    if (domain->image.rank == 0)
        x = ad_concat((ad_tensor[]){x, extreme_rows(domain, data, tape)}, 2, 0);
    if (settings->prior == MEANFLOW_FITTED)
        manifold_fit_prior(&model->domain.space, x, model->statistics.prior);
    fit_paths(model, x, ad_fold(key, KEY_NOISE));
    bool ok = ad_tape_ok(tape, error) && fit_class_shares(model, data, error);
    ad_tape_destroy(tape);
    return ok;
}
