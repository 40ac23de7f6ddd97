/* Spreading one kernel's work over a tape's threads.
 *
 * The work is a number of *items*, each of which gives outputs of its own. What an item is depends
 * only on the task, never on the threads, and so the bits do not depend on them either. */
#ifndef AD_SPREAD_H
#define AD_SPREAD_H

#include "device.h"

/* Does the items [first, end) of a task, on the stream of whichever thread runs it. */
typedef void (*ad_items)(ad_stream *stream, const void *task, int64_t first, int64_t end);

/* Work is counted in elements read or written, or their equal in time. This much takes some ten
 * microseconds, and is the least that is worth handing to another thread. */
enum { AD_WORK_FOR_A_THREAD = 1 << 17 };

static inline bool ad_would_spread(const ad_stream *stream, double work)
{
    return stream->helpers && work >= 2.0 * AD_WORK_FOR_A_THREAD;
}

void ad_spread_over_helpers(ad_stream *stream, ad_items items, const void *task, int64_t count,
                            double work);

/* Does all `count` items, whose work in all is `work`. */
static inline void ad_spread(ad_stream *stream, ad_items items, const void *task, int64_t count,
                             double work)
{
    if (count > 1 && ad_would_spread(stream, work))
        ad_spread_over_helpers(stream, items, task, count, work);
    else if (count > 0)
        items(stream, task, 0, count);
}

/* ad_pool_run, but with subnormal numbers treated as the caller treats them. Errors stay on the
 * pool's tapes. */
void ad_pool_run_as_caller(ad_pool *pool, ad_job job, void *context, int64_t items);

#endif
