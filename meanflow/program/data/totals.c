/* Rows of totals, which spreadsheets put below or above a table. They go by any name or none, so
 * they are known by their values. */
#include "table.h"

enum { MOST_SUMMARY_ROWS = 3 };

typedef struct {
    double count, sum, low, high;
} column_total;

static void add_up(const table *t, int64_t first, int64_t end, column_total *totals)
{
    for (int64_t column = 0; column < t->columns; column++)
        totals[column] = (column_total){.low = INFINITY, .high = -INFINITY};
    for (int64_t row = first; row < end; row++) {
        for (int64_t column = 0; column < t->columns; column++) {
            double value = table_value(t, row, column);
            column_total *c = &totals[column];
            if (isfinite(value))
                *c = (column_total){c->count + 1, c->sum + value, value < c->low ? value : c->low,
                                    value > c->high ? value : c->high};
        }
    }
}

/* The worth of a cell's last digit. */
static double last_digit(const char *cell, char decimal)
{
    const char *mark = strchr(cell, decimal), *exponent = strpbrk(cell, "eE");
    double decimals = mark ? (double)strspn(mark + 1, "0123456789") : 0;
    return pow(10, (exponent ? strtod(exponent + 1, NULL) : 0) - decimals);
}

typedef enum { DATA, MEANS, SUMS } row_kind;

/* A row of sums or means has them in most of its numbers. It has sums only if one of them lies
 * beyond its column's range, and is too exact or too far out to be chance. */
static row_kind kind_of_row(const table *t, int64_t row, const column_total *totals)
{
    int64_t numbers = 0, summaries = 0;
    bool has_far_sum = false;
    for (int64_t column = 0; column < t->columns; column++) {
        const column_total c = totals[column];
        double value = table_value(t, row, column);
        if (!isfinite(value) || c.count < 3 || (value == 0 && c.low <= 0 && c.high >= 0))
            continue;
        /* The spreadsheet may have added more digits than it wrote. */
        double digit = last_digit(table_text(t, row, column), t->dialect.decimal);
        double slack = fmin(digit * (1 + sqrt(c.count)), 0.01 * fabs(c.sum)) + 1e-4 * fabs(c.sum);
        bool is_sum = fabs(value - c.sum) <= slack;
        bool is_mean = fabs(value - c.sum / c.count) <= digit / 2 + 1e-4 * fabs(value);
        numbers++;
        summaries += is_sum || is_mean || value == c.count;
        bool is_unlikely = fabs(value) >= 100 * digit || fabs(value) > 3 * fmax(c.high, -c.low);
        has_far_sum |= is_sum && is_unlikely && (value > c.high || value < c.low);
    }
    return 2 * summaries <= numbers ? DATA : has_far_sum ? SUMS : MEANS;
}

/* Whether rows [first, end) sum up all the others, which lie on one side of them. */
static bool are_totals(const table *t, int64_t first, int64_t end, column_total *totals)
{
    add_up(t, first == 0 ? end : 0, first == 0 ? t->rows : first, totals);
    bool has_sums = false;
    for (int64_t row = first; row < end; row++) {
        row_kind kind = kind_of_row(t, row, totals);
        if (kind == DATA)
            return false;
        has_sums |= kind == SUMS;
    }
    return has_sums;
}

static void drop_rows(table *t, int64_t first, int64_t end)
{
    for (int64_t row = first; row < end; row++)
        say("%s: left out line %lld, which sums up the other rows; --last-row LINE would keep it",
            t->path, (long long)t->lines[row]);
    size_t rest = (size_t)(t->rows - end), columns = (size_t)t->columns;
    memmove(t->lines + first, t->lines + end, rest * sizeof *t->lines);
    memmove(t->cells + first * t->columns, t->cells + end * t->columns,
            rest * columns * sizeof *t->cells);
    memmove(t->values + first * t->columns, t->values + end * t->columns,
            rest * columns * sizeof *t->values);
    t->rows -= end - first;
}

bool table_drop_totals(table *t, ad_error *error)
{
    column_total *totals = allocate(t->columns, sizeof *totals, error);
    if (!totals)
        return false;
    const int64_t rows = t->rows;
    for (int64_t count = 1; count <= MOST_SUMMARY_ROWS && count < rows && t->rows == rows; count++)
        if (are_totals(t, rows - count, rows, totals))
            drop_rows(t, rows - count, rows);
    if (t->rows == rows && are_totals(t, 0, 1, totals))
        drop_rows(t, 0, 1);
    free(totals);

    /* Its name alone gives away a total of rows that were filtered out, or of very few. */
    for (int64_t column = 0; t->rows > 2 && t->columns > 1 && column < t->columns; column++) {
        const char *cell = table_text(t, t->rows - 1, column);
        if (is_listed(cell, strlen(cell), "total|totals|grand total") &&
            !same(cell, table_text(t, t->rows - 2, column)))
            return ad_error_set(
                error, "line %lld is a total, not a row; delete it, or pass --last-row LINE",
                (long long)t->lines[t->rows - 1]);
    }
    return true;
}
