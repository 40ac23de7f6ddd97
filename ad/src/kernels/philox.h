/* The random bits behind a key, for every device. */
#ifndef AD_PHILOX_H
#define AD_PHILOX_H

#include "formulas.h"

#define R123_CUDA_DEVICE ON_ANY_DEVICE
#include <Random123/philox.h>
#include <dualtape/ad.h>

/* Each use of a key counts in a space of its own. */
typedef enum {
    AD_BITS_FOR_TENSOR,
    AD_BITS_FOR_HOST,
    AD_BITS_FOR_KEY,
    AD_BITS_FOR_NAME
} ad_bits_use;

static inline ON_ANY_DEVICE philox4x32_ctr_t ad_philox(uint64_t stream, ad_bits_use use,
                                                       uint64_t row, uint64_t group)
{
    philox4x32_key_t key = {{(uint32_t)stream, (uint32_t)(stream >> 32)}};
    philox4x32_ctr_t counter = {{(uint32_t)row, (uint32_t)(row >> 32), (uint32_t)group,
                                 (uint32_t)(group >> 32) << 2 | use}};
    return philox4x32(counter, key);
}

/* The middle of one of 2^23 equal cells of (0, 1), which float32 holds exactly. */
static inline ON_ANY_DEVICE float ad_bits_to_uniform(uint32_t bits)
{
    return ((float)(bits >> 9) + 0.5F) * 0x1p-23F;
}

#endif
