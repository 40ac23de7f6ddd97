/* Which columns make which factor of the manifold. */
#include "encoding.h"

#include <stdarg.h>

recognition refuse(const chooser *c, const char *format, ...)
{
    nn_text reason;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.text, sizeof reason.text, format, arguments);
    va_end(arguments);
    ad_error_set(c->error, "%s", reason.text);
    return REFUSED;
}

static bool claim(chooser *c, const int64_t *columns, int count)
{
    for (int i = 0; i < count; i++) {
        nn_text name = nn_table_column_name(c->table, columns[i]);
        if (c->taken[columns[i]])
            return ad_error_set(c->error, "the column %s is used twice", name.text);
        c->taken[columns[i]] = true;
        c->schema->columns[c->schema->column_count] =
            (meanflow_column){nn_duplicate(name.text, c->error), columns[i], .scale = 1};
        if (!c->schema->columns[c->schema->column_count++].name)
            return false;
    }
    return true;
}

recognition add_factor(chooser *c, const meanflow_encoding *encoding, const int64_t *columns,
                       int count)
{
    if (c->schema->factor_count == MEANFLOW_MAX_FACTORS)
        return refuse(c, "a product has at most %d factors", MEANFLOW_MAX_FACTORS);
    c->schema->factors[c->schema->factor_count++] =
        (meanflow_factor){.encoding = encoding, .columns = count, .weight = 1};
    return claim(c, columns, count) ? TAKEN : REFUSED;
}

static bool select_listed(const chooser *c, const char *text, selection *s)
{
    nn_words list;
    bool ok = nn_split(&list, text, ',', c->error) &&
              (list.count <= NN_MAX_COLUMNS ||
               ad_error_set(c->error, "more than %d columns are listed", NN_MAX_COLUMNS));
    for (s->count = 0; ok && s->count < list.count; s->count++) {
        s->at[s->count] = nn_table_find(c->table, list.items[s->count], c->error);
        ok = s->at[s->count] >= 0;
    }
    nn_words_destroy(&list);
    return ok;
}

bool find_by_names(const chooser *c, role first, int count, int64_t *found)
{
    const selection *among = &c->chosen;
    for (int wanted = 0; wanted < count; wanted++) {
        int matches = 0;
        for (int i = 0; i < among->count; i++) {
            if (!c->taken[among->at[i]] && c->roles[among->at[i]] == first + wanted) {
                found[wanted] = among->at[i];
                matches++;
            }
        }
        if (matches != 1)
            return false;
    }
    return true;
}

bool has_role(const chooser *c, role wanted)
{
    for (int i = 0; i < c->chosen.count; i++)
        if (c->roles[c->chosen.at[i]] == wanted)
            return true;
    return false;
}

recognition recognise_manifold(chooser *c, const char *name)
{
    nn_text needs = {""};
    recognition found = NOT_MINE;
    for (const meanflow_encoding *const *e = all_encodings; *e && found == NOT_MINE; e++)
        if (same((*e)->manifold, name) && (*e)->recognise_names)
            found = (*e)->recognise_names(c);
    for (const meanflow_encoding *const *e = all_encodings; *e && found == NOT_MINE; e++) {
        if (!same((*e)->manifold, name))
            continue;
        if ((*e)->recognise_count)
            found = (*e)->recognise_count(c);
        nn_append(&needs, "%s%s", *needs.text ? ", or " : "",
                  (*e)->takes ? (*e)->takes : (*e)->name);
    }
    if (found == NOT_MINE && *needs.text)
        return refuse(c, "%s takes %s, not %d columns; choose them with --columns", name,
                      needs.text, c->chosen.count);
    return found;
}

static bool choose_own_space(chooser *c, const char *name)
{
    if (!meanflow_find_space(c->options->extensions, name, NULL)) {
        nn_text known = {""};
        for (const meanflow_encoding *const *e = all_encodings; *e; e++)
            if ((*e)->manifold && !strstr(known.text, (*e)->manifold))
                nn_append(&known, "%s%s", *known.text ? ", " : "", (*e)->manifold);
        return ad_error_set(c->error, "there is no manifold '%s'; there are %s", name, known.text);
    }
    if (add_factor(c, &coordinates_encoding, c->chosen.at, c->chosen.count) == REFUSED)
        return false;
    snprintf(c->schema->factors[c->schema->factor_count - 1].space, MEANFLOW_WORD, "%s", name);
    return true;
}

static bool choose_factor(chooser *c, const char *name, const char *columns)
{
    c->listed = columns != NULL;
    c->chosen.count = 0;
    for (int i = 0; i < c->spare.count; i++)
        if (!c->taken[c->spare.at[i]])
            c->chosen.at[c->chosen.count++] = c->spare.at[i];
    if (c->listed && !select_listed(c, columns, &c->chosen))
        return false;
    if (c->chosen.count == 0)
        return ad_error_set(c->error, "%s has no numeric columns left for '%s'", c->table->path,
                            name);

    recognition found = recognise_manifold(c, name);
    return found == NOT_MINE ? choose_own_space(c, name) : found == TAKEN;
}

/* Without --manifold the columns are flat, unless their names say that they cannot be. */
static bool choose_unasked(chooser *c)
{
    const char *columns = c->options->columns;
    selection *s = &c->chosen;
    *s = c->spare;
    if (columns && !select_listed(c, columns, s))
        return false;
    bool on_earth = has_role(c, ROLE_LATITUDE) && has_role(c, ROLE_LONGITUDE);
    if (on_earth && s->count > 2)
        return ad_error_set(
            c->error,
            "%s has latitudes and longitudes, which are not flat. Pass --manifold sphere for them "
            "alone, "
            "--manifold sphere+euclidean to add the other columns, or --manifold euclidean",
            c->table->path);
    if (has_role(c, ROLE_QW))
        return ad_error_set(
            c->error,
            "%s has quaternions, which are not flat. Pass --manifold so3, se3 or euclidean",
            c->table->path);
    return choose_factor(c, on_earth ? "sphere" : "euclidean", columns);
}

static bool choose_factors(chooser *c)
{
    const meanflow_column_options *o = c->options;
    const char *manifold_text = o->manifold;
    if (!manifold_text)
        return choose_unasked(c);
    if (o->columns && strpbrk(manifold_text, "+:"))
        return ad_error_set(c->error, "a product lists its columns in --manifold, as in "
                                      "sphere:A,B+euclidean:C, not in --columns");
    nn_words factors;
    bool ok = nn_split(&factors, manifold_text, '+', c->error);
    for (int i = 0; ok && i < factors.count; i++) {
        char *columns = factors.items[i], *name = strsep(&columns, ":");
        ok = choose_factor(c, name, columns ? columns : o->columns);
    }
    nn_words_destroy(&factors);
    return ok;
}

static bool choose_all(chooser *c, selection *given)
{
    const nn_table *t = c->table;
    if (!select_listed(c, c->options->given, given))
        return false;
    find_roles(t, c->roles);
    if (c->options->label_column >= 0)
        c->taken[c->options->label_column] = true;
    for (int64_t column = 0; column < t->columns; column++) {
        bool is_given = false;
        for (int i = 0; i < given->count; i++)
            is_given |= given->at[i] == column;
        if (!is_given && !c->taken[column] && c->roles[column] != ROLE_INDEX &&
            nn_table_is_numeric(t, column))
            c->spare.at[c->spare.count++] = column;
    }
    c->schema->given = given->count;
    return choose_factors(c) && claim(c, given->at, given->count);
}

static bool choose_columns(meanflow_schema *schema, const nn_table *t,
                           const meanflow_column_options *options, ad_error *error)
{
    schema->columns = nn_allocate(t->columns, sizeof(meanflow_column), error);
    chooser *c = nn_allocate(1, sizeof *c, error);
    selection *given = nn_allocate(1, sizeof *given, error);
    bool ok = schema->columns && c && given;
    if (ok) {
        *c = (chooser){.schema = schema, .table = t, .options = options, .error = error};
        ok = choose_all(c, given);
    }
    free(c);
    free(given);
    return ok;
}

/* ---- Units ---- */

static bool is_flat(const meanflow_schema *schema, int64_t column)
{
    for (int i = 0; i < schema->factor_count; column -= schema->factors[i++].columns)
        if (column < schema->factors[i].columns)
            return schema->factors[i].encoding->can_be_positive;
    return true;
}

static bool mark_positive(meanflow_schema *schema, const nn_table *t, const char *names,
                          ad_error *error)
{
    nn_words list;
    bool ok = nn_split(&list, names, ',', error);
    for (int i = 0; ok && i < list.count; i++) {
        int64_t source = nn_table_find(t, list.items[i], error), column = 0;
        while (column < schema->column_count && schema->columns[column].source != source)
            column++;
        ok = source >= 0 &&
             ((column < schema->column_count && is_flat(schema, column)) ||
              ad_error_set(error,
                           "only a Euclidean or given column can be positive, and %s is neither",
                           list.items[i]));
        if (ok)
            schema->columns[column].positive = true;
    }
    nn_words_destroy(&list);
    return ok;
}

bool meanflow_infer_schema(meanflow_schema *schema, const nn_table *table,
                           const meanflow_column_options *options, ad_error *error)
{
    if (!choose_columns(schema, table, options, error) ||
        !mark_positive(schema, table, options->positive, error))
        return false;
    for (int64_t i = 0; i < schema->column_count; i++)
        for (int64_t j = 0; j < schema->column_count; j++)
            schema->columns[i].position += schema->columns[j].source < schema->columns[i].source;
    schema->source_columns = table->columns;
    schema->label_source = options->label_column;
    schema->row_shape =
        schema->column_count == table->columns ? table->row_shape : AD_SHAPE(schema->column_count);
    for (int i = 0; i < schema->factor_count; i++) {
        const meanflow_encoding *encoding = schema->factors[i].encoding;
        if (encoding->fit && !encoding->fit(factor_at(schema, i), table, options, error))
            return false;
    }
    standardise(table, schema->columns + schema->column_count - schema->given, schema->given);
    return true;
}

/* ---- A further table ---- */

void follow_names(placed_factor f, const nn_table *t, role first, int64_t *sources)
{
    if (same(nn_table_column_name(t, sources[0]).text, f.columns[0].name))
        return;
    role roles[NN_MAX_COLUMNS];
    find_roles(t, roles);
    int64_t found[NN_MAX_COLUMNS];
    for (int i = 0; i < f.count; i++) {
        int matches = 0;
        for (int64_t column = 0; column < t->columns; column++)
            if (roles[column] == first + i && matches++ == 0)
                found[i] = column;
        if (matches != 1)
            return;
    }
    memcpy(sources, found, (size_t)f.count * sizeof(int64_t));
}

bool meanflow_match_meanings(const meanflow_schema *schema, const nn_table *table, int64_t *sources,
                             ad_error *error)
{
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        if (f.factor->encoding->match &&
            !f.factor->encoding->match(f, table, sources + (f.columns - schema->columns), error))
            return false;
    }
    for (int64_t i = 0; i < schema->column_count; i++)
        for (int64_t j = 0; j < i; j++)
            if (sources[i] == sources[j])
                return ad_error_set(error,
                                    "%s: its columns are in another order than the training file's",
                                    table->path);
    return true;
}
