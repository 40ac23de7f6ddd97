/* One column of a table: how its cells are written, and how its values become coordinates.
 *
 * Every value is a double. A category's is the place of its name, a date's is the seconds since
 * 1970, and a missing one, a *gap*, is NaN. */
#ifndef DUALTAPE_MEANFLOW_COLUMN_H
#define DUALTAPE_MEANFLOW_COLUMN_H

#include <dualtape/nn.h>

AD_BEGIN_API

enum { MEANFLOW_MAX_CATEGORIES = 1000, MEANFLOW_LONGEST_NAME = 256 };

typedef enum { MEANFLOW_NUMBER, MEANFLOW_DATE, MEANFLOW_CATEGORY } meanflow_kind;

/* How a value is written. A zeroed one is a plain number's. */
typedef struct {
    meanflow_kind kind;
    char prefix[8], suffix[16]; /* such as $ and %, or a date's zone */
    char pattern[32];           /* of a date, for strftime */
    int decimals;               /* that are always shown; of a date, those of its seconds */
    int width;                  /* to which a whole number is filled with zeros */
    char **names;               /* of the categories, in natural order */
    int64_t name_count;
} meanflow_form;

/* What is known of a column's own distribution. It maps each value to a *score*, which has about
 * the size of a standard normal number. */
typedef struct {
    /* Values that occur exactly and often, such as a category or an amount of 0, in rising order.
     */
    double *atoms;
    float *atom_scores;
    int64_t atom_count;
    bool only_atoms;

    /* These describe the other values. */
    double step, origin; /* they are origin + a multiple of step; with a step of 0, any number */
    double digits;       /* the power of ten that makes them whole */
    double least, most;  /* their bounds, which may be infinite */
    /* The map is straight between knots, and outside them it approaches the bounds. */
    double *knots, *knot_scores;
    int64_t knot_count;

    /* A training value beyond these is an outlier, and counts as a gap. */
    double lower_fence, upper_fence;
    int64_t outliers;
} meanflow_margin;

/* Without a margin, a value is offset + scale * score, or the exponential of that if the column is
 * positive. A scale of 0 marks a constant, which is not modelled. Its pointers are from malloc. */
typedef struct {
    char *name;
    int64_t source;   /* its place among all of the file's columns */
    int64_t position; /* and among the modelled and given ones, in the file's order */
    double offset, scale;
    bool positive;
    double period, lowest; /* an angle lies in [lowest, lowest + period); others have period 0 */
    double low,
        high; /* of a given column: about its scores' range in training; both 0 if unknown */
    meanflow_form form;
    meanflow_margin *margin; /* or NULL */
    int64_t gaps;            /* in the training file, outliers included; if 0, none is accepted */
} meanflow_column;

/* A value's score, and a score's value. A gap gives NaN, and so does a value that is no atom in a
 * column that has only atoms. */
double meanflow_score_of(const meanflow_column *column, double value);
double meanflow_value_of(const meanflow_column *column, double score);
/* Whether a sample can have this value. */
bool meanflow_is_possible(const meanflow_column *column, double value);
bool meanflow_is_outlier(const meanflow_column *column, double value);
/* For training: moves a rounded value to a place in its step that `uniform`, in (0, 1), chooses. It
 * rounds back to the same value. */
double meanflow_unround(const meanflow_column *column, double value, double uniform);

/* The value of a cell: NaN for a gap, and infinite for text that does not have this form. */
double meanflow_read_cell(const meanflow_form *form, const nn_table *table, int64_t row,
                          int64_t column);
/* A value as the training file would have it, and "NA" for a gap, unless that is a category. It
 * allocates nothing. */
nn_text meanflow_write_cell(const meanflow_column *column, double value);

/* Fills a zeroed form with the categories in a column. It stops at most + 1 of them, and a name
 * longer than MEANFLOW_LONGEST_NAME is an error. Destroy the form in any case. */
bool meanflow_find_categories(meanflow_form *form, const nn_table *table, int64_t column,
                              int64_t most, ad_error *error);
void meanflow_form_destroy(meanflow_form *form);

AD_END_API

#endif
