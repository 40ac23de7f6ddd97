#include "table.h"

#include <strings.h>

bool table_from_array(table *t, const array *a, ad_error *error)
{
    t->rows = a->shape.dims[0];
    t->columns = ad_shape_count(a->shape) / t->rows;
    if (t->columns > MEANFLOW_MAX_COLUMNS || a->shape.rank > 3)
        return ad_error_set(error, "a table has at most %d columns and 3 axes",
                            MEANFLOW_MAX_COLUMNS);
    t->row_shape = (ad_shape){a->shape.rank - 1, {a->shape.dims[1], a->shape.dims[2]}};
    t->values = allocate(t->rows * t->columns, sizeof(double), error);
    for (int64_t i = 0; t->values && i < t->rows * t->columns; i++)
        t->values[i] = array_value(a, array_offset(a, i));
    extend(&t->format, "an array %s", strchr(ad_describe(AD_F32, a->shape).text, '['));
    return t->values != NULL;
}

bool table_from_contents(table *t, const contents *file, dialect d, ad_error *error)
{
    t->checksum = contents_checksum(file);
    array a;
    bool ok =
        is_array(file->bytes, file->size)
            ? array_parse(&a, file->bytes, file->size, error) && table_from_array(t, &a, error)
            : check_format(file, error) && table_from_text(t, file->bytes, file->size, d, error);
    return ok || ad_error_prefix(error, "%s", t->path);
}

bool table_open(table *t, const char *path, dialect d, ad_error *error)
{
    t->path = path;
    if (is_builtin(path))
        return table_from_builtin(t, path, error);
    contents file;
    bool ok = contents_open(&file, path, error) && table_from_contents(t, &file, d, error);
    contents_close(&file);
    return ok;
}

void table_destroy(table *t)
{
    free(t->values);
    free(t->names);
    free(t->units);
    free(t->text);
    free(t->cells);
    free(t->lines);
    *t = (table){0};
}

phrase table_cell(const table *t, int64_t row, int64_t column)
{
    phrase cell = {""};
    if (t->cells)
        extend(&cell, "%s", unprotected(table_text(t, row, column)));
    else
        extend(&cell, "%.15g", table_value(t, row, column));
    return cell;
}

phrase table_column_name(const table *t, int64_t column)
{
    phrase name = {""};
    if (t->names && *t->names[column])
        extend(&name, "%s", t->names[column]);
    else
        extend(&name, "column_%lld", (long long)column + 1);
    return name;
}

/* As 1,200 is among decimal points: a number that we cannot read, which must not pass for text. */
static bool is_foreign_number(const char *cell)
{
    cell += *cell == '-';
    const char *point = strchr(cell, '.');
    return *cell >= '0' && *cell <= '9' && cell[strspn(cell, "0123456789.,")] == '\0' &&
           (strchr(cell, ',') || point == strrchr(cell, '.'));
}

bool table_is_numeric(const table *t, int64_t column)
{
    int64_t numbers = 0, words = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        double value = table_value(t, row, column);
        bool is_word = isinf(value) && t->cells && !is_foreign_number(table_text(t, row, column));
        numbers += !isnan(value) && !is_word;
        words += is_word;
    }
    return numbers > 0 && numbers >= words;
}

static int count_named(const table *t, const char *name, int (*compare)(const char *, const char *),
                       int64_t *found)
{
    int count = 0;
    for (int64_t i = 0; i < t->columns; i++) {
        if (compare(table_column_name(t, i).text, name) == 0) {
            *found = i;
            count++;
        }
    }
    return count;
}

int64_t table_find(const table *t, const char *name, ad_error *error)
{
    int64_t found = -1;
    if (count_named(t, name, strcmp, &found) == 1)
        return found;
    int matches = count_named(t, name, strcasecmp, &found);
    if (matches == 1)
        return found;
    char *end;
    long long number = strtoll(name, &end, 10);
    if (matches == 0 && *end == '\0' && number >= 1 && number <= t->columns)
        return number - 1;

    phrase known = {""};
    for (int64_t i = 0; t->names && i < t->columns; i++)
        extend(&known, "%s%s", i ? ", " : ": ", table_column_name(t, i).text);
    ad_error_set(error, "%s has %s column '%s'; its columns are 1 to %lld%s", t->path,
                 matches ? "more than one" : "no", name, (long long)t->columns, known.text);
    return -1;
}

bool table_blame(const table *t, int64_t row, int64_t column, ad_error *error)
{
    phrase name = {""};
    if (t->names)
        extend(&name, " (%.60s)", t->names[column]);
    return ad_error_prefix(error, "%s: %s %lld, column %lld%s", t->path, t->lines ? "line" : "row",
                           (long long)(t->lines ? t->lines[row] : row + 1), (long long)column + 1,
                           name.text);
}

static bool looks_like_formula(const char *text)
{
    return *text && strchr("=+-@\t\r", *text) && !isfinite(parse_cell(text, '.'));
}

void write_text_cell(FILE *stream, const char *text)
{
    const char *quote = strpbrk(text, ",;\"\t\r\n#%") ? "\"" : "";
    fprintf(stream, "%s%s", quote, looks_like_formula(text) ? "'" : "");
    for (; *text; text++) {
        if (*text == '"')
            fputc('"', stream);
        fputc(*text, stream);
    }
    fputs(quote, stream);
}

const char *unprotected(const char *cell)
{
    return cell + (*cell == '\'' && looks_like_formula(cell + 1));
}
