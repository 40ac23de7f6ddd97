/* Rows in the data's units to points on the manifold, and back. */
#include <dualtape/meanflow.h>

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How far a unit vector or a rotation matrix may be off: enough for files with two decimals. */
static const double tolerance = 0.02;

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

static const struct {
    const char *name;
    int64_t fewest, most; /* columns */
} encodings[] = {
    [MEANFLOW_EUCLIDEAN] = {"euclidean", 1, MEANFLOW_MAX_COLUMNS},
    [MEANFLOW_LATITUDE_LONGITUDE] = {"latitude and longitude", 2, 2},
    [MEANFLOW_UNIT_VECTOR] = {"unit vector", 2, MEANFLOW_MAX_COLUMNS},
    [MEANFLOW_ANGLES] = {"angles", 1, MEANFLOW_MAX_COLUMNS},
    [MEANFLOW_WXYZ] = {"quaternion w, x, y, z", 4, 4},
    [MEANFLOW_MATRIX] = {"rotation matrix", 9, 9},
    [MEANFLOW_ROTATION_VECTOR] = {"rotation vector", 3, 3},
    [MEANFLOW_COORDINATES] = {"coordinates", 1, MEANFLOW_MAX_COLUMNS},
};

const char *meanflow_encoding_name(meanflow_encoding encoding)
{
    return (unsigned)encoding <= MEANFLOW_COORDINATES ? encodings[encoding].name : NULL;
}

int64_t meanflow_factor_size(const meanflow_factor *factor, const meanflow_column *columns)
{
    if (factor->encoding == MEANFLOW_LATITUDE_LONGITUDE)
        return 3;
    if (factor->encoding == MEANFLOW_MATRIX || factor->encoding == MEANFLOW_ROTATION_VECTOR)
        return 4;
    int64_t size = factor->columns;
    for (int64_t i = 0; factor->encoding == MEANFLOW_EUCLIDEAN && i < factor->columns; i++)
        size -= columns[i].scale == 0;
    return size;
}

static bool make_factor(const meanflow_factor *factor, int64_t size,
                        const meanflow_extensions *extensions, manifold *made, ad_error *error)
{
    if (factor->encoding == MEANFLOW_COORDINATES) {
        const meanflow_space *space = meanflow_find_space(extensions, factor->space, error);
        if (!space)
            return false;
        *made = space->make(size);
    } else {
        *made = factor->encoding == MEANFLOW_EUCLIDEAN ? manifold_euclidean(size)
                : factor->encoding == MEANFLOW_ANGLES  ? manifold_torus(size)
                : factor->encoding < MEANFLOW_ANGLES   ? manifold_sphere(size - 1)
                                                       : manifold_so3();
    }
    made->weight = factor->weight;
    return made->point_size == size ||
           ad_error_set(error, "the manifold %s cannot have %lld coordinates", factor->space,
                        (long long)size);
}

bool meanflow_schema_domain(const meanflow_schema *schema, const meanflow_extensions *extensions,
                            manifold factors[MEANFLOW_MAX_FACTORS], meanflow_domain *domain,
                            ad_error *error)
{
    *domain = (meanflow_domain){manifold_euclidean(ad_shape_count(schema->image.shape)),
                                schema->image.shape, schema->given, schema->classes};
    if (schema->image.shape.rank > 0)
        return true;
    int count = 0;
    int64_t first = 0;
    for (const meanflow_factor *f = schema->factors; f < schema->factors + schema->factor_count;
         first += f++->columns) {
        if (f->columns < encodings[f->encoding].fewest ||
            f->columns > encodings[f->encoding].most ||
            first + f->columns > schema->column_count - schema->given)
            return ad_error_set(error, "%lld columns do not make a factor of the kind '%s'",
                                (long long)f->columns, encodings[f->encoding].name);
        int64_t size = meanflow_factor_size(f, schema->columns + first);
        if (size > 0 && !make_factor(f, size, extensions, &factors[count++], error))
            return false;
    }
    if (count == 0)
        return ad_error_set(error,
                            "every modelled column is constant, so there is nothing to learn");
    domain->space = count == 1 ? factors[0] : manifold_product(factors, count);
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

static bool normalise(double *s, int64_t count, const char *what, ad_error *error)
{
    double length = 0;
    for (int64_t i = 0; i < count; i++)
        length = hypot(length, s[i]);
    for (int64_t i = 0; i < count; i++)
        s[i] /= length;
    return fabs(length - 1) <= tolerance ||
           ad_error_set(error, "the %s has length %g, not 1", what, length);
}

static bool from_matrix(double *s, ad_error *error)
{
    double wxyz[4], nearest[9];
    manifold_wxyz_from_matrix(s, wxyz);
    manifold_wxyz_to_matrix(wxyz, nearest);
    for (int i = 0; i < 9; i++)
        if (!(fabs(s[i] - nearest[i]) <= tolerance))
            return ad_error_set(
                error, "the matrix is no rotation: it must be orthogonal, with determinant 1");
    for (int i = 0; i < 4; i++)
        s[i] = wxyz[i];
    return true;
}

static bool from_latitude_longitude(const meanflow_column *columns, double *s, int64_t *fault,
                                    ad_error *error)
{
    const double latitude = s[0], longitude = s[1], slack = 1 + 1e-6;
    if (fabs(latitude) > AD_PI / 2 * slack)
        return ad_error_set(error, "the latitude %g lies beyond a pole",
                            latitude * columns[0].scale);
    *fault = 1;
    if (fabs(longitude) > 2 * AD_PI * slack)
        return ad_error_set(error, "the longitude %g is more than a whole turn",
                            longitude * columns[1].scale);
    s[0] = cos(latitude) * cos(longitude);
    s[1] = cos(latitude) * sin(longitude);
    s[2] = sin(latitude);
    return true;
}

/* In place: a factor's numbers become its coordinates. */
static bool to_coordinates(const meanflow_factor *factor, const meanflow_column *columns, double *s,
                           int64_t *fault, ad_error *error)
{
    switch (factor->encoding) {
    case MEANFLOW_EUCLIDEAN:
        for (int64_t i = 0, kept = 0; i < factor->columns; i++)
            if (columns[i].scale != 0)
                s[kept++] = s[i];
        return true;
    case MEANFLOW_LATITUDE_LONGITUDE:
        return from_latitude_longitude(columns, s, fault, error);
    case MEANFLOW_UNIT_VECTOR:
        return normalise(s, factor->columns, "vector", error);
    case MEANFLOW_ANGLES:
        for (*fault = 0; *fault < factor->columns; ++*fault) {
            if (fabs(s[*fault]) > 4 * AD_PI * (1 + 1e-6))
                return ad_error_set(error, "the angle %g is more than two turns",
                                    s[*fault] * columns[*fault].scale);
            s[*fault] = remainder(s[*fault], 2 * AD_PI);
        }
        return true;
    case MEANFLOW_WXYZ:
        return normalise(s, 4, "quaternion", error);
    case MEANFLOW_MATRIX:
        return from_matrix(s, error);
    case MEANFLOW_ROTATION_VECTOR:
        manifold_wxyz_from_rotation_vector((double[]){s[0], s[1], s[2]}, s);
        return true;
    default:
        return true;
    }
}

bool meanflow_encode(const meanflow_schema *schema, const double *row, float *point,
                     int64_t *column, ad_error *error)
{
    double s[MEANFLOW_MAX_COLUMNS];
    const meanflow_column *columns = schema->columns;
    for (const meanflow_factor *f = schema->factors; f < schema->factors + schema->factor_count;
         columns += f++->columns) {
        memset(s, 0, (size_t)f->columns * sizeof(double));
        if (!to_numbers(columns, f->columns, row, s, column, error) ||
            !to_coordinates(f, columns, s, column, error)) {
            *column += columns - schema->columns;
            return false;
        }
        for (int64_t i = 0, size = meanflow_factor_size(f, columns); i < size; i++)
            *point++ = (float)s[i];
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

static void from_coordinates(const meanflow_factor *factor, const meanflow_column *columns,
                             const float *x, double *s)
{
    if (factor->encoding == MEANFLOW_LATITUDE_LONGITUDE) {
        s[0] = atan2((double)x[2], hypot((double)x[0], (double)x[1]));
        s[1] = atan2((double)x[1], (double)x[0]);
    } else if (factor->encoding >= MEANFLOW_WXYZ && factor->encoding <= MEANFLOW_ROTATION_VECTOR) {
        double sign = copysign(1, (double)x[0]),
               wxyz[4] = {sign * x[0], sign * x[1], sign * x[2], sign * x[3]};
        normalise(wxyz, 4, "quaternion", NULL);
        if (factor->encoding == MEANFLOW_MATRIX)
            manifold_wxyz_to_matrix(wxyz, s);
        else if (factor->encoding == MEANFLOW_ROTATION_VECTOR)
            manifold_wxyz_to_rotation_vector(wxyz, s);
        else
            for (int i = 0; i < 4; i++)
                s[i] = wxyz[i];
    } else {
        for (int64_t i = 0; i < factor->columns; i++)
            s[i] = columns[i].scale == 0 ? 0 : *x++;
    }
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

static void decode_image(const meanflow_image_format *image, const float *point, double *row)
{
    int64_t channels = image->shape.dims[2], pixels = image->shape.dims[0] * image->shape.dims[1];
    for (int64_t i = 0; i < pixels * channels; i++) {
        double value = image->offset + image->scale * point[i];
        row[image->channels_first ? i % channels * pixels + i / channels : i] =
            image->bytes ? fmin(2 * image->scale, fmax(0, round(value))) : value;
    }
}

void meanflow_decode(const meanflow_schema *schema, const float *point, double *row)
{
    if (schema->image.shape.rank > 0)
        decode_image(&schema->image, point, row);
    double s[MEANFLOW_MAX_COLUMNS];
    const meanflow_column *columns = schema->columns;
    for (const meanflow_factor *f = schema->factors; f < schema->factors + schema->factor_count;
         columns += f++->columns) {
        memset(s, 0, (size_t)f->columns * sizeof(double));
        from_coordinates(f, columns, point, s);
        point += meanflow_factor_size(f, columns);
        for (int64_t i = 0; i < f->columns; i++)
            row[columns[i].position] = to_value(&columns[i], s[i]);
    }
}

double meanflow_log_jacobian(const meanflow_schema *schema, const float *point)
{
    double sum = 0;
    const meanflow_column *columns = schema->columns;
    for (const meanflow_factor *f = schema->factors; f < schema->factors + schema->factor_count;
         columns += f++->columns) {
        const float *x = point;
        for (int64_t i = 0; i < f->columns &&
                            (f->encoding == MEANFLOW_EUCLIDEAN || f->encoding == MEANFLOW_ANGLES);
             i++) {
            const meanflow_column *c = &columns[i];
            if (c->scale != 0)
                sum -= log(c->scale) + (c->positive ? c->offset + c->scale * *x : 0);
            x += c->scale != 0;
        }
        point += meanflow_factor_size(f, columns);
    }
    return sum;
}
