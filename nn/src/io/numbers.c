/* From a text table's cells to its numbers. */
#include "readers.h"

/* What the cells show of a point, and of a comma, as the decimal mark. */
typedef struct {
    int64_t seen;
    bool is_sure;      /* a cell can be read no other way, as 1.5 and 0.123 */
    bool other_groups; /* so too a cell in which the other mark sets thousands apart, as 1,234.5 */
    const char *example;
} evidence;

static void weigh_cell(const char *cell, evidence marks[2])
{
    bool plain[2], grouped[2];
    for (int i = 0; i < 2; i++) {
        plain[i] = isfinite(nn_parse_cell(cell, ".,"[i]));
        grouped[i] = isfinite(nn_parse_grouped(cell, ".,"[i]));
    }
    for (int i = 0; i < 2; i++) {
        bool is_sure = !plain[!i] && !grouped[!i];
        if (!plain[i] && !(grouped[i] && is_sure))
            continue;
        marks[i].seen++;
        marks[i].is_sure |= is_sure;
        marks[i].other_groups |= is_sure && strchr(cell, ".,"[!i]);
        marks[i].example = cell;
    }
}

/* The mark that is sure, or else the commoner. If it is not sure, it must be the one to expect: a
 * comma between semicolons, and elsewhere a point. */
static bool find_decimal(nn_table *t, bool *marks_group, ad_error *error)
{
    enum { ENOUGH = 100000 };
    evidence marks[2] = {{0}};
    for (int64_t i = 0; i < t->rows * t->columns && marks[0].seen + marks[1].seen < ENOUGH; i++)
        if (strpbrk(t->text + t->cells[i], ".,"))
            weigh_cell(t->text + t->cells[i], marks);
    bool comma =
        marks[0].is_sure != marks[1].is_sure ? marks[1].is_sure : marks[1].seen > marks[0].seen;
    const evidence found = marks[comma];
    t->dialect.decimal = comma ? ',' : '.';
    bool is_expected = comma == (t->dialect.delimiter == ';');
    *marks_group =
        found.other_groups || (found.is_sure && is_expected && t->dialect.delimiter != '\t');
    if (!found.example || found.is_sure || is_expected)
        return true;
    return ad_error_set(error,
                        "the mark in '%s' may be for decimals or for thousands; pass --decimal "
                        "point or --decimal comma",
                        found.example);
}

static bool is_named_missing(const char *cell, const char *words)
{
    for (size_t length = strlen(cell); words; words = strchr(words, ',')) {
        words += strspn(words, ", ");
        if (strncmp(words, cell, length) == 0 && (words[length] == ',' || !words[length]))
            return true;
    }
    return false;
}

static double parse_value(const char *cell, const nn_dialect *d, bool marks_group,
                          const char **grouped)
{
    double value = nn_parse_cell(cell, d->decimal);
    if (isinf(value) && (marks_group || !strchr(cell, d->decimal == ',' ? '.' : ','))) {
        value = nn_parse_grouped(cell, d->decimal);
        *grouped = isfinite(value) ? cell : *grouped;
    }
    if (!d->missing || !*cell)
        return value;
    return is_named_missing(cell, d->missing) ? NAN : isnan(value) ? INFINITY : value;
}

bool nn_table_read_numbers(nn_table *t, ad_error *error)
{
    bool marks_group = true; /* whether the mark that is not the decimal one sets thousands apart */
    if (!t->dialect.decimal && !find_decimal(t, &marks_group, error))
        return false;
    t->values = nn_allocate(t->rows * t->columns, sizeof(double), error);
    const char *grouped = NULL;
    for (int64_t i = 0; t->values && i < t->rows * t->columns; i++)
        t->values[i] = parse_value(t->text + t->cells[i], &t->dialect, marks_group, &grouped);
    if (t->dialect.decimal == ',')
        nn_append(&t->format, ", with decimal commas");
    if (grouped)
        nn_append(&t->format, ", with thousands set apart as in %s", grouped);
    return t->values != NULL;
}
