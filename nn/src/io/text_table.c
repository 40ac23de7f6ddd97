/* Finding the table in a text file: its delimiter, names and rows. The text is
 * taken as bytes, since numbers are ASCII in every encoding that spreadsheets write but UTF-16. */
#include "header.h"

#include <iconv.h>

static const struct {
    char mark;
    const char *name;
} delimiters[] = {{'\t', "tabs"}, {';', "semicolons"}, {' ', "spaces"}, {',', "commas"}};

/* The table's width: the number of cells in the records that hold the most numbers. Titles hold
 * few. */
typedef struct {
    int64_t columns, numbers;
    int64_t records; /* that have this width */
    bool has_header;
} width;

static bool hides_a_delimiter(const char *cell)
{
    return strpbrk(cell, ",;") && !is_number(cell);
}

static width find_width(const record_list *list, nn_dialect d)
{
    int64_t numbers[NN_MAX_COLUMNS + 1] = {0}, records[NN_MAX_COLUMNS + 1] = {0};
    bool has_header[NN_MAX_COLUMNS + 1] = {false};
    width best = {.numbers = INT64_MIN};
    for (int64_t i = 0, seen = 0; i < list->count && seen < SAMPLED_RECORDS; i++) {
        const record *r = &list->records[i];
        if (r->comment || r->line < d.header_line ||
            (r->line < d.first_line && r->line != d.header_line))
            continue;
        seen++;
        records[r->count]++;
        int64_t found = count_cells(list, r, is_number);
        has_header[r->count] |= found == 0 && numbers[r->count] <= 0;
        numbers[r->count] +=
            found - (d.delimiter == ' ' && found > 0 ? count_cells(list, r, hides_a_delimiter) : 0);
        if (numbers[r->count] >= best.numbers || r->count == best.columns)
            best = (width){.columns = r->count,
                           .numbers = numbers[r->count],
                           .records = records[r->count],
                           .has_header = has_header[r->count]};
    }
    return best;
}

/* A header above numbers counts most, and then the most numbers. Among words alone it is the most
 * records of one width, and there a space is only part of a phrase. */
static bool splits_better(width w, width than, char delimiter)
{
    if (w.columns < 2 || w.numbers < 0)
        return false;
    if (w.numbers == 0)
        return delimiter != ' ' && than.numbers == 0 && w.records > than.records;
    if (than.numbers > 0 && w.has_header != than.has_header)
        return w.has_header;
    return w.numbers > than.numbers;
}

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
        if (splits_better(w, most, tried.delimiter)) {
            d->delimiter = tried.delimiter;
            most = w;
        }
    }
    return true;
}

/* A row whose first cell is text may begin with # too. */
static bool reads_like_row(const layout *l, const record *r)
{
    return !l->numeric[0] && r->count == l->columns && nn_is_data(l, r);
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
    nn_judge_columns(&l);
    if (!nn_place_header(&l, t->dialect, error))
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
