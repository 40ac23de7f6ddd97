/* As in LightGBM (Ke et al., 2017): values are cut into bins, and each tree takes a Newton step on
 * the logistic loss, choosing its splits from histograms. No tree is kept, because the rows to be
 * tested travel down each one beside the rows that shape it. */
#include "trees.h"

enum { BINS = 256, DEPTH = 6, FEWEST_IN_A_LEAF = 20, COLUMNS_IN_A_TREE = 32 };

typedef struct {
    const tree_task *task;
    unsigned char *bins; /* [columns, rows] */
    double *right;       /* [folds]: the tested rows that each fold got right */
    double *gains;       /* [folds, columns] */
} contest;

/* Bin 0 is for gaps. A column of few values has a bin for each, and any other has quantiles. */
static void bin_column(void *context, ad_tape *tape, int64_t column)
{
    const contest *c = context;
    const int64_t rows = c->task->rows, columns = c->task->columns;
    double *sorted = BUFFER(tape, double, rows), edges[BINS];
    if (!sorted)
        return;
    int64_t known = 0, distinct = 0, count = 0;
    for (int64_t row = 0; row < rows; row++)
        if (!isnan(c->task->values[row * columns + column]))
            sorted[known++] = c->task->values[row * columns + column];
    qsort(sorted, (size_t)known, sizeof(double), ascending);
    for (int64_t i = 1; i < known; i++)
        distinct += sorted[i] != sorted[i - 1];
    for (int64_t i = 1; i < known && count < BINS - 2; i++)
        if (sorted[i] != sorted[i - 1] &&
            (distinct <= BINS - 2 || i * (BINS - 1) >= (count + 1) * known))
            edges[count++] = sorted[i - 1];
    for (int64_t row = 0; row < rows; row++) {
        const double value = c->task->values[row * columns + column];
        c->bins[column * rows + row] =
            isnan(value) ? 0 : (unsigned char)(1 + count_below(edges, count, value));
    }
}

/* ---- One tree ---- */

/* Sums over rows. A tested row has all three at 0. */
typedef struct {
    float slope, curvature, rows;
} moments;

typedef struct {
    const contest *contest;
    moments *of_row;
    double *scores, *gains;
    int64_t first_column; /* of those that this tree sees */
} tree;

typedef struct {
    double gain;
    int64_t column;
    bool goes_left[BINS];
} split;

static void add(moments *sum, moments term)
{
    sum->slope += term.slope;
    sum->curvature += term.curvature;
    sum->rows += term.rows;
}

static double worth(double slope, double curvature)
{
    return slope * slope / (curvature + 1e-3);
}

/* Categories have no order of their own, so they take that of their Newton steps. */
static void sort_by_step(int *order, int count, const moments *histogram)
{
    for (int i = 1; i < count; i++) {
        const int bin = order[i];
        const float step = histogram[bin].slope / (histogram[bin].curvature + 3);
        int place = i;
        for (; place > 0 && step < histogram[order[place - 1]].slope /
                                       (histogram[order[place - 1]].curvature + 3);
             place--)
            order[place] = order[place - 1];
        order[place] = bin;
    }
}

static void try_column(const tree *t, const int32_t *rows, int64_t count, moments all,
                       int64_t column, split *best)
{
    const tree_task *task = t->contest->task;
    const unsigned char *bins = t->contest->bins + column * task->rows;
    moments histogram[BINS] = {{0}}, left = {0};
    for (int64_t i = 0; i < count; i++)
        add(&histogram[bins[rows[i]]], t->of_row[rows[i]]);
    int order[BINS], used = 0, cut = -1;
    for (int bin = 0; bin < BINS; bin++)
        if (histogram[bin].rows > 0)
            order[used++] = bin;
    if (task->is_category[column])
        sort_by_step(order, used, histogram);
    for (int i = 0; i < used - 1; i++) {
        add(&left, histogram[order[i]]);
        if (left.rows < FEWEST_IN_A_LEAF || all.rows - left.rows < FEWEST_IN_A_LEAF)
            continue;
        const double gain = worth(left.slope, left.curvature) - worth(all.slope, all.curvature) +
                            worth(all.slope - left.slope, all.curvature - left.curvature);
        cut = gain > best->gain ? i : cut;
        best->gain = fmax(best->gain, gain);
    }
    if (cut < 0)
        return;
    best->column = column;
    for (int bin = 0; bin < BINS; bin++)
        best->goes_left[bin] = !task->is_category[column] && bin <= order[cut];
    for (int i = 0; i <= cut; i++)
        best->goes_left[order[i]] = true;
}

static void grow(const tree *t, int32_t *rows, int64_t count, int depth)
{
    const tree_task *task = t->contest->task;
    moments all = {0};
    for (int64_t i = 0; i < count; i++)
        add(&all, t->of_row[rows[i]]);
    split best = {0};
    for (int64_t j = 0; depth < DEPTH && all.rows >= 2 * FEWEST_IN_A_LEAF &&
                        j < least(task->columns, COLUMNS_IN_A_TREE);
         j++)
        try_column(t, rows, count, all, (t->first_column + j) % task->columns, &best);
    if (best.gain <= 0) {
        const double rate = fmin(0.3, 10.0 / task->trees);
        for (int64_t i = 0; i < count; i++)
            t->scores[rows[i]] -= rate * all.slope / (all.curvature + 1);
        return;
    }
    /* A split gains a few units by chance alone. */
    t->gains[best.column] += fmax(0, best.gain - 12);
    int64_t left = 0;
    for (int64_t i = 0; i < count; i++) {
        const int32_t row = rows[i];
        if (best.goes_left[t->contest->bins[best.column * task->rows + row]]) {
            rows[i] = rows[left];
            rows[left++] = row;
        }
    }
    grow(t, rows, left, depth + 1);
    grow(t, rows + left, count - left, depth + 1);
}

/* ---- Folds ---- */

static void run_fold(void *context, ad_tape *tape, int64_t fold)
{
    const contest *c = context;
    const tree_task *task = c->task;
    tree t = {.contest = c,
              .of_row = BUFFER(tape, moments, task->rows),
              .scores = ZEROED(tape, double, task->rows),
              .gains = c->gains + fold * task->columns};
    int32_t *rows = BUFFER(tape, int32_t, task->rows);
    if (!rows || !t.scores)
        return;
    for (int i = 0; i < task->trees; i++) {
        for (int32_t row = 0; row < task->rows; row++) {
            const double odd = 1 / (1 + exp(-t.scores[row]));
            const bool is_tested = row / 2 % task->folds == fold;
            t.of_row[row] = is_tested ? (moments){0}
                                      : (moments){.slope = (float)(odd - row % 2),
                                                  .curvature = (float)(odd * (1 - odd)),
                                                  .rows = 1};
            rows[row] = row;
        }
        t.first_column =
            task->columns > COLUMNS_IN_A_TREE ? ad_random_index(ad_seed(0), i, task->columns) : 0;
        grow(&t, rows, task->rows, 0);
    }
    for (int64_t row = 0; row < task->rows; row++)
        c->right[fold] += row / 2 % task->folds == fold && (t.scores[row] > 0) == (row % 2 == 1);
}

bool trees_accuracy(const tree_task *task, ad_pool *pool, double *accuracy, double *gains,
                    ad_error *error)
{
    contest c = {.task = task,
                 .bins = nn_allocate(task->columns * task->rows, 1, error),
                 .right = nn_allocate(task->folds, sizeof(double), error),
                 .gains = nn_allocate(task->folds * task->columns, sizeof(double), error)};
    const bool ok = c.bins && c.right && c.gains &&
                    ad_pool_run(pool, bin_column, &c, task->columns, error) &&
                    ad_pool_run(pool, run_fold, &c, task->folds, error);
    *accuracy = 0;
    for (int fold = 0; ok && fold < task->folds; fold++) {
        *accuracy += c.right[fold] / (double)task->rows;
        for (int64_t j = 0; j < task->columns; j++)
            gains[j] += c.gains[fold * task->columns + j];
    }
    free(c.bins);
    free(c.right);
    free(c.gains);
    return ok;
}
