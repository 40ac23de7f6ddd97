#include "spread.h"
#include "tape.h"

#include <math.h>

typedef struct {
    ad_items items;
    const void *task;
    int64_t count, parts;
    ad_precision precision;
} spreading;

static void do_part(void *context, ad_tape *tape, int64_t part)
{
    const spreading *s = context;
    tape->stream.failure = NULL;
    tape->stream.precision = s->precision;
    s->items(&tape->stream, s->task, s->count * part / s->parts, s->count * (part + 1) / s->parts);
    if (tape->stream.failure)
        ad_fail(tape, "%s", tape->stream.failure);
}

void ad_spread_over_helpers(ad_stream *stream, ad_items items, const void *task, int64_t count,
                            double work)
{
    const double most = fmin(ad_pool_size(stream->helpers), work / AD_WORK_FOR_A_THREAD);
    spreading s = {items, task, count, (int64_t)fmin(most, (double)count), stream->precision};
    ad_pool_run_as_caller(stream->helpers, do_part, &s, s.parts);
    for (int i = 0; i < s.parts && !stream->failure; i++)
        stream->failure = ad_tape_error(ad_pool_tape(stream->helpers, i));
}
