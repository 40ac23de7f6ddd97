/* A run's settings.json. */
#ifndef MEANFLOW_RUN_JSON_H
#define MEANFLOW_RUN_JSON_H

#include <dualtape/meanflow.h>
#include <jansson.h>

/* NULL if memory runs out or a statistic is not finite. */
json_t *meanflow_run_to_json(const meanflow_run *run);
/* Fills a zeroed run, whose model then has initial weights. */
bool meanflow_run_from_json(meanflow_run *run, json_t *root, const meanflow_extensions *extensions,
                            const ad_device *device, ad_error *error);
/* Rewrites the JSON of an earlier format as that of the present one. */
bool meanflow_migrate(json_t *root, int format);

#endif
