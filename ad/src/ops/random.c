#include "philox.h"
#include "shape.h"
#include "tape.h"

#include <math.h>

static uint64_t join_words(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

ad_key ad_seed(uint64_t seed)
{
    return (ad_key){seed, 0};
}

ad_key ad_fold(ad_key key, uint64_t purpose)
{
    philox4x32_ctr_t bits = ad_philox(key.stream, AD_BITS_FOR_KEY, purpose, 0);
    return (ad_key){join_words(bits.v[0], bits.v[1]), key.first_row};
}

ad_key ad_fold_name(ad_key key, const char *name)
{
    uint64_t hash = 0xCBF29CE484222325; /* FNV-1a */
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001B3;
    philox4x32_ctr_t bits = ad_philox(key.stream, AD_BITS_FOR_NAME, hash, 0);
    return (ad_key){join_words(bits.v[0], bits.v[1]), key.first_row};
}

ad_key ad_skip_rows(ad_key key, int64_t rows)
{
    return (ad_key){key.stream, key.first_row + rows};
}

ad_tensor ad_uniform(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape)
{
    if (dtype == AD_I32)
        return ad_fail(tape, "ad_uniform: random tensors are float32 or float64");
    ad_node *node = ad_leaf(tape, dtype, shape);
    if (!node)
        return ad_failed(tape);
    double began = ad_kernels_begin(tape);
    AD_RUN(tape, dtype, uniform,
           &(ad_uniform_task){key, shape.rank ? shape.dims[0] : 1, ad_span(&shape, 1, shape.rank),
                              node->call.result.data});
    ad_kernels_end(tape, "uniform", began);
    return node->call.out;
}

/* Box and Muller's transform. */
ad_tensor ad_normal(ad_tape *tape, ad_key key, ad_dtype dtype, ad_shape shape)
{
    ad_tensor for_radius = ad_uniform(tape, ad_fold_name(key, "radius"), dtype, shape);
    ad_tensor for_angle = ad_uniform(tape, ad_fold_name(key, "angle"), dtype, shape);
    return ad_mul(ad_sqrt(ad_scale(ad_log(for_radius), -2)),
                  ad_cos(ad_scale(for_angle, 2 * AD_PI)));
}

ad_tensor ad_dropout(ad_tensor x, ad_key key, double rate)
{
    if (!(rate >= 0 && rate < 1))
        return ad_fail(x.tape, "ad_dropout: the rate %g is not in [0, 1)", rate);
    if (rate == 0)
        return x;
    key = ad_fold_name(key, "dropout");
    ad_tensor kept = ad_below(ad_uniform(x.tape, key, ad_dtype_of(x), ad_shape_of(x)), 1 - rate);
    return ad_mul(x, ad_scale(kept, 1 / (1 - rate)));
}

/* Each kind of number has bits of its own. Stored runs are split by indices, so those never change.
 */
typedef enum { FOR_INDEX, FOR_UNIFORM, FOR_NORMAL } host_use;

static philox4x32_ctr_t host_bits(ad_key key, int64_t row, host_use use)
{
    return ad_philox(key.stream, AD_BITS_FOR_HOST, (uint64_t)key.first_row + (uint64_t)row, use);
}

static double open_unit_interval(uint32_t high, uint32_t low)
{
    return ((double)(join_words(high, low) >> 12) + 0.5) * 0x1p-52;
}

double ad_random_uniform(ad_key key, int64_t row)
{
    philox4x32_ctr_t bits = host_bits(key, row, FOR_UNIFORM);
    return open_unit_interval(bits.v[0], bits.v[1]);
}

double ad_random_normal(ad_key key, int64_t row)
{
    philox4x32_ctr_t bits = host_bits(key, row, FOR_NORMAL);
    return sqrt(-2 * log(open_unit_interval(bits.v[0], bits.v[1]))) *
           cos(2 * AD_PI * open_unit_interval(bits.v[2], bits.v[3]));
}

int64_t ad_random_index(ad_key key, int64_t row, int64_t count)
{
    philox4x32_ctr_t bits = host_bits(key, row, FOR_INDEX);
    return count > 0 ? (int64_t)(join_words(bits.v[0], bits.v[1]) % (uint64_t)count) : 0;
}
