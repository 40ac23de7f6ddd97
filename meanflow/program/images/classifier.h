/* A small convolutional classifier, whose last hidden layer gives features. */
#ifndef PROGRAM_CLASSIFIER_H
#define PROGRAM_CLASSIFIER_H

#include "common.h"

enum { CLASSIFIER_FEATURES = 128, MOST_CONVOLUTIONS = 12 };

typedef struct {
    meanflow_domain domain;
    int convolution_count;
    nn_convolution convolutions[MOST_CONVOLUTIONS];
    nn_linear hidden, out;
    nn_parameters parameters;
    ad_block weights;
} image_classifier;

/* Loads the classifier at `path`, or trains it and saves it there. Start from a zeroed one, and
 * always close it. */
bool classifier_open(image_classifier *c, const char *path, const meanflow_domain *domain,
                     const meanflow_data *training, ad_pool *pool, ad_error *error);
void classifier_close(image_classifier *c);

typedef struct {
    ad_tensor features, logits;
} classification;

classification classify(const image_classifier *c, ad_tensor points);

#endif
