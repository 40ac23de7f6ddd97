/* Rows of totals, which spreadsheets put below a table, above it, or after each group. They go by
 * any name or none, so they are known by their values. */
#include "readers.h"

/* A total may be followed by this many more rows of means, deviations and notes. */
enum { MOST_FOOTER_ROWS = 8 };

typedef struct {
    double count, sum, largest; /* in size */
} column_total;

static void add_row(const nn_table *t, int64_t row, column_total *totals)
{
    for (int64_t column = 0; column < t->columns; column++) {
        double value = nn_table_value(t, row, column);
        column_total *c = &totals[column];
        if (isfinite(value))
            *c = (column_total){c->count + 1, c->sum + value,
                                fabs(value) > c->largest ? fabs(value) : c->largest};
    }
}

static bool is_named_a_total(const nn_table *t, int64_t row)
{
    for (int64_t column = 0; column < t->columns; column++) {
        if (!isinf(nn_table_value(t, row, column)))
            continue;
        const char *cell = nn_table_text(t, row, column);
        if (strcasestr(cell, "total") ||
            nn_is_listed(cell, strlen(cell), "sum|all|summe|gesamt|somme|suma"))
            return true;
    }
    return false;
}

/* The worth of a cell's last digit. */
static double last_digit(const char *cell, char decimal)
{
    const char *mark = strchr(cell, decimal), *exponent = strpbrk(cell, "eE");
    double decimals = mark ? (double)strspn(mark + 1, "0123456789") : 0;
    return pow(10, (exponent ? nn_strtod(exponent + 1, NULL) : 0) - decimals);
}

/* A row of totals has sums, means or counts in a good share of its numbers. Unless its name says
 * what it is, one of the sums must lie too far above its column to be chance. */
static bool sums_up(const nn_table *t, int64_t row, const column_total *totals, bool is_named)
{
    int64_t numbers = 0, summaries = 0;
    bool has_sum = false;
    for (int64_t column = 0; column < t->columns; column++) {
        const column_total c = totals[column];
        double value = nn_table_value(t, row, column);
        if (!isfinite(value) || value == 0 || c.count < 2)
            continue;
        /* The spreadsheet may have added more digits than it wrote. */
        double digit = last_digit(nn_table_text(t, row, column), t->dialect.decimal);
        double slack = fmin(digit * (1 + sqrt(c.count)), 0.01 * fabs(c.sum)) + 1e-4 * fabs(c.sum);
        bool is_sum = fabs(value - c.sum) <= slack;
        bool is_mean = fabs(value - c.sum / c.count) <= digit / 2 + 1e-4 * fabs(value);
        double far = fabs(value) >= 100 * digit ? 2.1 : 3;
        numbers++;
        summaries += is_sum || is_mean || value == c.count;
        has_sum |= is_sum && (is_named ? fabs(value) > c.largest
                                       : c.count >= 4 && fabs(value) > far * c.largest);
    }
    return has_sum && 3 * summaries >= numbers;
}

/* Marks the totals of groups, which must be named, and the grand total with whatever follows it. */
static void mark_totals(const nn_table *t, column_total *all, column_total *group, bool *marked)
{
    bool is_footer = false;
    for (int64_t row = 0; row < t->rows; row++) {
        bool is_named = is_named_a_total(t, row),
             is_near_the_end = t->rows - row <= 1 + MOST_FOOTER_ROWS;
        /* In a short table, a row that looks like a total must be the last, or named. */
        bool may_end = is_near_the_end && (is_named || row == t->rows - 1 || row >= 20);
        bool is_grand_total = may_end && sums_up(t, row, all, is_named);
        bool is_subtotal = is_named && sums_up(t, row, group, true);
        /* The first group's total is the sum of all rows so far, and is no footer if data follows.
         */
        is_footer |= is_grand_total && (row >= 20 || !is_subtotal || t->rows - row <= 2);
        marked[row] = is_footer || is_grand_total || is_subtotal;
        if (marked[row]) {
            memset(group, 0, (size_t)t->columns * sizeof *group);
            continue;
        }
        add_row(t, row, all);
        add_row(t, row, group);
    }
    /* Now take the first row out of the sums, to see if it is theirs. */
    memset(all, 0, (size_t)t->columns * sizeof *all);
    for (int64_t row = 1; row < t->rows; row++)
        if (!marked[row])
            add_row(t, row, all);
    marked[0] = sums_up(t, 0, all, is_named_a_total(t, 0));
}

static void drop_rows(nn_table *t, const bool *marked)
{
    const size_t columns = (size_t)t->columns;
    nn_text lines = {""};
    int64_t kept = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        if (marked[row]) {
            nn_append(&lines, "%s%lld", kept < row ? ", " : "", (long long)t->lines[row]);
            continue;
        }
        if (kept < row) {
            t->lines[kept] = t->lines[row];
            memcpy(t->cells + kept * t->columns, t->cells + row * t->columns,
                   columns * sizeof *t->cells);
            memcpy(t->values + kept * t->columns, t->values + row * t->columns,
                   columns * sizeof *t->values);
        }
        kept++;
    }
    if (kept < t->rows)
        nn_append(
            &t->note,
            "%s: left out line%s %.200s, as totals of the other rows; --last-row LINE turns this "
            "off",
            t->path, t->rows - kept > 1 ? "s" : "", lines.text);
    t->rows = kept;
}

bool nn_table_drop_totals(nn_table *t, ad_error *error)
{
    column_total *totals = nn_allocate(2 * t->columns, sizeof *totals, error);
    bool *marked = nn_allocate(t->rows, sizeof(bool), error), ok = totals && marked;
    if (ok) {
        mark_totals(t, totals, totals + t->columns, marked);
        drop_rows(t, marked);
    }
    free(totals);
    free(marked);

    /* Its name alone gives away a total of rows that were filtered out. */
    for (int64_t column = 0; ok && t->rows > 2 && t->columns > 1 && column < t->columns; column++) {
        const char *cell = nn_table_text(t, t->rows - 1, column);
        if (nn_is_listed(cell, strlen(cell), "total|totals|grand total") &&
            !same(cell, nn_table_text(t, t->rows - 2, column)))
            return ad_error_set(
                error, "line %lld is a total, not a row; delete it, or pass --last-row LINE",
                (long long)t->lines[t->rows - 1]);
    }
    return ok;
}
