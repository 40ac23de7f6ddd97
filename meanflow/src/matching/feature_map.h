/* A fixed map from rows to features, in which distributions are matched.
 *
 * Images go through a small convolutional network, which first learns to tell which of some
 * training images each is most like, its class if it has one, and how much blur and grain were
 * added to it. Other points go through random Fourier features of Gaussian kernels of many widths
 * (Rahimi and Recht, 2007). */
#ifndef MEANFLOW_FEATURE_MAP_H
#define MEANFLOW_FEATURE_MAP_H

#include "small.h"

enum { MOST_FEATURE_MAPS = 24, POOLED_MAPS = 3 };

typedef struct {
    meanflow_domain domain;
    int64_t size; /* of the features */
    nn_parameters parameters;
    ad_block weights; /* empty until it is fitted */
    nn_embedding label;
    nn_linear waves; /* of other points */
    int map_count;   /* the rest are of images */
    nn_convolution maps[MOST_FEATURE_MAPS];
    nn_linear hidden, likeness, classes, flaws;
} feature_map;

/* It borrows what the domain points to. Errors stick to its parameters, and come out in fitting. */
void feature_map_declare(feature_map *map, const meanflow_domain *domain);

typedef struct {
    const meanflow_data *data;
    ad_key key;
    int64_t most_steps;
    ad_dtype dtype;
    ad_pool *pool;
    const nn_ranks *ranks; /* may be NULL */
} feature_lesson;

bool feature_map_fit(feature_map *map, const feature_lesson *lesson, ad_error *error);
/* [rows, size]. They tell of the rows' conditions too, and the last is 1. */
ad_tensor features_of(const feature_map *map, meanflow_rows rows);

/* ---- The part for images, in feature_network.c ---- */

void declare_feature_network(feature_map *map);
bool train_feature_network(feature_map *map, const feature_lesson *lesson, ad_error *error);
/* The hidden layer, which sees shapes. `pooled` gets the means of the first POOLED_MAPS maps, which
 * see textures. */
ad_tensor apply_feature_network(const feature_map *map, nn_weights weights, ad_tensor points,
                                ad_tensor *pooled);

#endif
