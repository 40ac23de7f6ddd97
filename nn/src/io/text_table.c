/* Finding the table in a text file: its delimiter, header, units and rows. The text is
 * taken as bytes, since numbers are ASCII in every encoding that spreadsheets write but UTF-16. */
#include "readers.h"
#include "records.h"

#include <iconv.h>

enum { SAMPLED_RECORDS = 200 };

static const struct {
    char mark;
    const char *name;
} delimiters[] = {{'\t', "tabs"}, {';', "semicolons"}, {' ', "spaces"}, {',', "commas"}};

static bool is_number(const char *cell)
{
    return isfinite(nn_parse_cell(cell, '.')) || isfinite(nn_parse_cell(cell, ',')) ||
           isfinite(nn_parse_grouped(cell, '.')) || isfinite(nn_parse_grouped(cell, ','));
}

static bool is_word(const char *cell)
{
    return !is_number(cell) && !isnan(nn_parse_cell(cell, '.'));
}

static int64_t count_cells(const record_list *list, const record *r, bool (*test)(const char *))
{
    int64_t count = 0;
    for (int64_t i = 0; i < r->count; i++)
        count += test(record_cell(list, r, i));
    return count;
}

/* The table's width: the number of cells in the records that hold the most numbers. Titles hold
 * few. */
typedef struct {
    int64_t columns, numbers;
    bool has_header;
} width;

static bool hides_a_delimiter(const char *cell)
{
    return strpbrk(cell, ",;") && !is_number(cell);
}

static width find_width(const record_list *list, nn_dialect d)
{
    int64_t numbers[NN_MAX_COLUMNS + 1] = {0};
    bool has_header[NN_MAX_COLUMNS + 1] = {false};
    width best = {0, INT64_MIN};
    for (int64_t i = 0, seen = 0; i < list->count && seen < SAMPLED_RECORDS; i++) {
        const record *r = &list->records[i];
        if (r->comment || r->line < d.header_line ||
            (r->line < d.first_line && r->line != d.header_line))
            continue;
        seen++;
        int64_t found = count_cells(list, r, is_number);
        has_header[r->count] |= found == 0 && numbers[r->count] <= 0;
        numbers[r->count] +=
            found - (d.delimiter == ' ' && found > 0 ? count_cells(list, r, hides_a_delimiter) : 0);
        if (numbers[r->count] >= best.numbers || r->count == best.columns)
            best = (width){r->count, numbers[r->count], has_header[r->count]};
    }
    return best;
}

/* The delimiter that yields a header above numbers, or else the most numbers. */
static bool find_delimiter(const char *text, size_t size, nn_dialect *d, ad_error *error)
{
    nn_dialect tried = *d;
    width most = {0};
    d->delimiter = ',';
    for (int i = 0; i < LENGTH(delimiters); i++) {
        record_list list;
        tried.delimiter = delimiters[i].mark;
        int64_t sampled = SAMPLED_RECORDS + d->header_line + d->first_line;
        width w = nn_split_records(&list, text, size, tried.delimiter, sampled, error)
                      ? find_width(&list, tried)
                      : (width){0};
        bool exhausted = list.exhausted;
        nn_record_list_destroy(&list);
        if (exhausted)
            return false;
        bool better = w.has_header != most.has_header ? w.has_header : w.numbers > most.numbers;
        if (w.columns > 1 && w.numbers > 0 && better) {
            d->delimiter = tried.delimiter;
            most = w;
        }
    }
    return true;
}

typedef struct {
    const record_list *list;
    int64_t columns;
    bool numeric[NN_MAX_COLUMNS]; /* judged by the last records, which are surely data */
    const record *header, *units, *first;
} layout;

static void judge_columns(layout *l)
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

static bool is_data(const layout *l, const record *r)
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
        return follows_a_gap(l, r) && next_row(l, r) && is_data(l, r + 1) &&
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
    for (; r < end && (r->comment || !is_data(l, r) || is_title_with_a_number(l, r)); r++)
        if (outranks(l, r, l->header))
            l->header = r;
    if (r == end && is_table_of_words(l))
        return true;
    if (r == end)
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

static bool place_header(layout *l, nn_dialect d, ad_error *error)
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

/* A row whose first cell is text may begin with # too. */
static bool reads_like_row(const layout *l, const record *r)
{
    return !l->numeric[0] && r->count == l->columns && is_data(l, r);
}

/* A record that is short lacks its first cells. */
static const char **cells_of(const layout *l, const record *r, ad_error *error)
{
    const char **cells = nn_allocate(l->columns, sizeof(char *), error);
    for (int64_t i = 0, lacking = l->columns - r->count; cells && i < l->columns; i++)
        cells[i] = i < lacking ? "" : nn_unprotected(record_cell(l->list, r, i - lacking));
    return cells;
}

/* An .xvg file names its first column in "@ xaxis label NAME", and the others in "@ s0 legend NAME"
 * and so on. Returns how many are named, and sets them unless `names` is NULL. */
static int64_t find_legends(const layout *l, const char **names)
{
    int64_t count = 0;
    for (const record *r = l->list->records; r < l->first; r++) {
        if (!r->directive || r->count != 3)
            continue;
        const char *subject = record_cell(l->list, r, 0), *property = record_cell(l->list, r, 1);
        if (count == l->columns || !(count == 0 ? same(subject, "xaxis") && same(property, "label")
                                                : *subject == 's' && same(property, "legend")))
            continue;
        if (names)
            names[count] = record_cell(l->list, r, 2);
        count++;
    }
    return count;
}

static bool take_names(nn_table *t, const layout *l, ad_error *error)
{
    if (!l->header && find_legends(l, NULL) == l->columns) {
        t->names = nn_allocate(l->columns, sizeof(char *), error);
        return t->names && find_legends(l, t->names);
    }
    return (!l->header || (t->names = cells_of(l, l->header, error))) &&
           (!l->units || (t->units = cells_of(l, l->units, error)));
}

static bool take_rows(nn_table *t, record_list *list, const layout *l, ad_error *error)
{
    t->columns = l->columns;
    t->row_shape = AD_SHAPE(t->columns);
    t->lines = nn_allocate(list->count, sizeof(int64_t), error);
    if (!t->lines || !take_names(t, l, error))
        return false;
    for (const record *r = l->first; r && r < list->records + list->count; r++) {
        if (t->dialect.last_line > 0 && r->line > t->dialect.last_line)
            break;
        if (r->comment && reads_like_row(l, r))
            return ad_error_set(error,
                                "line %lld begins like a comment but reads like a row; quote its "
                                "first cell, or delete it",
                                (long long)r->line);
        if (r->comment)
            continue;
        if (r->count != t->columns)
            return ad_error_set(error, "line %lld has %lld cells, and the other rows have %lld",
                                (long long)r->line, (long long)r->count, (long long)t->columns);
        for (int64_t i = 0; i < t->columns; i++)
            list->cells[t->rows * t->columns + i] =
                (size_t)(nn_unprotected(record_cell(list, r, i)) - list->text);
        t->lines[t->rows++] = r->line;
    }
    t->text = list->text;
    t->cells = list->cells;
    list->text = NULL;
    list->cells = NULL;
    return t->rows > 0 || ad_error_set(error, "it has no rows there");
}

/* One column of numbers such as 1,5 also splits into two at its commas, but its header does not. */
static bool may_be_one_column(const layout *l, char delimiter)
{
    const record *above = l->first > l->list->records ? l->first - 1 : NULL;
    if (delimiter != ',' || l->columns != 2 || !above || above->comment || above->count != 1)
        return false;
    const char *fraction = record_cell(l->list, l->first, l->first->count - 1);
    return strspn(fraction, "0123456789") == strlen(fraction);
}

static void describe(nn_table *t, const layout *l)
{
    for (int i = 0; i < LENGTH(delimiters); i++)
        if (delimiters[i].mark == t->dialect.delimiter)
            nn_append(&t->format, "separated by %s", delimiters[i].name);
    if (l->header)
        nn_append(&t->format, ", header on line %lld", (long long)l->header->line);
    else
        nn_append(&t->format, ", %s, from line %lld",
                  t->names ? "named by its legends" : "no header", (long long)l->first->line);
    if (l->units)
        nn_append(&t->format, ", units on line %lld", (long long)l->units->line);
}

static bool read_records(nn_table *t, record_list *list, bool guessed_delimiter, ad_error *error)
{
    if (list->count == 0)
        return ad_error_set(error, "it holds no rows of numbers");
    layout l = {.list = list, .columns = find_width(list, t->dialect).columns};
    judge_columns(&l);
    if (!place_header(&l, t->dialect, error))
        return false;
    if (guessed_delimiter && may_be_one_column(&l, t->dialect.delimiter))
        return ad_error_set(error, "its commas may separate two columns or mark decimals; pass "
                                   "--delimiter comma or --delimiter tab");
    if (!take_rows(t, list, &l, error))
        return false;
    describe(t, &l);
    return nn_table_read_numbers(t, error) &&
           (t->dialect.last_line > 0 || nn_table_drop_totals(t, error));
}

static bool parse_text(nn_table *t, const char *text, size_t size, nn_dialect d, ad_error *error)
{
    if (memchr(text, 0, size))
        return ad_error_set(error, "it is not a text table, a .npy array or an IDX file");
    t->dialect = d;
    if (!d.delimiter && !find_delimiter(text, size, &t->dialect, error))
        return false;
    record_list list;
    bool ok = nn_split_records(&list, text, size, t->dialect.delimiter, INT64_MAX, error) &&
              read_records(t, &list, !d.delimiter, error);
    nn_record_list_destroy(&list);
    return ok;
}

static bool parse_utf16(nn_table *t, const unsigned char *bytes, size_t size, nn_dialect d,
                        ad_error *error)
{
    size_t room = 2 * size;
    char *text = nn_allocate((int64_t)room, 1, error), *in = (char *)bytes, *out = text;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool ok = text &&
              ((intptr_t)converter != -1 && iconv(converter, &in, &size, &out, &room) != (size_t)-1
                   ? parse_text(t, text, (size_t)(out - text), d, error)
                   : ad_error_set(error, "its UTF-16 text is damaged"));
    if ((intptr_t)converter != -1)
        iconv_close(converter);
    free(text);
    return ok;
}

bool nn_table_parse(nn_table *t, const unsigned char *bytes, size_t size, nn_dialect d,
                    ad_error *error)
{
    if (size > (size_t)2 << 30)
        return ad_error_set(error, "a text table is at most 2 GiB; save it as .npy");
    if (size >= 2 && (memcmp(bytes, "\xFF\xFE", 2) == 0 || memcmp(bytes, "\xFE\xFF", 2) == 0))
        return parse_utf16(t, bytes, size, d, error);
    size_t mark = size >= 3 && memcmp(bytes, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return parse_text(t, (const char *)bytes + mark, size - mark, d, error);
}
