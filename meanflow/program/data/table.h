/* Tables, from text, from arrays, or built in. */
#ifndef PROGRAM_TABLE_H
#define PROGRAM_TABLE_H

#include "array.h"
#include "contents.h"

/* What the user has said about a text file. 0 means find out. */
typedef struct {
    char delimiter; /* ' ' stands for any run of spaces and tabs */
    char decimal;
    int64_t header_line;           /* -1 for none */
    int64_t first_line, last_line; /* of the rows. Given a last line, no totals are looked for */
    const char
        *missing; /* the words for a missing value, separated by commas; NULL for the usual */
} dialect;

typedef struct {
    const char *path; /* borrowed */
    int64_t rows, columns;
    double *values;     /* [rows, columns]: NaN where missing, infinite where unreadable */
    const char **names; /* [columns], or NULL without a header */
    const char **units; /* likewise, from a row of units */
    ad_shape row_shape;
    int64_t checksum;
    phrase format;        /* how it was read */
    const char *manifold; /* that of a built-in set */

    char *text;                  /* the cells of a text file, each ending in 0 */
    size_t *cells;               /* [rows, columns]: where each begins */
    int64_t *lines;              /* [rows] */
    dialect dialect;             /* as it was found */
    const char *grouped_example; /* a cell whose thousands are set apart, or NULL */
} table;

/* Each fills a zeroed table, which the caller destroys whether or not it succeeds. table_open takes
 * a file or the name of a built-in set. */
bool table_open(table *t, const char *path, dialect d, ad_error *error);
bool table_from_contents(table *t, const contents *file, dialect d, ad_error *error);
bool table_from_text(table *t, const unsigned char *bytes, size_t size, dialect d, ad_error *error);
bool table_from_array(table *t, const array *a, ad_error *error);
bool table_from_builtin(table *t, const char *name, ad_error *error);
void table_destroy(table *t);

bool is_builtin(const char *name);
phrase builtin_names(void);

static inline double table_value(const table *t, int64_t row, int64_t column)
{
    return t->values[row * t->columns + column];
}

/* A cell of a text file. */
static inline const char *table_text(const table *t, int64_t row, int64_t column)
{
    return t->text + t->cells[row * t->columns + column];
}

/* Any cell as text, cut to fit. */
phrase table_cell(const table *t, int64_t row, int64_t column);
/* Its name in the header, or "column_N". */
phrase table_column_name(const table *t, int64_t column);
/* Whether most of its cells that are not missing are numbers. */
bool table_is_numeric(const table *t, int64_t column);
/* A column by its name, in any case, or by its number from 1; -1, with an error, if there is not
 * exactly one. */
int64_t table_find(const table *t, const char *name, ad_error *error);
/* Puts the file, line and column before the error's message. Returns false. */
bool table_blame(const table *t, int64_t row, int64_t column, ad_error *error);

/* NaN for a cell that marks a missing value, and infinity for one that is no finite number. */
double parse_cell(const char *cell, char decimal);
/* The same for a number whose thousands are set apart, as in 1,234.5, 1.234,5 or 1 234,5. */
double parse_grouped(const char *cell, char decimal);
/* Settles the decimal mark, and fills the values of a text table from its cells. */
bool table_read_numbers(table *t, ad_error *error);
/* Leaves out, aloud, the rows of a text table that are totals of the others. */
bool table_drop_totals(table *t, ad_error *error);

/* Writes a CSV field that a spreadsheet will not run as a formula. */
void write_text_cell(FILE *stream, const char *text);
/* Undoes that protection. */
const char *unprotected(const char *cell);

#endif
