/* How far apart two sets of rows are: to a classifier, and column by column. */
#include "neighbours.h"
#include "realism.h"
#include "trees.h"

enum { NEIGHBOURS = 25, MOST_TREE_COLUMNS = 512 };

/* Real rows take the even places, and the others the odd ones. */
typedef struct {
    const sheet_maker *maker;
    const sheet *real, *other;
    int64_t first, each; /* of the other rows; and how many there are on each side */
    classifier_options options;
} pairing;

static const sheet *side_of(const pairing *p, int64_t place, int64_t *row)
{
    *row = place / 2 + (place % 2 ? p->first : 0);
    return place % 2 ? p->other : p->real;
}

static bool by_trees(const pairing *p, double *accuracy)
{
    const meanflow_schema *schema = p->maker->schema;
    const int64_t width = schema->column_count;
    int64_t positions[MOST_TREE_COLUMNS + 1], columns = 0;
    bool is_category[MOST_TREE_COLUMNS + 1];
    /* From the last, so that the conditions are always among them. */
    for (int64_t i = width - 1 - (p->options.sees_conditions ? 0 : schema->given);
         i >= 0 && columns < MOST_TREE_COLUMNS; i--) {
        is_category[columns] = schema->columns[i].form.kind == MEANFLOW_CATEGORY;
        positions[columns++] = schema->columns[i].position;
    }
    if (p->options.sees_conditions && schema->classes > 0) {
        is_category[columns] = true;
        positions[columns++] = width;
    }
    double *values = nn_allocate(2 * p->each * columns, sizeof(double), p->maker->error),
           gains[MOST_TREE_COLUMNS + 1] = {0};
    for (int64_t place = 0, row = 0; values && place < 2 * p->each; place++) {
        const sheet *s = side_of(p, place, &row);
        for (int64_t j = 0; j < columns; j++)
            values[place * columns + j] =
                positions[j] == width ? s->labels[row] : s->values[row * width + positions[j]];
    }
    const tree_task task = {.values = values,
                            .rows = 2 * p->each,
                            .columns = columns,
                            .is_category = is_category,
                            .folds = p->options.is_quick ? 2 : 4,
                            .trees = p->options.is_quick ? 25 : 100};
    const bool ok =
        values && trees_accuracy(&task, p->maker->pool, accuracy, gains, p->maker->error);
    for (int64_t j = 0; p->options.gains && j < columns; j++)
        p->options.gains[positions[j]] += gains[j];
    free(values);
    return ok;
}

static double total_variance(const float *values, int64_t rows, int64_t width)
{
    double sum = 0;
    for (int64_t i = width; i < rows * width; i++)
        sum += pow(values[i] - values[i - width], 2) / (2 * (double)rows);
    return sum;
}

/* The conditions are scaled to count as much as the modelled columns. */
static float *pool_features(const pairing *p, int64_t of_conditions)
{
    const int64_t own = p->real->feature_size, width = own + of_conditions;
    const double spread = total_variance(p->real->conditions, p->each, of_conditions),
                 scale = spread > 0 ? sqrt(total_variance(p->real->features, p->each, own) / spread)
                                    : 0;
    float *all = nn_allocate(2 * p->each * width, sizeof(float), p->maker->error);
    for (int64_t place = 0, row = 0; all && place < 2 * p->each; place++) {
        const sheet *s = side_of(p, place, &row);
        memcpy(all + place * width, s->features + row * own, (size_t)own * sizeof(float));
        for (int64_t j = 0; j < of_conditions; j++)
            all[place * width + own + j] = (float)(scale * s->conditions[row * of_conditions + j]);
    }
    return all;
}

/* Each row in turn is left out, and its neighbours vote. */
static bool by_neighbours(const pairing *p, double *accuracy)
{
    const int64_t of_conditions = p->options.sees_conditions ? p->real->condition_size : 0;
    const int votes = (int)least(NEIGHBOURS, p->each / 2 | 1);
    float *features = pool_features(p, of_conditions);
    const vectors all = {
        .at = features, .rows = 2 * p->each, .width = p->real->feature_size + of_conditions};
    neighbour *found =
        features ? find_neighbours(all, all, votes, p->maker->pool, p->maker->error) : NULL;
    *accuracy = 0;
    for (int64_t place = 0; found && place < all.rows; place++) {
        int alike = 0;
        for (int i = 0; i < votes; i++)
            alike += found[place * votes + i].row % 2 == place % 2;
        *accuracy += (2 * alike > votes) / (double)all.rows;
    }
    const bool ok = found != NULL;
    free(features);
    free(found);
    return ok;
}

bool classifier_accuracy(const sheet_maker *m, const sheet *real, const sheet *other,
                         classifier_options options, double *accuracy)
{
    pairing p = {.maker = m,
                 .real = real,
                 .other = other,
                 .each = least(real->rows, other->rows),
                 .options = options};
    const int64_t parts =
        options.is_quick ? 1 : least(least(8, 1 + 3000 / p.each), other->rows / p.each);
    double of_trees = 0, of_neighbours = 0;
    for (; p.first < parts * p.each; p.first += p.each) {
        double trees = 0, neighbours = 0;
        if (!by_trees(&p, &trees) || !by_neighbours(&p, &neighbours))
            return false;
        of_trees += trees / (double)parts;
        of_neighbours += neighbours / (double)parts;
    }
    *accuracy = fmax(of_trees, of_neighbours);
    return true;
}

/* ---- One column ---- */

/* Gaps come first, as one more value. */
static double *sorted_column(const sheet_maker *m, const meanflow_column *column, const sheet *s)
{
    double *values = nn_allocate(s->rows, sizeof(double), m->error);
    for (int64_t row = 0; values && row < s->rows; row++)
        values[row] = fmax(s->values[row * m->schema->column_count + column->position], -INFINITY);
    if (values)
        qsort(values, (size_t)s->rows, sizeof(double), ascending);
    return values;
}

double shape_error(const sheet_maker *m, const meanflow_column *column, const sheet *a,
                   const sheet *b)
{
    double *x = sorted_column(m, column, a), *y = sorted_column(m, column, b);
    double widest = x && y ? 0 : NAN, variation = widest, before = 0;
    for (int64_t i = 0, j = 0; x && y && (i < a->rows || j < b->rows);) {
        const double value = fmin(i < a->rows ? x[i] : INFINITY, j < b->rows ? y[j] : INFINITY);
        while (i < a->rows && x[i] == value)
            i++;
        while (j < b->rows && y[j] == value)
            j++;
        const double gap = (double)i / (double)a->rows - (double)j / (double)b->rows;
        widest = fmax(widest, fabs(gap));
        variation += fabs(gap - before) / 2;
        before = gap;
    }
    free(x);
    free(y);
    return column->form.kind == MEANFLOW_CATEGORY ? variation : widest;
}
