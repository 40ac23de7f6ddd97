/* Saying in plain words what is wrong with samples, if anything. A figure counts against them once
 * it passes its floor by enough to matter, and by more than chance would with so many rows. */
#include "realism.h"

/* The first few modelled columns of a row, with the classifier's favourites first. */
static nn_text place_of(const findings *f, const sheet *s, int64_t row)
{
    enum { MOST_SHOWN = 3 };
    const meanflow_schema *schema = f->schema;
    const int64_t modelled = meanflow_modelled_columns(schema);
    bool shown[NN_MAX_COLUMNS] = {false};
    for (int count = 0; count < least(modelled, MOST_SHOWN); count++) {
        int64_t best = -1;
        for (int64_t j = 0; j < modelled; j++)
            if (!shown[j] && (best < 0 || f->gains[schema->columns[j].position] >
                                              f->gains[schema->columns[best].position]))
                best = j;
        shown[best] = true;
    }
    nn_text text = {""};
    for (const meanflow_column *c = schema->columns; c < schema->columns + modelled; c++) {
        if (!shown[c - schema->columns])
            continue;
        const double value = s->values[row * schema->column_count + c->position];
        nn_append(&text, "%s%.40s = %.40s", *text.text ? ", " : "", c->name,
                  roughly(c, value).text);
    }
    return text;
}

static const char *most_telling_column(const findings *f)
{
    const meanflow_column *best = f->schema->columns;
    for (const meanflow_column *c = best;
         c < f->schema->columns + meanflow_modelled_columns(f->schema); c++)
        best = f->gains[c->position] > f->gains[best->position] ? c : best;
    return best->name;
}

static int64_t worst_shape(const findings *f)
{
    int64_t worst = 0;
    for (int64_t j = 0; j < meanflow_modelled_columns(f->schema); j++)
        if (f->shapes[worst].value == 0 ||
            (f->shapes[j].value > 0 &&
             f->shapes[j].value - fmax(f->shapes[j].floor, 0) >
                 f->shapes[worst].value - fmax(f->shapes[worst].floor, 0)))
            worst = j;
    return worst;
}

static void judge_copies(const findings *f, double tests, nn_text *faults)
{
    const double twins = f->copies.floor;
    if (f->copies.value > twins + 0.02 + 3 * sqrt(fmax(twins * (1 - twins), 0.25 / tests) / tests))
        nn_append(faults,
                  " %.0f%% of the samples are exact copies of training rows, against %.0f%% of the "
                  "test rows.",
                  100 * f->copies.value, 100 * twins);
    else if (f->copying.value > 0.65 + 0.5 / sqrt(tests))
        nn_append(faults,
                  " The samples are near copies of training rows: copying is %.0f%%, where 50%% is "
                  "ideal.",
                  100 * f->copying.value);
}

static double share_impossible(const findings *f, const sheet *s, const meanflow_column *c,
                               double *example)
{
    double count = 0;
    for (int64_t row = 0; row < s->rows; row++) {
        const double value = s->values[row * f->schema->column_count + c->position];
        if (!meanflow_is_possible(c, value) || fabs(meanflow_score_of(c, value)) > 100) {
            *example = value;
            count++;
        }
    }
    return count / (double)s->rows;
}

/* Too few to move any figure, they are still the first thing that a reader would notice. */
static void judge_values(const findings *f, nn_text *faults)
{
    for (const meanflow_column *c = f->schema->columns;
         c < f->schema->columns + meanflow_modelled_columns(f->schema); c++) {
        double example = 0;
        const double usual = share_impossible(f, f->test, c, &example),
                     share = share_impossible(f, f->samples, c, &example);
        if (share <= 0.01 + 2 * usual + 2 / (double)f->training->rows)
            continue;
        nn_append(faults, " In %.0f%% of the samples, %.60s is unlike any real value", 100 * share,
                  c->name);
        if (c->form.kind != MEANFLOW_CATEGORY)
            nn_append(faults, ", as %s is", roughly(c, example).text);
        nn_append(faults, ".");
        return;
    }
}

static void judge_regions(const findings *f, double tests, nn_text *faults)
{
    const double margin = 0.02 + 0.5 / sqrt(tests);
    if (f->strays.value > f->strays.floor + margin)
        nn_append(faults, " %.0f%% of the samples lie far from every real row, as at %s.",
                  100 * f->strays.value, place_of(f, f->samples, f->stray).text);
    if (f->missed.value > f->missed.floor + margin)
        nn_append(faults, " %.0f%% of the real rows have no sample near them, as at %s.",
                  100 * f->missed.value, place_of(f, f->test, f->missed_row).text);
}

static bool judge_shapes(const findings *f, nn_text *faults)
{
    const int64_t worst = worst_shape(f);
    const double chance = sqrt(1 / (double)f->training->rows + 1 / (double)f->samples->rows);
    const bool is_off =
        f->shapes[worst].value > fmax(f->shapes[worst].floor, 0) + 0.03 + 1.5 * chance;
    if (is_off)
        nn_append(faults,
                  " The column %.60s has the wrong distribution, with a shape error of %.0f%%.",
                  f->schema->columns[worst].name, 100 * f->shapes[worst].value);
    return is_off;
}

static void judge_classifier(const findings *f, double tests, bool shapes_are_off, nn_text *faults)
{
    const double limit = fmax(f->classifier.floor, 0.5) + 0.04 + 0.7 / sqrt(tests);
    if (f->classifier.value <= limit)
        return;
    nn_append(faults, " A classifier tells the samples from real rows %.0f%% of the time",
              100 * f->classifier.value);
    if (f->without_conditions <= limit)
        nn_append(faults, ", but only beside their conditions: %.60s does not follow them.",
                  most_telling_column(f));
    else if (shapes_are_off || f->schema->column_count == 1)
        nn_append(faults, ".");
    else
        nn_append(faults, ", mostly by how %.60s goes with the other columns.",
                  most_telling_column(f));
}

bool give_verdict(const findings *f, nn_text *verdict)
{
    const double tests = (double)least(f->test->rows, f->samples->rows);
    nn_text faults = {""};
    judge_copies(f, tests, &faults);
    judge_classifier(f, tests, judge_shapes(f, &faults), &faults);
    judge_values(f, &faults);
    judge_regions(f, tests, &faults);
    *verdict = (nn_text){""};
    if (*faults.text) {
        nn_append(verdict, "Bad.%s", faults.text);
        return false;
    }
    const int64_t worst = worst_shape(f);
    nn_append(
        verdict,
        "Good. Nothing here tells the samples from real rows: a classifier is right %.0f%% of the "
        "time, where guessing gives 50%%. The worst column is %.60s, with a shape error of %.1f%%.",
        100 * f->classifier.value, f->schema->columns[worst].name, 100 * f->shapes[worst].value);
    if (tests < 100)
        nn_append(verdict, " With only %.0f row%s a side, just a gross fault would show.", tests,
                  tests > 1 ? "s" : "");
    return true;
}
