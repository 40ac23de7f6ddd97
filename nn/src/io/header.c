#include "header.h"

void nn_judge_columns(layout *l)
{
    for (int64_t column = 0; column < l->columns; column++) {
        int64_t numbers = 0, words = 0;
        for (int64_t i = l->list->count - 1; i >= 0 && i >= l->list->count - SAMPLED_RECORDS; i--) {
            const record *r = &l->list->records[i];
            if (!r->comment && r->count == l->columns) {
                numbers += is_number(record_cell(l->list, r, column));
                words += is_word(record_cell(l->list, r, column));
            }
        }
        l->numeric[column] = numbers > 0 && numbers >= words;
    }
}

static const record *next_row(const layout *l, const record *r)
{
    const record *next = r + 1;
    return next < l->list->records + l->list->count && next->count == l->columns ? next : NULL;
}

/* pandas heads unnamed columns 0, 1, 2, and so on. Above its index or above fractions, that is no
 * row of data. */
static bool is_numbered_header(const layout *l, const record *r)
{
    const record *next = next_row(l, r);
    bool indexed = next && !*record_cell(l->list, r, 0) && same(record_cell(l->list, next, 0), "0");
    int64_t numbered = 0;
    for (int64_t i = indexed; next && i < r->count && is_number(record_cell(l->list, r, i));
         i++, numbered++) {
        const char *cell = record_cell(l->list, r, i);
        if (strpbrk(cell, ".,") || nn_parse_cell(cell, '.') != (double)numbered ||
            !(indexed || strpbrk(record_cell(l->list, next, i), ".,")))
            return false;
    }
    return numbered >= 2 - indexed && numbered == count_cells(l->list, r, is_number);
}

/* Whether a first row of rising whole numbers, such as years or wavelengths, is unlike the rows
 * below it in every numeric column. */
static bool may_be_header(const layout *l, const record *r)
{
    double previous = -INFINITY;
    int64_t columns = 0;
    for (int64_t i = 0; i < l->columns; i++) {
        if (!l->numeric[i])
            continue;
        double value = nn_parse_cell(record_cell(l->list, r, i), '.'), low = INFINITY,
               high = -INFINITY;
        int64_t rows = 0, fractions = 0;
        for (const record *below = next_row(l, r); below && rows < SAMPLED_RECORDS;
             below = next_row(l, below), rows++) {
            const char *cell = record_cell(l->list, below, i);
            fractions += strpbrk(cell, ".,") != NULL;
            low = fmin(low, nn_parse_cell(cell, '.'));
            high = fmax(high, nn_parse_cell(cell, '.'));
        }
        bool far =
            rows >= 2 && isfinite(high) && fmax(low - value, value - high) > 2 * (high - low);
        if (strpbrk(record_cell(l->list, r, i), ".,") || !(value > previous) ||
            !(far || (rows >= 2 && fractions == rows)))
            return false;
        previous = value;
        columns++;
    }
    return columns >= 2 || (columns == 1 && previous == 0);
}

/* R leaves the column of row names without a name. */
static bool lacks_row_names(const layout *l, const record *above, const record *r)
{
    const record *next = next_row(l, r);
    bool numbered =
        next && same(record_cell(l->list, r, 0), "1") && same(record_cell(l->list, next, 0), "2");
    return !above->comment && above->count == l->columns - 1 &&
           count_cells(l->list, above, is_word) == above->count &&
           (numbered || (!l->numeric[0] && above->count > 1));
}

bool nn_is_data(const layout *l, const record *r)
{
    if (r->count != l->columns) /* a ragged row, rather than a title */
        return r->count > 0 && count_cells(l->list, r, is_number) == r->count;
    for (int64_t i = 0; i < l->columns; i++)
        if (l->numeric[i] && is_number(record_cell(l->list, r, i)))
            return !is_numbered_header(l, r);
    return false;
}

static bool is_filled(const char *cell)
{
    return *cell != '\0';
}

static bool has_a_space(const char *cell)
{
    return strchr(cell, ' ') != NULL;
}

static bool is_units(const layout *l, const record *r)
{
    if (r->comment || r->count != l->columns)
        return false;
    bool has_word = false;
    for (int64_t i = 0; i < l->columns; i++) {
        const char *cell = record_cell(l->list, r, i);
        if (!l->numeric[i] || isnan(nn_parse_cell(cell, '.')))
            continue;
        if (!nn_is_unit(cell) || (is_number(cell) && !same(cell, "1")))
            return false;
        has_word |= !same(cell, "1");
    }
    return has_word;
}

/* A blank line, or a row of empty cells, sets a title apart. */
static bool follows_a_gap(const layout *l, const record *r)
{
    return r[-1].line < r->line - 1 || count_cells(l->list, r - 1, is_filled) == 0;
}

/* Single letters that all differ, such as a, b, are more likely names. */
static bool is_surely_units(const layout *l, const record *r)
{
    bool may_be_names = true;
    for (int64_t i = 0; i < r->count; i++) {
        const char *cell = record_cell(l->list, r, i);
        may_be_names &=
            strlen(cell) <= 1 && (i == 0 || !same(cell, record_cell(l->list, r, i - 1)));
    }
    return !may_be_names && is_units(l, r);
}

static bool is_full_of_words(const layout *l, const record *r)
{
    return r->count == l->columns &&
           count_cells(l->list, r, is_word) + !*record_cell(l->list, r, 0) == l->columns;
}

/* Whether a record makes a better header than the best one above it. */
static bool outranks(const layout *l, const record *r, const record *best)
{
    bool names = r->count == l->columns &&
                 (count_cells(l->list, r, is_word) > 0 || is_numbered_header(l, r));
    if (!names || r->directive || !best)
        return names && !r->comment;
    bool is_next = best + 1 == r && count_cells(l->list, best, is_filled) > 1;
    if (is_next && (follows_a_gap(l, r) ? is_surely_units(l, r) : is_units(l, r)))
        return false;
    if (r->comment) /* as in a title, a gap, and "# lat,lon" just above the rows */
        return follows_a_gap(l, r) && next_row(l, r) && nn_is_data(l, r + 1) &&
               is_full_of_words(l, r) && count_cells(l->list, best, has_a_space) > 0 &&
               count_cells(l->list, r, has_a_space) == 0;
    return count_cells(l->list, r, is_filled) > count_cells(l->list, best, is_filled) ||
           (follows_a_gap(l, r) && is_full_of_words(l, r));
}

/* As "Floods, 1985" is, above a gap and a header. */
static bool is_title_with_a_number(const layout *l, const record *r)
{
    const record *next = next_row(l, r);
    return next && !next->comment && count_cells(l->list, r, is_word) > 0 && !l->header &&
           follows_a_gap(l, next) && is_full_of_words(l, next);
}

/* Without any number, as in a survey, the header is the first record that is full of words. Rows of
 * one width must follow, which prose does not have. */
static bool is_table_of_words(layout *l)
{
    const record *r = l->list->records, *end = r + l->list->count;
    while (r < end && (r->comment || !is_full_of_words(l, r)))
        r++;
    for (const record *row = r; row < end; row++)
        if (!row->comment && row->count != l->columns)
            return false;
    l->header = r;
    l->first = r + 1;
    return end - r > 1;
}

/* The header is the first of the fullest records above the data, unless a gap leads to a full one.
 * Every record below it is data, or units. Failing that, it is the record or comment just above the
 * data. */
static bool find_header(layout *l, ad_error *error)
{
    const record *r = l->list->records, *end = r + l->list->count;
    for (; r < end && (r->comment || !nn_is_data(l, r) || is_title_with_a_number(l, r)); r++)
        if (outranks(l, r, l->header))
            l->header = r;
    if (r == end && is_table_of_words(l))
        return true;
    if (!r || r == end)
        return ad_error_set(error, "it holds no rows of numbers; if a preamble hides them, pass "
                                   "--header LINE or --first-row LINE");
    l->first = l->header ? l->header + 1 : r;
    if (l->header)
        return true;
    while (l->first > l->list->records && !l->first[-1].comment &&
           l->first[-1].count == l->columns) /* all missing */
        l->first--;
    const record *above = l->first > l->list->records ? l->first - 1 : NULL;
    if (above && r->count == l->columns &&
        (above->comment ? !above->directive && above->count == l->columns &&
                              count_cells(l->list, above, is_number) == 0
                        : lacks_row_names(l, above, r)))
        l->header = above;
    return l->header || r->count != l->columns || !may_be_header(l, r) ||
           ad_error_set(error,
                        "line %lld may be a header or a row; pass --header %lld or --header none",
                        (long long)r->line, (long long)r->line);
}

/* The first record at or after a line; NULL if there is none. */
static const record *record_at(const record_list *list, int64_t line)
{
    for (int64_t i = 0; i < list->count; i++)
        if (list->records[i].line >= line)
            return &list->records[i];
    return NULL;
}

bool nn_place_header(layout *l, nn_dialect d, ad_error *error)
{
    if (d.header_line == 0 && !find_header(l, error))
        return false;
    if (d.header_line > 0) {
        l->header = record_at(l->list, d.header_line);
        if (!l->header || l->header->line != d.header_line || l->header->count < l->columns - 1 ||
            l->header->count > l->columns)
            return ad_error_set(error, "line %lld is no header for %lld columns",
                                (long long)d.header_line, (long long)l->columns);
    }
    if (d.header_line != 0 || d.first_line > 0)
        l->first =
            record_at(l->list, d.first_line > d.header_line ? d.first_line : d.header_line + 1);
    if (!l->first || l->first == l->list->records + l->list->count)
        return ad_error_set(error, "it has no rows there");
    if (l->header && l->header + 1 < l->list->records + l->list->count &&
        is_units(l, l->header + 1) && d.first_line != l->header[1].line) {
        l->units = l->header + 1;
        l->first += l->first == l->units;
    }
    return true;
}
