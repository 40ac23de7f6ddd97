/* The report of `eval`, as text. */
#include "evaluation.h"

static const char *const keys[] = {"nfe", "value", "floor", "ratio", "prior", "shuffled", "gamma"};

static const char *text_in(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_figure(const json_t *result, const char *key)
{
    const json_t *figure = json_object_get(result, key);
    const int digits = same(key, "ratio") ? 3 : same(key, "nfe") ? 6 : 4;
    if (json_is_number(figure))
        printf(" %9.*g", digits, json_number_value(figure));
    else
        printf(" %9s", figure ? "undefined" : "");
}

static void print_result(const json_t *result, const bool *used)
{
    printf("  %-24s", text_in(result, "metric"));
    int last = LENGTH(keys) - 1;
    while (last > 0 && !json_object_get(result, keys[last]))
        last--;
    for (int k = 0; k <= last; k++)
        if (used[k])
            print_figure(result, keys[k]);
    if (text_in(result, "measure"))
        printf("  %s", text_in(result, "measure"));
    printf("\n");
}

/* Of a wide table's columns, only the worst are shown. */
static bool is_shown(const json_t *results, const json_t *result)
{
    enum { MOST_COLUMNS = 20 };
    if (!same(text_in(result, "subset"), SHAPES_SUBSET))
        return true;
    int worse = 0;
    for (size_t i = 0; i < json_array_size(results) && worse < MOST_COLUMNS; i++) {
        const json_t *other = json_array_get(results, i);
        worse += same(text_in(other, "subset"), SHAPES_SUBSET) &&
                 number_in(other, "value") > number_in(result, "value");
    }
    return worse < MOST_COLUMNS;
}

static void print_subset(const json_t *results, const char *subset)
{
    bool used[LENGTH(keys)] = {false};
    const json_t *result;
    size_t i;
    int hidden = 0;
    json_array_foreach (results, i, result)
        for (int k = 0; same(text_in(result, "subset"), subset) && k < LENGTH(keys); k++)
            used[k] |= json_object_get(result, keys[k]) != NULL;
    printf("\n%-26s", subset);
    for (int k = 0; k < LENGTH(keys); k++)
        if (used[k])
            printf(" %9s", keys[k]);
    printf("\n");
    json_array_foreach (results, i, result) {
        if (same(text_in(result, "subset"), subset) && is_shown(results, result))
            print_result(result, used);
        else
            hidden += same(text_in(result, "subset"), subset);
    }
    if (hidden > 0)
        printf("  and %d smaller ones, which --json lists\n", hidden);
}

void print_report(const json_t *report)
{
    const json_t *results = json_object_get(report, "results"), *result;
    if (text_in(report, "method"))
        printf("%s after %.0f steps", text_in(report, "method"), number_in(report, "steps"));
    else
        printf("%s", text_in(report, "samples"));
    printf(", against %.0f held-out rows\n", number_in(report, "test_rows"));
    json_t *printed = json_object();
    size_t i;
    json_array_foreach (results, i, result) {
        const char *subset = text_in(result, "subset");
        if (!json_object_get(printed, subset))
            print_subset(results, subset);
        json_object_set(printed, subset, json_true());
    }
    json_decref(printed);
    if (text_in(report, "verdict"))
        printf("\n%s\n", text_in(report, "verdict"));
}
