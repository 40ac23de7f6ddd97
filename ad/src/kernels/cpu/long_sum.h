/* Sums of many rows, in a kernel that adds them into one row of its own type.
 *
 * A float32 sum stops growing once it is 2^24 times its terms, and loses digits long before. So
 * every SHORT_SUM rows, what the row has gathered is carried over into a float64 total. */
#ifndef AD_CPU_LONG_SUM_H
#define AD_CPU_LONG_SUM_H

#include "variant.h"

enum { SHORT_SUM = 256 };

/* Zeroed scratch memory, which the kernel releases; NULL, with a failure, if there is none. */
static inline void *zeroed_scratch(ad_stream *stream, int64_t count, size_t size)
{
    void *memory = ad_arena_take(stream->scratch, (size_t)count * size);
    if (!memory) {
        stream->failure = "out of memory";
        return NULL;
    }
    return memset(memory, 0, (size_t)count * size);
}

/* Call it when `added` of `terms` rows have been added to `row`. After the last, `row` holds the
 * whole sum and `total` is zero again. With a NULL row or total it does nothing. */
static inline void carry_over(real *restrict row, double *restrict total, int64_t width,
                              int64_t added, int64_t terms)
{
    if (!row || !total)
        return;
    if (added == terms) {
        for (int64_t j = 0; j < width; j++) {
            row[j] = (real)(total[j] + row[j]);
            total[j] = 0;
        }
    } else if (added % SHORT_SUM == 0) {
        for (int64_t j = 0; j < width; j++) {
            total[j] += row[j];
            row[j] = 0;
        }
    }
}

/* The total for a sum of `terms` rows, or NULL if that is short. */
static inline double *total_for(ad_stream *stream, int64_t terms, int64_t width)
{
    return terms > SHORT_SUM ? zeroed_scratch(stream, width, sizeof(double)) : NULL;
}

#endif
