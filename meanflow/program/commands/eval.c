#include "commands.h"
#include "data/given.h"
#include "data/origin.h"
#include "evaluation.h"
#include "images/quality.h"

// clang-format off
static const nn_setting options[] = {
    {.name = "nfe", .type = NN_TEXT, .argument = "A,B,...", .help = "numbers of network calls; 1 for a one-step method and 100 for fm if not given"},
    {.name = "sampler", .type = NN_TEXT, .argument = "NAME", .help = "jumps, euler, midpoint or renoise; the method's own if not given"},
    {.name = "data", .type = NN_TEXT, .argument = "FILE", .once = true, .help = "test on these rows instead of the run's own; or the run's own data, if it has moved"},
    {.name = "label", .type = NN_TEXT, .argument = "FILE", .once = true, .help = "their labels, if labels have a file; for a run on images without labels, those of its training images"},
    {.name = "validation", .type = NN_FLAG, .help = "test on the validation rows, as a search for settings should"},
    {.name = "nll", .type = NN_FLAG, .help = "add the negative log-likelihood"},
    {.name = "draws", .type = NN_TEXT, .argument = "N", .initial = "100", .help = "of samples, over which each MMD is averaged"},
    {.name = "rows", .type = NN_TEXT, .argument = "N", .help = "the most test rows, and samples, that are compared; 1000 for tables and 5000 for images if not given"},
    {.name = "classifier", .type = NN_TEXT, .argument = "FILE", .help = "whose features score images, trained if the file is absent; one in your cache folder if not given"},
    {.name = "json", .type = NN_FLAG, .help = "print JSON"},
    {NULL}};
// clang-format on

static bool choose_samplings(invocation *call, evaluation *e)
{
    meanflow_sampling sampling;
    nn_words calls = {0};
    bool ok = sampler_of(call, &sampling) &&
              nn_split(&calls, option_text(call, "nfe"), ',', call->error) &&
              (calls.count <= MOST_SAMPLINGS ||
               misuse(call, "--nfe takes at most %d numbers", MOST_SAMPLINGS));
    for (int i = 0; ok && i < (calls.count ? calls.count : 1); i++) {
        char *end = "";
        e->samplings[e->sampling_count] = (meanflow_sampling){
            sampling.sampler, calls.count ? strtoll(calls.items[i], &end, 10) : 0};
        if (calls.count && (*end || e->samplings[i].calls < 1))
            ok = misuse(call, "--nfe takes whole numbers from 1, not '%s'", calls.items[i]);
        ok = ok && (meanflow_resolve_sampling(e->run->model, &e->samplings[e->sampling_count++],
                                              call->error) ||
                    blame_usage(call));
    }
    nn_words_destroy(&calls);
    return ok;
}

/* Finds the run's own data and the rows to test on. The file of --data may be either. Without the
 * run's own data, the test rows stand in for the training rows. */
static bool choose_rows(invocation *call, session *s, run_location at, source_options file,
                        source *own_test, evaluation *e)
{
    const meanflow_origin *origin = &s->run.origin;
    const int part = option_given(call, "validation") ? MEANFLOW_VALIDATION : MEANFLOW_TEST;
    if (file.path && checksum_of_data(file.path) == origin->checksums[MEANFLOW_DATA_FILE]) {
        at.data = file.path;
        file.path = origin->rows[part] > 0 ? NULL : file.path;
        say("%s is the run's own data, so %s rows are tested", at.data,
            file.path ? "its training" : "the held-out");
    }
    if (file.path && part == MEANFLOW_VALIDATION)
        return misuse(call, "--validation tests the run's own rows, so it takes no other --data");
    if (!file.dialect.missing)
        file.dialect.missing = origin->dialect.missing;
    dataset *data = &s->data;
    data->skips_test_file = file.path || part == MEANFLOW_VALIDATION;
    e->has_training = dataset_load(data, &s->run, at.folder, at.data, e->error);
    e->training = data->parts[MEANFLOW_TRAINING];
    e->test = data->parts[part];
    if (!file.path)
        return e->has_training;
    if (!e->has_training) {
        say("%s", e->error->message);
        say("so the floors and the nearest training row are left out, and the other figures take "
            "their scales from %s",
            file.path);
        dataset_destroy(data);
        data->domain = s->run.model->domain;
        own_test = &data->main;
    }
    if (!source_open(own_test, &s->run.schema, &data->domain, &file, e->error))
        return false;
    e->test = own_test->all;
    e->training = e->has_training ? e->training : e->test;
    e->impossible = own_test->rows.impossible;
    mention_unseen_conditions(&s->run.schema, e->test.given, e->test.rows, file.path);
    return true;
}

static bool measure(invocation *call, session *s, run_location at, source *own_test, evaluation *e)
{
    bool images = s->run.schema.image.shape.rank > 0;
    source_options file = {.path = option_text(call, "data"), .labels = option_text(call, "label")};
    *e = (evaluation){.run = &s->run,
                      .pool = s->pool,
                      .rows = images ? 5000 : 1000,
                      .results = json_array(),
                      .error = call->error,
                      .guard = call->guard};
    if (!dialect_of(call, &file.dialect) || !option_integer(call, "draws", 1, 100000, &e->draws) ||
        !option_integer(call, "rows", 2, 50000, &e->rows) || !choose_samplings(call, e) ||
        !choose_rows(call, s, at, file, own_test, e))
        return false;
    if (e->test.rows == 0)
        return ad_error_set(call->error,
                            "the run held no such rows out; pass some with --data FILE");
    if (images && option_given(call, "nll"))
        return misuse(call, "images have too many dimensions for --nll");
    return (!option_given(call, "nll") || evaluate_likelihood(e)) &&
           (images ? evaluate_images(e, &s->data, file.labels, option_text(call, "classifier"))
                   : evaluate_table(e)) &&
           evaluate_speed(e);
}

json_t *evaluate(invocation *call, run_location at)
{
    session s = {0};
    source own_test = {0};
    evaluation e = {0};
    json_t *report = NULL;
    if (session_open(&s, call, at.folder) && measure(call, &s, at, &own_test, &e)) {
        report = json_pack(
            "{s:s, s:s, s:I, s:f, s:I, s:I, s:O}", "method", s.run.model->settings.method,
            "sampler", e.samplings[0].sampler->name, "steps", (json_int_t)s.run.step, "seconds",
            s.run.seconds, "test_rows", (json_int_t)e.test.rows, "rows",
            (json_int_t)least(e.rows, least(e.test.rows, e.training.rows)), "results", e.results);
        if (!report)
            ad_error_set(call->error, "out of memory for the report");
    }
    json_decref(e.results);
    source_destroy(&own_test);
    session_close(&s);
    return report;
}

static void print_figure(const json_t *result, const char *key)
{
    const json_t *figure = json_object_get(result, key);
    if (json_is_number(figure))
        printf(" %9.*g",
               same(key, "nfe")     ? 6
               : same(key, "ratio") ? 3
                                    : 4,
               json_number_value(figure));
    else
        printf(" %9s", figure ? "undefined" : "");
}

static void print_report(const json_t *report)
{
    static const char *const keys[] = {"nfe",   "value",    "floor", "ratio",
                                       "prior", "shuffled", "gamma"};
    const json_t *results = json_object_get(report, "results"), *result;
    printf("%s after %lld steps, against %lld of %lld held-out rows\n",
           json_string_value(json_object_get(report, "method")),
           json_integer_value(json_object_get(report, "steps")),
           json_integer_value(json_object_get(report, "rows")),
           json_integer_value(json_object_get(report, "test_rows")));
    bool used[LENGTH(keys)] = {false};
    size_t i;
    json_array_foreach (results, i, result)
        for (int k = 0; k < LENGTH(keys); k++)
            used[k] |= json_object_get(result, keys[k]) != NULL;

    const char *subset = NULL;
    json_array_foreach (results, i, result) {
        if (!same(subset, json_string_value(json_object_get(result, "subset")))) {
            subset = json_string_value(json_object_get(result, "subset"));
            printf("\n%-26s", subset);
            for (int k = 0; k < LENGTH(keys); k++)
                printf(used[k] ? " %9s" : "%.0s", keys[k]);
            printf("\n");
        }
        printf("  %-24s", json_string_value(json_object_get(result, "metric")));
        int last = LENGTH(keys) - 1;
        while (last > 0 && !json_object_get(result, keys[last]))
            last--;
        for (int k = 0; k <= last; k++)
            if (used[k])
                print_figure(result, keys[k]);
        const char *measure = json_string_value(json_object_get(result, "measure"));
        printf(measure ? "  %s\n" : "%.0s\n", measure ? measure : "");
    }
}

static bool run(invocation *call)
{
    json_t *report = evaluate(call, (run_location){.folder = call->line.operands[0]});
    bool ok = report != NULL;
    if (ok && option_given(call, "json")) {
        json_dumpf(report, stdout, JSON_INDENT(1) | JSON_REAL_PRECISION(6));
        printf("\n");
    } else if (ok) {
        print_report(report);
    }
    json_decref(report);
    return ok;
}

const command eval_command = {
    "eval",
    "RUN",
    "Measure a run's samples against held-out rows.\nThe floor is what real rows score in place of "
    "samples, so a ratio near 1 is as good as it gets.",
    run,
    1,
    1,
    {options, reading_options, machine_options}};
