/* A comparison as Markdown and as CSV. */
#include "common.h"
#include "results.h"

static const char markdown_start[] =
    "Means ± deviations over seeds. (n×) is the ratio to the floor, which real rows score.\n";

bool is_markdown_table(const char *path)
{
    return begins_with(path, markdown_start);
}

bool is_records_table(const char *path)
{
    return begins_with(path, "data,case,seed,subset,metric,");
}

static void write_escaped(FILE *stream, const char *text)
{
    for (; *text; text++)
        fprintf(stream, "%s%c", strchr("\\|*_`<>[]&", *text) ? "\\" : "", *text);
}

static const char *published(const results *r, int data, int variant, const char *metric)
{
    nn_text key = {""};
    nn_append(&key, "%s|%s|%s|", r->data[data].name, r->cases[variant].name, metric);
    for (int i = 0; i < r->call->line.count; i++)
        if (same(r->call->line.given[i].setting->name, "published") &&
            strncmp(r->call->line.given[i].value, key.text, strlen(key.text)) == 0)
            return r->call->line.given[i].value + strlen(key.text);
    return NULL;
}

/* About three significant digits. */
static int decimals_for(double value)
{
    return value == 0 || fabs(value) >= 100 ? 0 : fabs(value) >= 10 ? 1 : fabs(value) >= 1 ? 2 : 3;
}

typedef struct {
    int data;
    const char *metric, *title;
} column;

static void write_cell(FILE *stream, const results *r, column c, int variant, int64_t calls)
{
    summary s = summarise(r, c.data, variant, c.metric, calls);
    const char *figure = published(r, c.data, variant, c.metric);
    if (s.seeds > 0)
        fprintf(stream, " %.*f", decimals_for(s.mean), s.mean);
    if (s.seeds > 1 && s.deviation > 0)
        fprintf(stream, " ± %.*f", decimals_for(s.mean), s.deviation);
    if (s.seeds > 0 && strstr(c.metric, "mmd"))
        fprintf(stream, " (%.2f×)", s.mean / s.floor);
    if (s.seeds > 0 && figure) {
        fputs(" *paper ", stream);
        write_escaped(stream, figure);
        fputs("*", stream);
    }
    fputs(" |", stream);
}

/* The floor, or the score of the first case's prior. */
static double baseline(const results *r, column c, bool of_prior)
{
    for (int variant = 0; variant < r->case_count; variant++) {
        summary s = summarise(r, c.data, variant, c.metric, 0);
        if (s.seeds > 0)
            return of_prior ? s.prior : s.floor;
    }
    return NAN;
}

static void write_baseline(FILE *stream, const results *r, const column *columns, int count,
                           bool of_prior)
{
    bool any = false;
    for (int i = 0; i < count; i++)
        any |= !isnan(baseline(r, columns[i], of_prior));
    if (!any)
        return;
    fputs(of_prior ? "| noise alone |" : "| floor |", stream);
    for (int i = 0; i < count; i++) {
        double value = baseline(r, columns[i], of_prior);
        fprintf(stream, isnan(value) ? " |" : " %.*f |", decimals_for(value), value);
    }
    fputs("\n", stream);
}

static void write_row(FILE *stream, const results *r, const column *columns, int count, int variant,
                      int64_t calls, bool shows_calls)
{
    int seeds = 0;
    for (int i = 0; i < count; i++)
        seeds += summarise(r, columns[i].data, variant, columns[i].metric, calls).seeds;
    if (seeds == 0)
        return;
    fputs("| ", stream);
    write_escaped(stream, r->cases[variant].name);
    fprintf(stream, shows_calls ? ", %lld call%s |" : " |", (long long)calls, calls > 1 ? "s" : "");
    for (int i = 0; i < count; i++)
        write_cell(stream, r, columns[i], variant, calls);
    fputs("\n", stream);
}

static void write_table(FILE *stream, const results *r, const char *title, const column *columns,
                        int count, bool by_calls)
{
    int64_t calls[MOST_CALL_COUNTS];
    bool shows_calls = by_calls && (list_calls(r, -1, calls) > 1 || calls[0] > 1);
    fputs("\n| ", stream);
    write_escaped(stream, title);
    for (int i = 0; i < count; i++) {
        fputs(" | ", stream);
        write_escaped(stream, columns[i].title);
    }
    fputs(" |\n|---|", stream);
    for (int i = 0; i < count; i++)
        fputs("---|", stream);
    fputs("\n", stream);
    for (int variant = 0; variant < r->case_count; variant++)
        for (int i = 0, n = by_calls ? list_calls(r, variant, calls) : 1; i < n; i++)
            write_row(stream, r, columns, count, variant, by_calls ? calls[i] : 0, shows_calls);
    write_baseline(stream, r, columns, count, true);
    write_baseline(stream, r, columns, count, false);
}

static bool depends_on_calls(const results *r, const char *metric)
{
    const json_t *record;
    size_t i;
    json_array_foreach (r->records, i, record)
        if (same(json_string_value(json_object_get(record, "metric")), metric))
            return json_object_get(record, "nfe") != NULL;
    return false;
}

/* One data set makes one table of all metrics. Several make a table for each metric. */
bool write_markdown(FILE *stream, const void *context, ad_error *error)
{
    (void)error;
    const results *r = context;
    fputs(markdown_start, stream);
    column columns[MOST_NAMES];
    int count = 0;
    for (int m = 0; m < r->metrics.count; m++) {
        const char *metric = r->metrics.items[m];
        for (int data = 0; data < r->data_count && count < MOST_NAMES; data++)
            if (has_metric(r, data, metric))
                columns[count++] =
                    (column){data, metric, r->data_count == 1 ? metric : r->data[data].name};
        if (count > 0 && r->data_count > 1) {
            write_table(stream, r, metric, columns, count, depends_on_calls(r, metric));
            count = 0;
        }
    }
    if (count > 0)
        write_table(stream, r, r->data[0].name, columns, count, true);
    return true;
}

bool write_records(FILE *stream, const void *context, ad_error *error)
{
    (void)error;
    static const char *const keys[] = {"data", "case",  "seed",  "subset", "metric",
                                       "nfe",  "value", "floor", "prior",  "gamma"};
    for (int k = 0; k < LENGTH(keys); k++)
        fprintf(stream, "%s%c", keys[k], k + 1 < LENGTH(keys) ? ',' : '\n');
    const json_t *record;
    size_t i;
    json_array_foreach (((const results *)context)->records, i, record) {
        for (int k = 0; k < LENGTH(keys); k++) {
            const json_t *cell = json_object_get(record, keys[k]);
            if (json_is_string(cell))
                nn_write_csv_text(stream, json_string_value(cell));
            else if (json_is_number(cell))
                fprintf(stream, "%.6g", json_number_value(cell));
            fputc(k + 1 < LENGTH(keys) ? ',' : '\n', stream);
        }
    }
    return true;
}
