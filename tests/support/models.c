#include "models.h"

#include <stdarg.h>

const char *const methods[10] = {"fm",          "meanflow",   "meanflow-mt", "imf",
                                 "eulerian",    "lagrangian", "semigroup",   "alpha-flow",
                                 "consistency", "imf-full"};

meanflow_settings settings_with(const char *format, ...)
{
    char text[1000] = "width=16 depth=2  batch=16 steps=3 warmup=0 optimiser=adamw rate=3e-3 "
                      "jump-share=0.25 time-power=1 time-inputs=t,gap ";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), sizeof text - strlen(text), format, arguments);
    va_end(arguments);
    meanflow_settings settings = meanflow_default_settings();
    for (char *rest = text, *value; (value = strtok_r(rest, " ", &rest));) {
        const char *name = strsep(&value, "=");
        ASSERT_OK(meanflow_set(&settings, name, value, &error));
    }
    return settings;
}

meanflow_model *make_model(meanflow_settings settings, meanflow_domain domain,
                           const meanflow_extensions *extensions, ad_dtype dtype)
{
    meanflow_model *model =
        meanflow_model_create(&settings, &domain, extensions, ad_cpu(), dtype, &error);
    ASSERT_OK(model);
    return model;
}

static void *on_host(ad_tensor x, ad_dtype dtype)
{
    void *values = ad_tape_buffer(tape, (size_t)ad_count(x) * 4);
    ck_assert(ad_read(x, dtype, values, ad_count(x)));
    return values;
}

meanflow_data random_rows(const meanflow_domain *domain, int64_t count)
{
    return (meanflow_data){
        count,
        on_host(manifold_sample_prior(&domain->space, NULL, tape, ad_seed(11), AD_F32, count),
                AD_F32),
        on_host(ad_normal(tape, ad_seed(12), AD_F32, AD_SHAPE(count, domain->given)), AD_F32),
        on_host(ad_scale(ad_uniform(tape, ad_seed(13), AD_F32, AD_SHAPE(count)),
                         (double)domain->classes),
                AD_I32)};
}

nn_report train(meanflow_model *model, const meanflow_data *data, int threads,
                const nn_ranks *ranks)
{
    ad_error own;
    nn_report report = {0};
    ad_pool *pool = ad_pool_create(model->weights.device, threads, &own);
    nn_trainer *trainer = pool && meanflow_model_fit(model, data, &own)
                              ? meanflow_trainer_create(model, data, pool, ranks, &own)
                              : NULL;
    bool ok = trainer != NULL;
    for (int64_t step = 1; ok && step <= model->settings.steps; step++)
        ok = nn_trainer_step(trainer, step, &report, &own);
    if (!ok)
        ck_abort_msg("%s: %s", model->settings.method, own.message);
    nn_trainer_destroy(trainer);
    ad_pool_destroy(pool);
    return report;
}

ad_tensor block_values(ad_block block)
{
    void *values = ad_tape_buffer(tape, (size_t)block.count * ad_dtype_size(block.dtype));
    ad_block_read(block, values, NULL);
    return ad_from(tape, block.dtype, AD_SHAPE(block.count), values);
}
