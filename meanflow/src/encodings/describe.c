/* Saying and showing what a schema means. */
#include "encoding.h"

static void describe_columns(FILE *stream, const meanflow_column *columns, int64_t count)
{
    enum { MOST_SHOWN = 16 };
    for (int64_t i = 0; i < least(count, MOST_SHOWN); i++) {
        fprintf(stream, "%s%s", i ? ", " : "", nn_printable(columns[i].name).text);
        if (columns[i].scale == 0)
            fputs(" (constant)", stream);
        else if (columns[i].positive)
            fputs(" (positive)", stream);
    }
    if (count > MOST_SHOWN)
        fprintf(stream, " and %lld more", (long long)count - MOST_SHOWN);
}

void describe_by_name(placed_factor f, nn_text *line)
{
    nn_append(line, " as %s", f.factor->encoding->name);
}

void meanflow_describe_schema(FILE *stream, const meanflow_schema *schema)
{
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        const meanflow_encoding *encoding = f.factor->encoding;
        const char *name = encoding->shown_as ? encoding->shown_as : encoding->manifold;
        fprintf(stream, "%s: ", name ? name : f.factor->space);
        describe_columns(stream, f.columns, f.count);
        nn_text rest = {""};
        if (encoding->describe)
            encoding->describe(f, &rest);
        if (schema->factor_count > 1)
            nn_append(&rest, "; weight %.3g", f.factor->weight);
        fprintf(stream, "%s\n", rest.text);
    }
    if (schema->given > 0) {
        fputs("given: ", stream);
        describe_columns(stream, schema->columns + schema->column_count - schema->given,
                         schema->given);
        fputc('\n', stream);
    }
}

nn_text meanflow_measure(const meanflow_schema *schema)
{
    nn_text text = {""};
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        const char *measure =
            f.factor->encoding->measure ? f.factor->encoding->measure : "unit of each coordinate";
        nn_append(&text, "%sper ", i ? " and " : "");
        if (strncmp(measure, "UNIT", 4) == 0)
            nn_append(&text, "%s%s", f.columns->scale == 1 ? "radian" : "degree", measure + 4);
        else
            nn_append(&text, "%s", measure);
    }
    return text;
}

void add_view(meanflow_views *views, meanflow_view view)
{
    if (views->count < MEANFLOW_MAX_VIEWS)
        views->each[views->count++] = view;
}

void add_pairs(placed_factor f, meanflow_views *views)
{
    const meanflow_column *varying[2 * MEANFLOW_MAX_VIEWS];
    int found = 0;
    for (int64_t i = 0; i < f.count && found < LENGTH(varying); i++)
        if (f.columns[i].scale != 0)
            varying[found++] = &f.columns[i];
    if (found == 1)
        add_view(views, (meanflow_view){.x = varying[0],
                                        .x_label = varying[0]->name,
                                        .y_label = "share of rows"});
    for (int i = 0; found > 1 && i < found; i += 2) {
        /* An odd one out is drawn against the first. */
        const meanflow_column *x = varying[i + 1 < found ? i : 0],
                              *y = varying[i + 1 < found ? i + 1 : i];
        add_view(views, (meanflow_view){.x = x, .y = y, .x_label = x->name, .y_label = y->name});
    }
}

meanflow_views meanflow_choose_views(const meanflow_schema *schema)
{
    meanflow_views views = {0};
    int64_t first = 0;
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        if (f.factor->encoding->add_views)
            f.factor->encoding->add_views(f, first, &views);
        else
            add_pairs(f, &views);
        first += size_of_factor(f);
    }
    return views;
}
