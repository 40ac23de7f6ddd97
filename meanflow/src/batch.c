/* Drawing a batch: rows, noise, times and dropped labels. */
#include "choices/chooser.h"
#include "keys.h"

#include <dualtape/meanflow.h>

ad_tensor meanflow_draw_times(const meanflow_settings *settings, ad_tensor like, ad_key key)
{
    ad_tape *tape = ad_tape_of(like);
    if (settings->times == MEANFLOW_LOGIT_NORMAL)
        return ad_sigmoid(ad_affine(ad_normal(tape, key, ad_dtype_of(like), ad_shape_of(like)),
                                    settings->time_deviation, settings->time_mean));
    return ad_uniform(tape, key, ad_dtype_of(like), ad_shape_of(like));
}

static ad_tensor drop_labels(const meanflow_model *model, ad_tensor labels, ad_key key)
{
    ad_tensor uniform = ad_uniform(ad_tape_of(labels), key, AD_F32, ad_shape_of(labels));
    ad_tensor none = ad_scalar_like(uniform, (double)model->domain.classes);
    return ad_cast(
        ad_where(ad_below(uniform, model->settings.label_dropout), none, ad_cast(labels, AD_F32)),
        AD_I32);
}

meanflow_batch meanflow_draw_batch(const meanflow_model *model, const meanflow_data *data,
                                   ad_tape *tape, int64_t step, int64_t first, int64_t count,
                                   bool jumps)
{
    if (model->chooser) {
        data = &model->chooser->flow_rows;
        model = model->flow;
    }
    const meanflow_settings *settings = &model->settings;
    ad_key key = ad_skip_rows(
        ad_fold(ad_fold(ad_seed((uint64_t)settings->seed), KEY_STEPS), (uint64_t)step), first);
    meanflow_rows rows = meanflow_fetch_random(&model->domain, data, ad_fold(key, KEY_ROWS), count,
                                               tape, model->weights.dtype);
    if (!ad_is_none(rows.condition.labels))
        rows.condition.labels = drop_labels(model, rows.condition.labels, ad_fold(key, KEY_LABELS));

    meanflow_batch batch = {.space = &model->domain.space,
                            .field = {model,
                                      {tape, model->weights, .recompute = settings->recompute},
                                      rows.condition,
                                      settings->dropout,
                                      ad_fold(key, KEY_DROPOUT)},
                            .average = meanflow_trained_field(model, tape, rows.condition),
                            .x = rows.points,
                            .options = model->options,
                            .key = ad_fold(key, KEY_OBJECTIVE),
                            .step = step,
                            .progress = (double)(step - 1) / (double)settings->steps};
    if (data->ends)
        batch.noise = meanflow_fetch_ends(&model->domain, data, ad_fold(key, KEY_ROWS), count, tape,
                                          model->weights.dtype);
    else
        batch.noise = meanflow_noise(model, tape, ad_fold(key, KEY_NOISE), count);
    if (model->teacher)
        batch.teacher = meanflow_trained_field(model->teacher, tape, rows.condition);
    batch.frozen = batch.field;
    batch.frozen.weights.frozen = true;
    batch.r = batch.t =
        meanflow_draw_times(settings, meanflow_time(batch.x, 0), ad_fold(key, KEY_TIMES));
    if (jumps) {
        ad_tensor other = meanflow_draw_times(settings, batch.t, ad_fold(key, KEY_OTHER_TIMES));
        batch.r = ad_minimum(batch.r, other);
        batch.t = ad_maximum(batch.t, other);
    } else if (settings->time_power != 1) {
        batch.r = batch.t = ad_pow(batch.t, settings->time_power);
    }
    return batch;
}
