/* Working out what a table's columns hold. */
#ifndef MEANFLOW_COLUMNS_H
#define MEANFLOW_COLUMNS_H

#include "small.h"

/* ---- From text to values: forms.c, dates.c and categories.c ---- */

typedef enum { NO_DATE, IS_DATE, AMBIGUOUS_DATE } date_finding;
typedef enum { ANY_ORDER, DAY_FIRST, MONTH_FIRST } date_order;

/* These two change the form only if every cell that is no gap has it. */
date_finding recognise_dates(meanflow_form *form, const nn_table *t, int64_t column,
                             date_order order);
bool recognise_affixes(meanflow_form *form, const nn_table *t, int64_t column);
/* Notes the decimals and leading zeros that all of a column's numbers show. */
void recognise_digits(meanflow_form *form, const nn_table *t, int64_t column);
double read_date(const meanflow_form *form, const char *cell);
void write_date(nn_text *text, const meanflow_form *form, double seconds);
double read_category(const meanflow_form *form, const nn_table *t, int64_t row, int64_t column);
/* Replaces the form with categories, one of which is the column's gap. */
bool make_flag(meanflow_form *form, const nn_table *t, int64_t column, ad_error *error);
/* The first row in which the column has no gap, or the number of rows. */
int64_t first_filled_row(const nn_table *t, int64_t column);

/* ---- What each column is: decisions.c ---- */

typedef enum {
    AS_FOUND,
    AS_REAL,
    AS_WHOLE,
    AS_CATEGORY,
    AS_DATE,
    AS_DAY_FIRST,
    AS_MONTH_FIRST
} asked_kind;

typedef struct {
    asked_kind kind;
    bool is_ignored, has_bounds;
    double least, most;

    meanflow_form form;
    const char *left_out; /* why it is not modelled unless it is asked for; or NULL */
    bool needs_kind;      /* even then it takes a --kind */
} decision;

typedef struct {
    int64_t at[NN_MAX_COLUMNS];
    int count;
} selection;

/* Columns by name or number, and ranges of them, separated by commas. NULL selects none. */
bool select_columns(const nn_table *t, const char *text, selection *s, ad_error *error);
/* Fills zeroed decisions [columns] from the options and the cells. Destroy their forms in any case.
 */
bool decide_columns(decision *decisions, const nn_table *t, const meanflow_column_options *options,
                    ad_error *error);

/* ---- Margins: margin.c, fit_margin.c and describe_column.c ---- */

/* Sets a flat column's margin, offset and scale. A given column gets no atoms, step or bounds. */
bool fit_margin(meanflow_column *column, const nn_table *t, const decision *asked, bool is_given,
                ad_error *error);
/* The index of the atom that has this value; -1 if none has. */
int64_t atom_of_value(const meanflow_margin *m, double value);
/* Takes out of the line the steps that atoms occupy, so that no other value rounds to an atom. */
double close_holes(const meanflow_margin *m, double value);
/* The bound below (side -1) or above (1), on that closed line. */
double closed_bound(const meanflow_margin *m, int side);
/* The score of a place on that line. */
double score_along(const meanflow_margin *m, double place);
/* The logarithm of the value's slope by its score; 0 at an atom, which has a probability. */
double log_slope(const meanflow_column *column, double score);
void column_destroy(meanflow_column *column);
/* What was decided, in words; empty for a plain number. */
nn_text describe_column(const meanflow_column *column);

#endif
