/* Sums of many rows.
 *
 * A float32 sum stops growing once it is 2^24 times its terms, and loses digits long before. So no
 * more than SHORT_SUM rows are added in their own type, and those partial sums are then added in
 * float64. */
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

/* A kernel that goes through rows, and on the way adds to up to two totals, such as a bias's
 * gradient. */
typedef struct {
    int64_t rows, width;
    /* Each is NULL, or has a row for every `span` rows. One span is a multiple of the other. */
    void *totals[2];
    int64_t spans[2];
    /* Does the rows [first, end), and adds them to one row for each total, or to none if that is
     * NULL. */
    void (*add_rows)(const void *task, int64_t first, int64_t end, real *const *sums);
    const void *task;
} row_sums;

/* Threads share the rows. */
void KERNEL(sum_rows)(ad_stream *stream, const row_sums *sums);

#endif
