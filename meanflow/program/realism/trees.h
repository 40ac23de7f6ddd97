/* Gradient-boosted trees that tell two sets of rows apart. */
#ifndef PROGRAM_TREES_H
#define PROGRAM_TREES_H

#include "common.h"

/* Even rows are of one set, and odd rows of the other. */
typedef struct {
    const double *values; /* [rows, columns]; NaN for a gap */
    int64_t rows, columns;
    const bool *is_category; /* [columns] */
    int folds, trees;
} tree_task;

/* The cross-validated accuracy. It adds each column's part in that to gains [columns]. */
bool trees_accuracy(const tree_task *task, ad_pool *pool, double *accuracy, double *gains,
                    ad_error *error);

#endif
