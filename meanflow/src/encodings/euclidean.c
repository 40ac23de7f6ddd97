/* Flat columns, each with one coordinate. A constant column has none. */
#include "encoding.h"

summary summarise(const nn_table *t, const meanflow_column *column)
{
    summary s = {INFINITY, -INFINITY};
    nn_tally values = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        double value = meanflow_read_cell(&column->form, t, row, column->source);
        value = column->positive ? log(value) : value;
        if (!(fabs(value) < 1e150))
            continue;
        nn_tally_add(&values, value);
        s.low = fmin(s.low, value);
        s.high = fmax(s.high, value);
    }
    s.mean = values.mean;
    s.deviation = s.high > s.low ? sqrt(values.squares / values.count) : 0;
    return s;
}

void standardise(const nn_table *t, meanflow_column *columns, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        summary s = summarise(t, &columns[i]);
        columns[i].offset = s.mean;
        columns[i].scale = s.deviation;
    }
}

static recognition take_all(chooser *c)
{
    return add_factor(c, &euclidean_encoding, c->chosen.at, c->chosen.count);
}

int64_t flat_size(placed_factor f)
{
    int64_t size = 0;
    for (int64_t i = 0; i < f.count; i++)
        size += f.columns[i].scale != 0;
    return size;
}

bool flat_space(placed_factor f, const meanflow_extensions *extensions, manifold *made,
                ad_error *error)
{
    (void)extensions, (void)error;
    *made = manifold_euclidean(size_of_factor(f));
    return true;
}

bool flat_encode(placed_factor f, double *s, complaint *fault)
{
    (void)fault;
    for (int64_t i = 0, kept = 0; i < f.count; i++)
        if (f.columns[i].scale != 0)
            s[kept++] = s[i];
    return true;
}

double scaling_log_jacobian(placed_factor f, const float *x)
{
    double sum = 0;
    for (const meanflow_column *c = f.columns; c < f.columns + f.count; c++) {
        if (c->scale == 0)
            continue;
        sum -= log_slope(c, *x++);
    }
    return sum;
}

const meanflow_encoding euclidean_encoding = {.name = "euclidean",
                                              .manifold = "euclidean",
                                              .measure = "unit of each Euclidean column",
                                              .fewest = 1,
                                              .recognise_count = take_all,
                                              .takes_margins = true,
                                              .is_separable = true,
                                              .can_be_positive = true,
                                              .size = flat_size,
                                              .space = flat_space,
                                              .encode = flat_encode,
                                              .log_jacobian = scaling_log_jacobian};
