/* Whether samples pass for real rows. docs/methods.md defines the figures. */
#ifndef PROGRAM_REALISM_H
#define PROGRAM_REALISM_H

#include "evaluation.h"
#include "sheet.h"

/* ---- two_samples.c ---- */

typedef struct {
    bool is_quick; /* fewer trees and folds, for the progress line */
    bool sees_conditions;
    double *gains; /* [the schema's columns + 1 for the label], by position, or NULL: see trees.h */
} classifier_options;

/* The accuracy at telling `real` from as many rows of `other`: the better of boosted trees and
 * nearest neighbours. With few real rows it is the mean over several parts of `other`. */
bool classifier_accuracy(const sheet_maker *m, const sheet *real, const sheet *other,
                         classifier_options options, double *accuracy);
/* The Kolmogorov-Smirnov distance of a column's two distributions, or for categories the total
 * variation. NaN if memory runs out. */
double shape_error(const sheet_maker *m, const meanflow_column *column, const sheet *a,
                   const sheet *b);

/* ---- realism.c ---- */

typedef struct {
    double value, floor; /* NaN where they cannot be measured */
} figure;

typedef struct {
    const meanflow_schema *schema;
    const sheet *training, *test, *samples; /* without training rows, the first is the second */
    figure classifier, strays, missed, shape, copying, copies;
    double without_conditions; /* the classifier's accuracy, if it sees only the modelled columns */
    figure *shapes;            /* [modelled columns], from malloc */
    double *gains;             /* the classifier's, from malloc */
    int64_t duplicates;
    int64_t stray, missed_row; /* a typical one among the samples, and among the test rows */
} findings;

typedef struct {
    const char *samples; /* a file, in place of the run's own samples */
    nn_dialect dialect;
    int64_t rows;          /* the most test rows */
    bool tests_are_unseen; /* whatever made the samples cannot have seen the test rows */
} realism_request;

/* Adds the results, and sets the verdict from those of the first sampling. */
bool evaluate_realism(evaluation *e, const sheet_maker *m, realism_request request);

/* ---- verdict.c ---- */

/* Returns whether the samples are good. */
bool give_verdict(const findings *f, nn_text *verdict);

#endif
