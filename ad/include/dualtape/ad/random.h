/* Counter-based random numbers (Philox). A number depends only on the key, its row and its place
 * in the row, so a batch comes out the same however it is split among threads. */
#ifndef DUALTAPE_AD_RANDOM_H
#define DUALTAPE_AD_RANDOM_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

typedef struct {
    uint64_t stream;
    int64_t first_row;
} ad_key;

ad_key ad_seed(uint64_t seed);
/* An independent key for each value of `purpose`, such as a step number. */
ad_key ad_fold(ad_key key, uint64_t purpose);
/* The same for each name, and independent of every ad_fold of the key. A function that is handed a
 * key derives its own keys this way, so that they cannot meet its caller's. */
ad_key ad_fold_name(ad_key key, const char *name);
/* The key whose row 0 is row `rows` of this one. */
ad_key ad_skip_rows(ad_key key, int64_t rows);

/* Constants whose rows lie along the first axis. Uniform values have 23 random bits and exclude 0
 * and 1. Both floating-point types get the same numbers, to rounding. */
ad_tensor ad_uniform(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape);
ad_tensor ad_normal(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape);

/* Int32 numbers from `low` to high - 1; and 0 to count - 1 in a random order. */
ad_tensor ad_random_integers(ad_tape *tape, ad_key key, ad_shape shape, int64_t low, int64_t high);
ad_tensor ad_permutation(ad_tape *tape, ad_key key, int64_t count);

/* These take a distribution for each draw, with rows along the first axis. */

/* 1 with probability p, and otherwise 0, in the type of p. */
ad_tensor ad_bernoulli(ad_key key, ad_tensor p);
/* int32 [...], drawn from the softmax of logits [..., classes]. A row that holds NaN or +infinity,
 * or only -infinity, is an error. */
ad_tensor ad_categorical(ad_key key, ad_tensor logits);
/* Gamma draws of scale 1 and shape alpha, which must be above 0. A draw is a fixed quantile, so it
 * is differentiable in alpha. It is never less than the type's smallest normal number. */
ad_tensor ad_gamma(ad_key key, ad_tensor alpha);

/* Zeroes each element with probability `rate` and scales the rest up, value and tangent alike. */
ad_tensor ad_dropout(ad_tensor x, ad_key key, double rate);

/* One number for a row, on the host: uniform in (0, 1), standard normal, or in [0, count). */
double ad_random_uniform(ad_key key, int64_t row);
double ad_random_normal(ad_key key, int64_t row);
int64_t ad_random_index(ad_key key, int64_t row, int64_t count);

AD_END_API

#endif
