#include "rows.h"

enum { LONGEST_LABEL = 256 };

/* ---- Labels ---- */

static int natural_order(const void *a, const void *b)
{
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

/* As a label, "None" is more often a class than a gap. */
static bool label_is_missing(label_column labels, int64_t row, const char *text)
{
    return isnan(nn_table_value(labels.table, row, labels.column)) &&
           (labels.table->dialect.missing || !same(text, "None"));
}

/* Among short codes in capitals, such as DE and ZA or EU and APAC, NA is one more. */
static bool are_codes(const meanflow_schema *schema)
{
    bool any_of_two = false;
    for (int64_t i = 0; i < schema->classes; i++) {
        const char *name = schema->class_names[i];
        size_t length = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        if (name[length] != '\0' || length < 2 || length > 5 || same(name, "YES"))
            return false;
        any_of_two |= length == 2 || nn_is_listed(name, length, "EMEA|APAC");
    }
    return any_of_two;
}

/* pandas writes 1 as 1.0 once a column has a gap. */
static nn_text label_text(label_column labels, int64_t row)
{
    nn_text name = nn_table_cell(labels.table, row, labels.column);
    char *point = strchr(name.text, '.');
    if (point && strcmp(point, ".0") == 0 && isfinite(nn_parse_cell(name.text, '.')))
        *point = '\0';
    return name;
}

static char **find_class(const meanflow_schema *schema, const char *name)
{
    return bsearch(&name, schema->class_names, (size_t)schema->classes, sizeof(char *),
                   natural_order);
}

static bool add_class(meanflow_schema *schema, label_column labels, int64_t row, ad_error *error)
{
    nn_text name = label_text(labels, row);
    if (schema->classes == MEANFLOW_MAX_CLASSES || strlen(name.text) > LONGEST_LABEL) {
        ad_error_set(error,
                     "there can be %d classes, with names of up to %d bytes; real values "
                     "belong in --given",
                     MEANFLOW_MAX_CLASSES, LONGEST_LABEL);
        return nn_table_blame(labels.table, row, labels.column, error);
    }
    char *copy = nn_duplicate(name.text, error);
    if (!copy)
        return false;
    int64_t at = schema->classes++;
    for (; at > 0 && strverscmp(schema->class_names[at - 1], copy) > 0; at--)
        schema->class_names[at] = schema->class_names[at - 1];
    schema->class_names[at] = copy;
    return true;
}

bool find_classes(meanflow_schema *schema, label_column labels, ad_error *error)
{
    const nn_table *t = labels.table;
    schema->label_name = nn_duplicate(t->names || schema->label_source >= 0
                                          ? nn_table_column_name(t, labels.column).text
                                          : "label",
                                      error);
    schema->class_names = nn_allocate(MEANFLOW_MAX_CLASSES, sizeof(char *), error);
    if (!schema->label_name || !schema->class_names)
        return false;
    int64_t row_of_na = -1;
    for (int64_t row = 0; row < t->rows; row++) {
        nn_text name = label_text(labels, row);
        if (label_is_missing(labels, row, name.text))
            row_of_na = same(name.text, "NA") && !t->dialect.missing ? row : row_of_na;
        else if (!find_class(schema, name.text) && !add_class(schema, labels, row, error))
            return false;
    }
    if (schema->classes == 0)
        return ad_error_set(error, "%s: every label is missing", t->path);
    if (row_of_na < 0)
        return true;
    say(are_codes(schema) ? "%s: the label NA is taken as a class; --missing NA makes it a gap"
                          : "%s: the label NA is taken as a gap; --missing none makes it a class",
        t->path);
    return !are_codes(schema) || add_class(schema, labels, row_of_na, error);
}

bool read_label(const meanflow_schema *schema, label_column labels, int64_t row, int32_t *label,
                ad_error *error)
{
    nn_text name = label_text(labels, row);
    char **found = find_class(schema, name.text);
    *label = found ? (int32_t)(found - schema->class_names) : -1;
    if (found || label_is_missing(labels, row, name.text))
        return true;
    ad_error_set(error, "'%.60s' is none of the classes of the training data",
                 nn_printable(name.text).text);
    return nn_table_blame(labels.table, row, labels.column, error);
}

/* ---- Storage ---- */

bool row_store_create(row_store *rows, const meanflow_domain *domain, int64_t count,
                      ad_error *error)
{
    *rows = (row_store){count,
                        nn_allocate(count * domain->space.point_size, sizeof(float), error),
                        nn_allocate(count * domain->given, sizeof(float), error),
                        nn_allocate(count, sizeof(int32_t), error),
                        nn_allocate(count, sizeof(int64_t), error),
                        nn_allocate(count, sizeof(bool), error)};
    return rows->points && rows->given && rows->labels && rows->origins && rows->impossible;
}

void row_store_destroy(row_store *rows)
{
    free(rows->points);
    free(rows->given);
    free(rows->labels);
    free(rows->origins);
    free(rows->impossible);
    *rows = (row_store){0};
}

meanflow_data row_store_view(const row_store *rows, const meanflow_domain *domain, int64_t first,
                             int64_t count)
{
    return (meanflow_data){count, rows->points + first * domain->space.point_size,
                           rows->given + first * domain->given, rows->labels + first};
}

/* ---- Reading ---- */

bool match_columns(const meanflow_schema *schema, int64_t first, int64_t count, const nn_table *t,
                   int64_t *sources, int64_t *label, ad_error *error)
{
    const meanflow_column *columns = schema->columns + first;
    bool wants_label = label && schema->label_source >= 0,
         like_training = t->columns == schema->source_columns;
    bool by_name = t->names && (strncmp(columns[0].name, "column_", 7) != 0 ||
                                nn_table_find(t, columns[0].name, NULL) >= 0);
    if (!by_name && !like_training && t->columns != count + wants_label)
        return ad_error_set(error,
                            "%s has %lld columns; it needs a header, the %lld of the training "
                            "file, or just the %lld that are used",
                            t->path, (long long)t->columns, (long long)schema->source_columns,
                            (long long)count + wants_label);
    for (int64_t i = 0; i < count + wants_label; i++) {
        int64_t source = i < count ? columns[i].source : schema->label_source,
                place = wants_label && schema->label_source < source;
        for (int64_t j = 0; j < count; j++)
            place += columns[j].source < source;
        int64_t *found = i < count ? &sources[i] : label;
        const char *name = i < count ? columns[i].name : schema->label_name;
        bool in_place =
            like_training && (!by_name || same(nn_table_column_name(t, source).text, name));
        *found = in_place ? source : by_name ? nn_table_find(t, name, error) : place;
        if (*found < 0)
            return false;
    }
    return true;
}

bool read_number(const nn_table *t, int64_t row, int64_t column, double *value, ad_error *error)
{
    *value = nn_table_value(t, row, column);
    if (!isinf(*value))
        return true;
    ad_error_set(error, "'%.60s' is not a finite number%s",
                 nn_printable(nn_table_cell(t, row, column).text).text,
                 row == 0 && t->lines
                     ? "; if the rows begin later, pass --header LINE and --first-row LINE"
                     : "");
    return nn_table_blame(t, row, column, error);
}

static bool leaves_a_constant(const meanflow_schema *schema, const double *row)
{
    for (int64_t i = 0; i < schema->column_count - schema->given; i++) {
        const meanflow_column *c = &schema->columns[i];
        double constant = c->positive ? exp(c->offset) : c->offset;
        /* A file may hold the constant in float32. */
        if (c->scale == 0 && fabs(row[c->position] - constant) > 1e-7 * fabs(constant))
            return true;
    }
    return false;
}

bool encode_table(row_store *rows, const meanflow_schema *schema, const meanflow_domain *domain,
                  const nn_table *t, const int64_t *sources, label_column labels, ad_error *error)
{
    if (labels.table && labels.table->rows != t->rows)
        return ad_error_set(error, "%s has %lld rows, but %s has %lld labels", t->path,
                            (long long)t->rows, labels.table->path, (long long)labels.table->rows);
    if (!row_store_create(rows, domain, t->rows, error))
        return false;
    double values[NN_MAX_COLUMNS];
    rows->count = 0;
    for (int64_t row = 0; row < t->rows; row++) {
        int64_t at = rows->count, fault = 0;
        if (labels.table && !read_label(schema, labels, row, &rows->labels[at], error))
            return false;
        bool missing = rows->labels[at] < 0;
        for (int64_t i = 0; i < schema->column_count; i++) {
            if (!read_number(t, row, sources[i], &values[schema->columns[i].position], error))
                return false;
            missing |= isnan(values[schema->columns[i].position]) != 0;
        }
        if (missing)
            continue;
        if (!meanflow_encode(schema, values, rows->points + at * domain->space.point_size, &fault,
                             error) ||
            !meanflow_encode_given(schema, values, rows->given + at * domain->given, &fault, error))
            return nn_table_blame(t, row, sources[fault], error);
        rows->impossible[at] = leaves_a_constant(schema, values);
        rows->origins[rows->count++] = row;
    }
    if (rows->count == 0)
        return ad_error_set(
            error,
            "%s: every row has a missing value in the columns used; choose fewer with --columns",
            t->path);
    if (rows->count < t->rows)
        say("%s: skipped %lld of %lld rows, which have missing values", t->path,
            (long long)(t->rows - rows->count), (long long)t->rows);
    return true;
}
