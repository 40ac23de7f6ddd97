/* Small models and trainers for tests. */
#ifndef TESTS_MODELS_H
#define TESTS_MODELS_H

#include "support.h"

#include <dualtape/meanflow.h>

extern const char *const methods[10];

/* A small MLP under AdamW, changed by "name=value name=value". */
AD_PRINTF(1) meanflow_settings settings_with(const char *format, ...);
meanflow_model *make_model(meanflow_settings settings, meanflow_domain domain,
                           const meanflow_extensions *extensions, ad_dtype dtype);
/* Rows from the standard prior, with labels and given values if the domain has them. They last
 * until `tape` is reset. */
meanflow_data random_rows(const meanflow_domain *domain, int64_t count);
/* Fits and trains for all of the model's steps, and returns the last report. */
nn_report train(meanflow_model *model, const meanflow_data *data, int threads,
                const nn_ranks *ranks);
ad_tensor block_values(ad_block block);

#endif
