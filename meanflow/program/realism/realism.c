/* Measuring samples against training rows and test rows. */
#include "realism.h"
#include "neighbours.h"

enum {
    TRAINING_ROWS_FOR_A_TEST_ROW = 40,
    MOST_SAMPLES = 50000,
    FEWEST_SAMPLES = 4000,
    MOST_VALUES = 1 << 23
};

/* Rows nearer than this, in standardised units, are one row but for float32's rounding. */
static const double no_distance = 1e-6;

/* ---- By distances ---- */

static vectors features_of(const sheet *s, int64_t most)
{
    return (vectors){.at = s->features, .rows = least(most, s->rows), .width = s->feature_size};
}

static neighbour *nearest(const sheet_maker *m, vectors queries, vectors among)
{
    return find_neighbours(queries, among, 1, m->pool, m->error);
}

static int by_distance(const void *a, const void *b)
{
    return ascending(&((const neighbour *)a)->distance, &((const neighbour *)b)->distance);
}

/* Each neighbour's row becomes that of its query, and the furthest come last. */
static void sort_queries(neighbour *found, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        found[i].row = i;
    qsort(found, (size_t)count, sizeof *found, by_distance);
}

/* The share of `some` that lie further off than 99% of `usual`. It sorts both. */
static figure share_beyond(neighbour *some, int64_t count, neighbour *usual, int64_t usual_count,
                           int64_t *typical)
{
    sort_queries(some, count);
    sort_queries(usual, usual_count);
    const int64_t rank = least(usual_count - 1, (int64_t)(0.99 * (double)usual_count));
    int64_t beyond = 0;
    while (beyond < count && some[count - 1 - beyond].distance > usual[rank].distance + no_distance)
        beyond++;
    *typical = some[count - 1 - beyond / 2].row;
    return (figure){.value = (double)beyond / (double)count,
                    .floor = (double)(usual_count - rank) / (double)(usual_count + 1)};
}

static int64_t count_copies(const neighbour *found, int64_t count)
{
    int64_t copies = 0;
    for (int64_t i = 0; i < count; i++)
        copies += found[i].distance < no_distance;
    return copies;
}

/* There are more training rows than test rows, so the odds are divided by their ratio. Using only
 * as many training rows would hide the copies of all the others. */
static double share_copied(const neighbour *in_training, const neighbour *in_test, int64_t count,
                           const findings *f)
{
    const double ratio = (double)f->training->rows / (double)f->test->rows;
    double nearer = 0;
    for (int64_t i = 0; i < count; i++) {
        const double lead = in_test[i].distance - in_training[i].distance;
        nearer += fabs(lead) < no_distance ? ratio / (1 + ratio) : lead > 0;
    }
    return nearer / (nearer + ratio * fmax(0, (double)count - nearer));
}

static bool measure_strays_and_copies(const sheet_maker *m, findings *f, bool tests_are_unseen)
{
    const vectors training = features_of(f->training, INT64_MAX),
                  test = features_of(f->test, INT64_MAX), samples = features_of(f->samples, 5000);
    neighbour *of_samples = nearest(m, samples, training), *of_test = nearest(m, test, training),
              *in_test = nearest(m, samples, test);
    const bool ok = of_samples && of_test && in_test;
    if (ok) {
        f->duplicates = count_copies(of_test, test.rows);
        f->copies =
            (figure){.value = (double)count_copies(of_samples, samples.rows) / (double)samples.rows,
                     .floor = (double)f->duplicates / (double)test.rows};
        if (tests_are_unseen)
            f->copying =
                (figure){.value = share_copied(of_samples, in_test, samples.rows, f), .floor = 0.5};
        f->strays = share_beyond(of_samples, samples.rows, of_test, test.rows, &f->stray);
    }
    free(of_samples);
    free(of_test);
    free(in_test);
    return ok;
}

static bool measure_missed(const sheet_maker *m, findings *f)
{
    const int64_t each = least(10000, least(f->training->rows, f->samples->rows));
    const vectors test = features_of(f->test, INT64_MAX);
    neighbour *to_samples = nearest(m, test, features_of(f->samples, each)),
              *to_training = nearest(m, test, features_of(f->training, each));
    const bool ok = to_samples && to_training;
    if (ok)
        f->missed = share_beyond(to_samples, test.rows, to_training, test.rows, &f->missed_row);
    free(to_samples);
    free(to_training);
    return ok;
}

/* ---- By columns ---- */

/* The floor is the test rows' own error, scaled as chance would scale it to the samples' number. */
static bool measure_shapes(const sheet_maker *m, findings *f)
{
    const int64_t modelled = meanflow_modelled_columns(f->schema);
    const double of_training = 1 / (double)f->training->rows,
                 scale = sqrt((of_training + 1 / (double)f->samples->rows) /
                              (of_training + 1 / (double)f->test->rows));
    f->shape = (figure){0};
    for (int64_t j = 0; j < modelled; j++) {
        const meanflow_column *c = &f->schema->columns[j];
        f->shapes[j].value = shape_error(m, c, f->samples, f->training);
        f->shapes[j].floor =
            f->training == f->test ? NAN : scale * shape_error(m, c, f->test, f->training);
        f->shape.value += f->shapes[j].value / (double)modelled;
        f->shape.floor += f->shapes[j].floor / (double)modelled;
    }
    return !isnan(f->shape.value) && (f->training == f->test || !isnan(f->shape.floor));
}

/* ---- The whole ---- */

static bool measure(const sheet_maker *m, findings *f, bool tests_are_unseen)
{
    memset(f->gains, 0, (size_t)(f->schema->column_count + 1) * sizeof(double));
    return classifier_accuracy(m, f->test, f->samples,
                               (classifier_options){.sees_conditions = true, .gains = f->gains},
                               &f->classifier.value) &&
           (f->test->condition_size == 0 ||
            classifier_accuracy(m, f->test, f->samples, (classifier_options){0},
                                &f->without_conditions)) &&
           measure_shapes(m, f) &&
           (f->training == f->test ||
            (measure_strays_and_copies(m, f, tests_are_unseen) && measure_missed(m, f)));
}

static void add_figure(const evaluation *e, const char *subset, const char *metric, int64_t calls,
                       figure x)
{
    if (isnan(x.value))
        return;
    json_t *result = add_result(e, subset, nn_printable(metric).text, calls, x.value);
    if (!isnan(x.floor))
        set_figure(result, "floor", x.floor);
}

static void add_findings(const evaluation *e, const findings *f, int64_t calls)
{
    add_figure(e, "all", "classifier", calls, f->classifier);
    add_figure(e, "all", "strays", calls, f->strays);
    add_figure(e, "all", "missed rows", calls, f->missed);
    add_figure(e, "all", "shape error", calls, f->shape);
    add_figure(e, "all", "copying", calls, f->copying);
    add_figure(e, "all", "exact copies", calls, f->copies);
    for (int64_t j = 0; j < meanflow_modelled_columns(f->schema); j++)
        add_figure(e, SHAPES_SUBSET, f->schema->columns[j].name, calls, f->shapes[j]);
}

static bool judge_each_sampling(evaluation *e, const sheet_maker *m, realism_request request,
                                findings *f, sheet *samples)
{
    const int64_t most =
        least(least(MOST_SAMPLES, 10 * request.rows), MOST_VALUES / m->schema->column_count);
    const source_options file = {.path = request.samples, .dialect = request.dialect};
    for (int i = 0; i < (request.samples ? 1 : e->sampling_count); i++) {
        const int64_t count = least(most, (int64_t)fmax(FEWEST_SAMPLES, (double)f->training->rows));
        if (!(request.samples ? sheet_of_file(samples, m, &file, f->training, most)
                              : sheet_of_samples(samples, m, e->run->model, e->samplings[i],
                                                 &e->training, count)) ||
            !measure(m, f, request.tests_are_unseen))
            return false;
        add_findings(e, f, request.samples ? 0 : e->samplings[i].calls);
        if (i == 0) {
            e->is_good = give_verdict(f, &e->verdict);
            e->classifier = f->classifier.value;
        }
    }
    if (e->has_training)
        add_result(e, "all", "duplicate test rows", 0, (double)f->duplicates);
    return true;
}

bool evaluate_realism(evaluation *e, const sheet_maker *m, realism_request request)
{
    const int64_t width = m->schema->column_count;
    const figure unknown = {.value = NAN, .floor = NAN};
    sheet training = {0}, test = {0}, samples = {0};
    findings f = {.schema = m->schema,
                  .training = e->has_training ? &training : &test,
                  .test = &test,
                  .samples = &samples,
                  .classifier = unknown,
                  .strays = unknown,
                  .missed = unknown,
                  .copying = unknown,
                  .copies = unknown,
                  .without_conditions = NAN,
                  .shapes = nn_allocate(width, sizeof(figure), m->error),
                  .gains = nn_allocate(width + 1, sizeof(double), m->error)};
    const bool ok =
        f.shapes && f.gains &&
        sheet_of_rows(&test, m, &e->test, least(request.rows, MOST_VALUES / 4 / width)) &&
        (!e->has_training ||
         (sheet_of_rows(
              &training, m, &e->training,
              least(TRAINING_ROWS_FOR_A_TEST_ROW * request.rows, MOST_VALUES / width * 2)) &&
          classifier_accuracy(m, &test, &training, (classifier_options){.sees_conditions = true},
                              &f.classifier.floor))) &&
        judge_each_sampling(e, m, request, &f, &samples);
    sheet_destroy(&training);
    sheet_destroy(&test);
    sheet_destroy(&samples);
    free(f.shapes);
    free(f.gains);
    return ok;
}
