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

/* Zeroes each element with probability `rate` and scales the rest up, value and tangent alike. */
ad_tensor ad_dropout(ad_tensor x, ad_key key, double rate);

/* One number for a row, on the host: uniform in (0, 1), standard normal, or in [0, count). */
double ad_random_uniform(ad_key key, int64_t row);
double ad_random_normal(ad_key key, int64_t row);
int64_t ad_random_index(ad_key key, int64_t row, int64_t count);

AD_END_API

#endif
