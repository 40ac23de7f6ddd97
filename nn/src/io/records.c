/* libcsv splits the fields. It is fed a line at a time, to number the lines and to keep a comment's
 * stray quotes from swallowing the rows below it. */
#include "records.h"

#include <csv.h>
#include <ctype.h>

typedef struct {
    record_list *list;
    char delimiter;
    record open;
    bool inside;
} splitter;

static void *reserve(splitter *s, void *items, int64_t *capacity, int64_t needed, size_t size)
{
    if (needed <= *capacity)
        return items;
    void *grown = realloc(items, (size_t)(2 * needed) * size);
    *capacity = grown ? 2 * needed : *capacity;
    s->list->exhausted |= !grown;
    return grown ? grown : items;
}

static void end_cell(void *field, size_t length, void *context)
{
    splitter *s = context;
    record_list *list = s->list;
    const char *text = field ? field : "";
    if ((!field && s->delimiter == ' ') || s->open.count > NN_MAX_COLUMNS)
        return;
    for (; length > 0 && *text == ' '; length--) /* padding inside quotes */
        text++;
    while (length > 0 && text[length - 1] == ' ')
        length--;
    list->text =
        reserve(s, list->text, &list->text_capacity, list->text_size + (int64_t)length + 1, 1);
    list->cells =
        reserve(s, list->cells, &list->cell_capacity, list->cell_count + 1, sizeof(size_t));
    if (s->list->exhausted)
        return;
    list->cells[list->cell_count++] = (size_t)list->text_size;
    memcpy(list->text + list->text_size, text, length);
    list->text_size += (int64_t)length;
    list->text[list->text_size++] = '\0';
    s->open.count++;
}

static void end_record(int terminator, void *context)
{
    (void)terminator;
    splitter *s = context;
    record_list *list = s->list;
    list->records = reserve(s, list->records, &list->capacity, list->count + 1, sizeof(record));
    if (!s->list->exhausted)
        list->records[list->count++] = s->open;
    s->inside = false;
}

static void parse(struct csv_parser *parser, splitter *s, const char *text, size_t length)
{
    s->list->exhausted |= csv_parse(parser, text, length, end_cell, end_record, s) != length;
}

static void feed(struct csv_parser *parser, splitter *s, const char *line, size_t length)
{
    while (length > 0) {
        const char *tab = s->delimiter == ' ' ? memchr(line, '\t', length) : NULL;
        size_t part = tab ? (size_t)(tab - line) : length;
        parse(parser, s, line, part);
        if (tab)
            parse(parser, s, " ", 1);
        line += part + (tab != NULL);
        length -= part + (tab != NULL);
    }
    parse(parser, s, "\n", 1);
}

/* A spreadsheet's error, in any language, as #DIV/0!, #NAME? and #N/A are; or the ##### of a cell
 * that was too narrow. */
static bool is_error_value(const char *cell, const char *end, char delimiter)
{
    size_t length = 0, hashes = 0, lower_case = 0;
    for (; cell + length < end && cell[length] != delimiter && cell[length] != ' '; length++) {
        hashes += cell[length] == '#';
        lower_case += islower((unsigned char)cell[length]) != 0;
    }
    if (cell + length < end && cell[length] != delimiter)
        return false;
    if (nn_is_listed(cell, length,
                     "#N/A|#NV|#N/D|#N/B|#N/V|#DIV/"
                     "0!|#VALUE!|#REF!|#NAME?|#NUM!|#NULL!|#Error|#GETTING_DATA"))
        return true;
    bool has_number = false;
    for (const char *c = cell + length; c < end; c++)
        has_number |= isdigit((unsigned char)*c) != 0;
    if (hashes == length)
        return has_number && length > 2 && delimiter != ' ';
    return has_number && lower_case == 0 && length > 3 && strchr("!?", cell[length - 1]);
}

/* As "@ title", "@TYPE xy", and the "&" that ends a set. A name such as @ann is none. */
static bool is_directive(const char *line, const char *end)
{
    size_t length = 0;
    while (line + length < end && line[length] != ' ' && line[length] != '\t')
        length++;
    return line + length < end ? nn_is_listed(line, length, "@|@type|@target|@with|@version")
                               : nn_is_listed(line, length, "&");
}

/* Opens a record at this line, and returns where its cells begin; NULL if it is blank. */
static const char *begin_record(splitter *s, const char *line, const char *end, int64_t number)
{
    const char *first = line;
    while (first < end && (*first == ' ' || *first == '\t'))
        first++;
    s->open = (record){.line = number, .first = s->list->cell_count};
    s->inside = first < end;
    if (!s->inside)
        return NULL;
    if (first == line || s->delimiter == ' ' || *line == ' ') {
        s->open.directive = (*first == '@' || *first == '&') && is_directive(first, end);
        s->open.comment = s->open.directive || *first == '%' ||
                          (*first == '#' && !is_error_value(first, end, s->delimiter));
    }
    return s->open.comment ? first + 1 : line;
}

bool nn_split_records(record_list *list, const char *text, size_t size, char delimiter,
                      int64_t most, ad_error *error)
{
    *list = (record_list){0};
    splitter s = {list, delimiter};
    struct csv_parser parser;
    csv_init(&parser, CSV_EMPTY_IS_NULL);
    csv_set_delim(&parser, (unsigned char)delimiter);
    csv_set_blk_size(&parser, 1 << 16);

    const char *stop = text + size;
    for (int64_t number = 1; text < stop && (most > 0 || s.inside) && !list->exhausted &&
                             s.open.count <= NN_MAX_COLUMNS;
         number++) {
        const char *end = text;
        while (end < stop && *end != '\n' && *end != '\r')
            end++;
        const char *start = s.inside ? text : begin_record(&s, text, end, number);
        if (start)
            feed(&parser, &s, start, (size_t)(end - start));
        if (s.open.comment) {
            csv_fini(&parser, end_cell, end_record, &s);
            s.inside = false;
        }
        most -= start && !s.inside && !s.open.comment;
        text = end + (stop - end >= 2 && end[0] == '\r' && end[1] == '\n' ? 2 : end < stop);
    }
    csv_free(&parser);
    if (list->exhausted)
        return ad_error_set(error, "out of memory at line %lld", (long long)s.open.line);
    if (s.open.count > NN_MAX_COLUMNS)
        return ad_error_set(error, "line %lld has more than %d columns", (long long)s.open.line,
                            NN_MAX_COLUMNS);
    return !s.inside || ad_error_set(error, "line %lld opens a quote that is never closed",
                                     (long long)s.open.line);
}

void nn_record_list_destroy(record_list *list)
{
    free(list->text);
    free(list->cells);
    free(list->records);
    *list = (record_list){0};
}
