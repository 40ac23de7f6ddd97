/* Named parameters, laid out in one flat block. */
#ifndef DUALTAPE_NN_PARAMETERS_H
#define DUALTAPE_NN_PARAMETERS_H

#include <dualtape/ad.h>

AD_BEGIN_API

typedef struct {
    int64_t offset;
    ad_shape shape;
} nn_parameter;

/* Stands for one that a layer lacks, such as a bias. nn_get gives AD_NONE for it. */
#define NN_NO_PARAMETER (AD_LITERAL(nn_parameter){-1, {0, {0}}})

typedef enum {
    NN_NORMAL,
    NN_UNIFORM,
    NN_TRUNCATED_NORMAL, /* cut at two of its own deviations, and widened to make up for that */
    NN_ORTHOGONAL        /* a multiple of a matrix with orthonormal rows or columns */
} nn_distribution;

/* How a parameter's initial values are drawn. Every distribution has this mean and deviation. */
typedef struct {
    double mean, deviation;
    bool is_map; /* it maps its leading axes to its last, as a linear layer's weight does */
    nn_distribution distribution;
} nn_start;

/* The usual variances of a map's weights: 1 / in, 2 / in, and 2 / (in + out). */
typedef enum { NN_LECUN, NN_HE, NN_XAVIER } nn_scaling;
nn_start nn_map_start(ad_shape shape, nn_scaling scaling, nn_distribution distribution);

typedef struct {
    char text[96];
} nn_name;

/* A name that does not fit comes out empty, which nn_declare refuses. */
AD_PRINTF(1) nn_name nn_named(const char *format, ...);

typedef struct {
    nn_name name;
    nn_parameter parameter;
    nn_start start;
} nn_entry;

/* Start from a zeroed one, and free it with nn_parameters_destroy. */
typedef struct {
    nn_entry *entries;
    int count;
    int64_t size; /* the elements that a block needs */
    bool failed;
    ad_error error; /* the first, if it failed */
} nn_parameters;

void nn_parameters_destroy(nn_parameters *parameters);
/* Appends a parameter. Names must differ. */
nn_parameter nn_declare(nn_parameters *parameters, nn_name name, ad_shape shape, nn_start start);
/* Records an error in a declaration, unless there is one already. */
AD_PRINTF(2) void nn_refuse(nn_parameters *parameters, const char *format, ...);
/* These two change how declared parameters start. `names` holds shell patterns separated by '|', as
 * in
 * "*.gain|*.bias", and must match at least one. The second changes only maps. */
void nn_set_start(nn_parameters *parameters, const char *names, nn_start start);
void nn_set_map_start(nn_parameters *parameters, const char *names, nn_scaling scaling,
                      nn_distribution distribution);
/* Creates a block of initial values, which the caller frees. Reports any error of declaring. */
bool nn_initialise(const nn_parameters *parameters, const ad_device *device, ad_dtype dtype,
                   ad_key key, ad_block *weights, ad_error *error);

/* A block, bound to a tape for one step. No gradient is taken by frozen weights. */
typedef struct {
    ad_tape *tape;
    ad_block block;
    bool frozen;
    bool recompute; /* layers free their activations, and compute them again for the gradient */
} nn_weights;

ad_tensor nn_get(nn_weights weights, nn_parameter parameter);

/* What a layer's function gets as its context. */
typedef struct {
    const void *layer;
    nn_weights weights;
    ad_key key; /* these two are for layers that draw */
    double dropout;
} nn_bound_layer;

/* Runs the function in a scope of this name and number, with recomputation if the weights ask. */
ad_tensor nn_run_layer(const char *name, int number, ad_function function, nn_bound_layer bound,
                       const ad_tensor *inputs, int count);

AD_END_API

#endif
