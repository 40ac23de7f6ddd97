/* The units, ranges and scales of the chosen columns. */
#include "columns.h"
#include "names.h"
#include "options.h"

static const double degrees = 180 / AD_PI;

typedef struct {
    double low, high, mean, deviation;
} summary;

/* Over the readable cells. The others are reported when the rows are read. */
static summary summarise(const table *t, const meanflow_column *column)
{
    summary s = {INFINITY, -INFINITY};
    tally values = {0};
    for (int64_t row = 0; row < t->rows; row++) {
        double value = table_value(t, row, column->source);
        value = column->positive ? log(value) : value;
        if (!(fabs(value) < 1e150))
            continue;
        tally_add(&values, value);
        s.low = fmin(s.low, value);
        s.high = fmax(s.high, value);
    }
    s.mean = values.mean;
    s.deviation = s.high > s.low ? sqrt(values.squares / values.count) : 0;
    return s;
}

static void standardise(const table *t, meanflow_column *columns, int64_t count, bool one_scale)
{
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        summary s = summarise(t, &columns[i]);
        columns[i].offset = s.mean;
        columns[i].scale = s.deviation;
        squares += s.deviation * s.deviation;
    }
    for (int64_t i = 0; one_scale && i < count; i++)
        columns[i].scale = columns[i].scale > 0 ? sqrt(squares / 3) : 0;
}

/* Degrees in a radian or 1, from the values alone; 0 if they leave doubt. */
static double evident_unit(meanflow_encoding encoding, const table *t,
                           const meanflow_column *columns, int64_t count)
{
    const double turn = 2 * AD_PI * 1.001;
    double largest = 0, widest = 0;
    for (int64_t i = 0; i < count; i++) {
        summary s = summarise(t, &columns[i]);
        largest = fmax(largest, fmax(-s.low, s.high));
        widest = fmax(widest, s.high - s.low);
    }
    if (encoding == MEANFLOW_ROTATION_VECTOR) /* its length is an angle in radians by definition */
        return largest <= turn ? 1 : 0;
    if (encoding == MEANFLOW_LATITUDE_LONGITUDE) {
        summary latitude = summarise(t, &columns[0]);
        return largest > turn || fmax(-latitude.low, latitude.high) > turn / 4 ? degrees : 0;
    }
    if (largest > 2 * turn)
        return largest <= 360 ? degrees : 0;
    return largest <= turn && widest > 0.9 * turn && widest <= turn ? 1 : 0;
}

static bool set_angles(meanflow_encoding encoding, const table *t, meanflow_column *columns,
                       int64_t count, const char *asked, ad_error *error)
{
    double evident = evident_unit(encoding, t, columns, count);
    bool any_negative = false;
    for (int64_t i = encoding == MEANFLOW_LATITUDE_LONGITUDE; i < count; i++)
        any_negative |= summarise(t, &columns[i]).low < 0;
    for (int64_t i = 0; i < count; i++) {
        meanflow_column *c = &columns[i];
        double stated = stated_angle_unit(t, c->source);
        double own = encoding == MEANFLOW_ANGLES ? evident_unit(encoding, t, c, 1) : 0;
        c->scale = asked                   ? (same(asked, "degrees") ? degrees : 1)
                   : stated                ? stated
                   : own && own != evident ? 0
                                           : evident;
        if (c->scale == 0)
            return ad_error_set(error,
                                "%s: the values of %s leave their unit in doubt; pass --angles "
                                "degrees or --angles radians",
                                t->path, c->name);
        if (encoding == MEANFLOW_ROTATION_VECTOR ||
            (encoding == MEANFLOW_LATITUDE_LONGITUDE && i == 0))
            continue;
        c->period = c->scale == 1 ? 2 * AD_PI : 360;
        summary s = summarise(t, c);
        bool fits_signed = s.high <= c->period / 2 * 1.001;
        c->lowest =
            s.low < 0 || (fits_signed && (any_negative || encoding == MEANFLOW_LATITUDE_LONGITUDE))
                ? -c->period / 2
                : 0;
    }
    return true;
}

static bool is_flat(const meanflow_schema *schema, int64_t column)
{
    for (int i = 0; i < schema->factor_count; column -= schema->factors[i++].columns)
        if (column < schema->factors[i].columns)
            return schema->factors[i].encoding == MEANFLOW_EUCLIDEAN;
    return true;
}

static bool mark_positive(meanflow_schema *schema, const table *t, const char *names,
                          ad_error *error)
{
    word_list list;
    bool ok = split_list(&list, names, ',', error);
    for (int i = 0; ok && i < list.count; i++) {
        int64_t source = table_find(t, list.items[i], error), column = 0;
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
    word_list_destroy(&list);
    return ok;
}

bool choose_units(meanflow_schema *schema, const table *t, const column_options *options,
                  const bool *rigid, ad_error *error)
{
    if (!mark_positive(schema, t, options->positive, error))
        return false;
    meanflow_column *columns = schema->columns;
    for (int i = 0; i < schema->factor_count; columns += schema->factors[i++].columns) {
        const meanflow_factor *f = &schema->factors[i];
        if (f->encoding == MEANFLOW_EUCLIDEAN)
            standardise(t, columns, f->columns, rigid[i]);
        bool angular = f->encoding == MEANFLOW_ANGLES ||
                       f->encoding == MEANFLOW_LATITUDE_LONGITUDE ||
                       f->encoding == MEANFLOW_ROTATION_VECTOR;
        if (angular && !set_angles(f->encoding, t, columns, f->columns, options->angles, error))
            return false;
    }
    standardise(t, columns, schema->given, false);
    return true;
}

static void follow_names(const role *roles, int64_t columns, role first, int count,
                         int64_t *sources)
{
    int64_t found[4];
    for (int i = 0; i < count; i++) {
        int matches = 0;
        for (int64_t column = 0; column < columns; column++)
            if (roles[column] == first + i && matches++ == 0)
                found[i] = column;
        if (matches != 1)
            return;
    }
    memcpy(sources, found, (size_t)count * sizeof(int64_t));
}

bool match_meanings(const meanflow_schema *schema, const table *t, int64_t *sources,
                    ad_error *error)
{
    role roles[MEANFLOW_MAX_COLUMNS];
    find_roles(t, roles);
    int64_t first = 0;
    for (const meanflow_factor *f = schema->factors; f < schema->factors + schema->factor_count;
         first += f++->columns) {
        bool by_place =
            !same(table_column_name(t, sources[first]).text, schema->columns[first].name);
        if (by_place &&
            (f->encoding == MEANFLOW_LATITUDE_LONGITUDE || f->encoding == MEANFLOW_WXYZ))
            follow_names(roles, t->columns, f->columns == 2 ? ROLE_LATITUDE : ROLE_QW,
                         (int)f->columns, sources + first);
        for (int64_t i = first; f->encoding == MEANFLOW_ANGLES && i < first + f->columns; i++) {
            double unit = evident_unit(f->encoding, t, &(meanflow_column){.source = sources[i]}, 1);
            if (unit && (unit == 1) != (schema->columns[i].scale == 1) && t->rows >= 20)
                return ad_error_set(error, "%s: %s looks to be in %s, unlike the training data",
                                    t->path, schema->columns[i].name,
                                    unit == 1 ? "radians" : "degrees");
        }
    }
    for (int64_t i = 0; i < schema->column_count; i++)
        for (int64_t j = 0; j < i; j++)
            if (sources[i] == sources[j])
                return ad_error_set(error,
                                    "%s: its columns are in another order than the training file's",
                                    t->path);
    return true;
}
