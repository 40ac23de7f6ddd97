#include "results.h"

static bool has(const json_t *record, const char *key, const char *value)
{
    return same(json_string_value(json_object_get(record, key)), value);
}

static double figure(const json_t *record, const char *key)
{
    return json_is_number(json_object_get(record, key))
               ? json_number_value(json_object_get(record, key))
               : NAN;
}

summary summarise(const results *r, int data, int variant, const char *metric, int64_t calls)
{
    nn_tally values = {0}, floors = {0}, priors = {0};
    const json_t *record;
    size_t i;
    json_array_foreach (r->records, i, record) {
        double at = figure(record, "nfe");
        if (!has(record, "metric", metric) || !has(record, "case", r->cases[variant].name) ||
            !has(record, "data", r->data[data].name) || !has(record, "subset", "all") ||
            (calls > 0 && !isnan(at) && at != (double)calls))
            continue;
        nn_tally_add(&values, figure(record, "value"));
        nn_tally_add(&floors, figure(record, "floor"));
        nn_tally_add(&priors, figure(record, "prior"));
    }
    return (summary){(int)values.count, values.mean,
                     values.count > 1 ? sqrt(values.squares / (values.count - 1)) : NAN,
                     floors.mean, priors.mean};
}

int list_calls(const results *r, int variant, int64_t calls[MOST_CALL_COUNTS])
{
    int count = 0;
    for (double last = 0; count < MOST_CALL_COUNTS; last = (double)calls[count++]) {
        double next = INFINITY;
        const json_t *record;
        size_t i;
        json_array_foreach (r->records, i, record)
            if ((variant < 0 || has(record, "case", r->cases[variant].name)) &&
                figure(record, "nfe") > last)
                next = fmin(next, figure(record, "nfe"));
        if (isinf(next))
            break;
        calls[count] = (int64_t)next;
    }
    return count;
}

bool has_metric(const results *r, int data, const char *metric)
{
    for (int variant = 0; variant < r->case_count; variant++)
        if (summarise(r, data, variant, metric, 0).seeds > 0)
            return true;
    return false;
}
