/* How a user's rows map to a model's points, and back. */
#ifndef DUALTAPE_MEANFLOW_SCHEMA_H
#define DUALTAPE_MEANFLOW_SCHEMA_H

#include <dualtape/meanflow/model.h>

AD_BEGIN_API

enum {
    MEANFLOW_MAX_FACTORS = 32,
    MEANFLOW_MAX_COLUMNS = 4096,
    MEANFLOW_MAX_CLASSES = 10000,
    MEANFLOW_MAX_IMAGE_VALUES = 1 << 22
};

/* A number in the data's units is offset + scale * s, or the exponential of that if it is positive.
 * A scale of 0 marks a constant, which is not modelled. */
typedef struct {
    char *name;
    int64_t source; /* its place among all of the file's columns */
    int64_t
        position; /* its place in a row of the modelled and given columns, in the file's order */
    double offset, scale;
    bool positive;
    double period,
        lowest; /* an angle lies in [lowest, lowest + period); otherwise the period is 0 */
} meanflow_column;

/* How the numbers s of a factor's columns make a point. */
typedef enum {
    MEANFLOW_EUCLIDEAN,
    MEANFLOW_LATITUDE_LONGITUDE,
    MEANFLOW_UNIT_VECTOR,
    MEANFLOW_ANGLES,
    MEANFLOW_WXYZ,
    MEANFLOW_MATRIX,
    MEANFLOW_ROTATION_VECTOR,
    MEANFLOW_COORDINATES /* of a meanflow_space */
} meanflow_encoding;

typedef struct {
    meanflow_encoding encoding;
    int64_t columns;
    double weight;
    char space[MEANFLOW_WORD]; /* the name of a meanflow_space */
} meanflow_factor;

/* Images have no columns or factors: every value has one offset and scale. */
typedef struct {
    ad_shape shape; /* [height, width, channels]; rank 0 for a table */
    bool bytes;     /* the values are whole numbers from 0 to twice the scale: 255, or 1 */
    bool channels_first;
    double offset, scale;
} meanflow_image_format;

/* It owns its arrays and names, all from malloc. */
typedef struct {
    meanflow_column *columns; /* each factor's in turn, then the given ones */
    int64_t column_count, given;
    int64_t source_columns; /* how many the file had in all */
    ad_shape row_shape;     /* of a row in the data's units */
    meanflow_factor factors[MEANFLOW_MAX_FACTORS];
    int factor_count;
    meanflow_image_format image;

    char *label_name;
    int64_t label_source; /* as a column's; -1 if the labels had a file of their own */
    char **class_names;
    int64_t classes;
} meanflow_schema;

/* Accepts a zeroed one. */
void meanflow_schema_destroy(meanflow_schema *schema);
const char *meanflow_encoding_name(meanflow_encoding encoding);
/* The coordinates that a factor, whose columns these are, adds to a point. */
int64_t meanflow_factor_size(const meanflow_factor *factor, const meanflow_column *columns);
/* Fills `factors`, which the domain borrows. */
bool meanflow_schema_domain(const meanflow_schema *schema, const meanflow_extensions *extensions,
                            manifold factors[MEANFLOW_MAX_FACTORS], meanflow_domain *domain,
                            ad_error *error);

/* A table's row, in the data's units and the file's order, to a point. If the row is no point of
 * the manifold, returns false with the reason, and the index of a column at fault in *column. */
bool meanflow_encode(const meanflow_schema *schema, const double *row, float *point,
                     int64_t *column, ad_error *error);
/* The same for the given columns of the row. */
bool meanflow_encode_given(const meanflow_schema *schema, const double *row, float *given,
                           int64_t *column, ad_error *error);
/* A point to a row of row_shape. It leaves the given columns alone. */
void meanflow_decode(const meanflow_schema *schema, const float *point, double *row);
/* What to add to a point's log-density to get that of its row: per unit of each plain column and
 * angle, per unit of area on the unit sphere, and per unit of volume on SO(3), which has 8 pi^2. */
double meanflow_log_jacobian(const meanflow_schema *schema, const float *point);

AD_END_API

#endif
