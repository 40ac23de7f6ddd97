/* What the files of ops share. */
#ifndef AD_OPS_H
#define AD_OPS_H

#include "defer.h"
#include "spread.h"

/* Whether any element is not 0; false after an error. The host waits for the answer. */
bool ad_any(ad_tensor flags);

static inline bool ad_is_int32(double number)
{
    return number >= INT32_MIN && number <= INT32_MAX && number == (int32_t)number;
}

/* The axis counted from the front; -1, with an error that names `user`, if x has none such. */
int ad_find_axis(ad_tensor x, int axis, const char *user);

/* Fills a constant with number(i, context) for each row-major place i. */
typedef double (*ad_generator)(int64_t i, const void *context);
ad_tensor ad_generate(ad_tape *tape, ad_dtype dtype, ad_shape shape, ad_generator number,
                      const void *context);

/* Along an axis, counted from the front: element i becomes the sum over t of weights[i, t] times
 * element indices[i, t]. The weights are constants of the type of x. A weight of 0 leaves its
 * element out, even an infinite one. */
ad_tensor ad_blend(ad_tensor x, ad_tensor indices, ad_tensor weights, int axis);

/* For a value function on the host: does `count` items of the call on the tape's threads. They take
 * host memory from their stream's scratch, and report a failure there. */
void ad_spread_on_host(const ad_call *call, ad_items items, int64_t count, double work);

/* A batched product that can transpose either factor as it reads it. The factors have matching
 * inner sizes and the same leading axes. */
ad_tensor ad_transposed_product(ad_tensor a, bool transpose_a, ad_tensor b, bool transpose_b);

/* The axes before a matrix's two; and those with a matrix after them. */
static inline ad_shape ad_batch_of(ad_shape shape)
{
    shape.rank -= 2;
    return shape;
}

static inline ad_shape ad_with_matrix(ad_shape batch, int64_t rows, int64_t columns)
{
    batch.dims[batch.rank++] = rows;
    batch.dims[batch.rank++] = columns;
    return batch;
}

/* Uniform float64 numbers with 46 random bits, for draws whose chances may be tiny. */
ad_tensor ad_fine_uniform(ad_tape *tape, ad_key key, ad_shape shape);

#endif
