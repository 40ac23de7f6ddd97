/* Rows in the data's units to points on the manifold, and back. */
#include "encoding.h"

const meanflow_encoding *const all_encodings[] = {
#define ENCODING(name) &name##_encoding,
#include "list.h"
    NULL};

const meanflow_encoding *find_encoding(const char *name)
{
    const meanflow_encoding *const *encoding = all_encodings;
    while (*encoding && !same((*encoding)->name, name))
        encoding++;
    return *encoding;
}

void meanflow_schema_destroy(meanflow_schema *schema)
{
    for (int64_t i = 0; i < schema->column_count; i++)
        free(schema->columns[i].name);
    for (int64_t i = 0; i < schema->classes; i++)
        free(schema->class_names[i]);
    free(schema->columns);
    free(schema->class_names);
    free(schema->label_name);
    *schema = (meanflow_schema){0};
}

placed_factor factor_at(const meanflow_schema *schema, int index)
{
    placed_factor f = {.schema = schema,
                       .factor = &schema->factors[index],
                       .columns = schema->columns,
                       .count = schema->factors[index].columns};
    for (int i = 0; i < index; i++)
        f.columns += schema->factors[i].columns;
    return f;
}

int64_t size_of_factor(placed_factor f)
{
    return f.factor->encoding->size ? f.factor->encoding->size(f) : f.count;
}

bool meanflow_schema_reads(const meanflow_schema *schema, const char *option)
{
    for (int i = 0; i < schema->factor_count; i++)
        if (same(schema->factors[i].encoding->option, option))
            return true;
    return false;
}

bool meanflow_schema_domain(const meanflow_schema *schema, const meanflow_extensions *extensions,
                            manifold factors[MEANFLOW_MAX_FACTORS], meanflow_domain *domain,
                            ad_error *error)
{
    int count = 0;
    int64_t left = schema->column_count - schema->given;
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        const meanflow_encoding *encoding = f.factor->encoding;
        left -= f.count;
        if (f.count < encoding->fewest || (encoding->most > 0 && f.count > encoding->most) ||
            left < 0)
            return ad_error_set(error, "%lld columns do not make a factor of the kind '%s'",
                                (long long)f.count, encoding->name);
        if (size_of_factor(f) == 0)
            continue;
        if (!encoding->space(f, extensions, &factors[count], error))
            return false;
        factors[count++].weight = f.factor->weight;
    }
    if (count == 0)
        return ad_error_set(error,
                            "every modelled column is constant, so there is nothing to learn");
    *domain = (meanflow_domain){.space = count == 1 ? factors[0] : manifold_product(factors, count),
                                .image = schema->image.shape,
                                .given = schema->given,
                                .classes = schema->classes};
    return true;
}

/* ---- Encoding ---- */

static bool to_numbers(const meanflow_column *columns, int64_t count, const double *row, double *s,
                       int64_t *fault, ad_error *error)
{
    for (*fault = 0; *fault < count; ++*fault) {
        const meanflow_column *c = &columns[*fault];
        double value = row[c->position];
        if (c->positive && !(value > 0))
            return ad_error_set(error, "%g is not positive, as the column was declared", value);
        s[*fault] = c->scale == 0 ? 0 : ((c->positive ? log(value) : value) - c->offset) / c->scale;
        if (!(fabs(s[*fault]) < 1e18))
            return ad_error_set(error, "%g is not finite, or far too large", value);
    }
    *fault = 0;
    return true;
}

bool meanflow_encode(const meanflow_schema *schema, const double *row, float *point,
                     int64_t *column, ad_error *error)
{
    double s[NN_MAX_COLUMNS];
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        const meanflow_encoding *encoding = f.factor->encoding;
        if (f.count == 0)
            return ad_error_set(error, "a row of the kind '%s' has no columns to encode",
                                encoding->name);
        memset(s, 0, (size_t)f.count * sizeof(double));
        complaint fault = {.error = error};
        if (!to_numbers(f.columns, f.count, row, s, &fault.column, error) ||
            (encoding->encode && !encoding->encode(f, s, &fault))) {
            *column = fault.column + (f.columns - schema->columns);
            return false;
        }
        for (int64_t j = 0, size = size_of_factor(f); j < size; j++)
            *point++ = (float)s[j];
    }
    return true;
}

bool meanflow_encode_given(const meanflow_schema *schema, const double *row, float *given,
                           int64_t *column, ad_error *error)
{
    for (int64_t i = 0, fault; i < schema->given; i++) {
        double s = 0;
        *column = schema->column_count - schema->given + i;
        if (!to_numbers(schema->columns + *column, 1, row, &s, &fault, error))
            return false;
        given[i] = (float)s;
    }
    return true;
}

/* ---- Decoding ---- */

static void decode_plainly(placed_factor f, const float *x, double *s)
{
    for (int64_t i = 0; i < f.count; i++)
        s[i] = f.columns[i].scale == 0 ? 0 : *x++;
}

static double to_value(const meanflow_column *c, double s)
{
    double value = c->offset + c->scale * s;
    if (c->period > 0) {
        value -= c->period * floor((value - c->lowest) / c->period);
        return value >= c->lowest + c->period ? c->lowest : value;
    }
    return c->positive ? exp(value) : value;
}

void meanflow_decode(const meanflow_schema *schema, const float *point, double *row)
{
    double s[NN_MAX_COLUMNS];
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        memset(s, 0, (size_t)f.count * sizeof(double));
        if (f.factor->encoding->decode)
            f.factor->encoding->decode(f, point, f.count > 0 ? s : row);
        else
            decode_plainly(f, point, s);
        point += size_of_factor(f);
        for (int64_t j = 0; j < f.count; j++)
            row[f.columns[j].position] = to_value(&f.columns[j], s[j]);
    }
}

double meanflow_log_jacobian(const meanflow_schema *schema, const float *point)
{
    double sum = 0;
    for (int i = 0; i < schema->factor_count; i++) {
        const placed_factor f = factor_at(schema, i);
        if (f.factor->encoding->log_jacobian)
            sum += f.factor->encoding->log_jacobian(f, point);
        point += size_of_factor(f);
    }
    return sum;
}

static bool are_columns_equal(const meanflow_column *a, const meanflow_column *b)
{
    return same(a->name, b->name) && a->position == b->position && a->offset == b->offset &&
           a->scale == b->scale && a->positive == b->positive;
}

bool meanflow_schema_equal(const meanflow_schema *a, const meanflow_schema *b)
{
    bool equal = a->column_count == b->column_count && a->given == b->given &&
                 a->factor_count == b->factor_count && a->classes == b->classes &&
                 ad_shape_equal(a->image.shape, b->image.shape) &&
                 a->image.offset == b->image.offset && a->image.scale == b->image.scale;
    for (int64_t i = 0; equal && i < a->column_count; i++)
        equal = are_columns_equal(&a->columns[i], &b->columns[i]);
    /* Encodings that share `encode` and `space` differ only in how they find and fit columns. */
    for (int i = 0; equal && i < a->factor_count; i++) {
        const meanflow_factor *f = &a->factors[i], *g = &b->factors[i];
        equal = f->encoding->encode == g->encoding->encode &&
                f->encoding->space == g->encoding->space && f->columns == g->columns &&
                same(f->space, g->space);
    }
    for (int64_t i = 0; equal && i < a->classes; i++)
        equal = same(a->class_names[i], b->class_names[i]);
    return equal;
}
