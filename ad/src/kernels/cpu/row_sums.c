#include "long_sum.h"
#include "rows.h"

/* The rows are cut into blocks, of which none crosses the end of a span. */
typedef struct {
    const row_sums *sums;
    int64_t span, blocks_in_span;
    real *partial[2]; /* [blocks, width], for a total that has several blocks */
} blocking;

static void add_blocks(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const blocking *b = context;
    const row_sums *s = b->sums;
    for (int64_t block = first; block < end; block++) {
        const int64_t span_start = block / b->blocks_in_span * b->span;
        const int64_t row = span_start + block % b->blocks_in_span * SHORT_SUM;
        real *into[2];
        for (int i = 0; i < 2; i++) {
            into[i] = b->partial[i] ? b->partial[i] + block * s->width
                                    : shared_row(s->totals[i], s->spans[i], row, s->width);
            if (b->partial[i])
                zero_row(into[i], s->width);
        }
        s->add_rows(s->task, row, smaller(row + SHORT_SUM, span_start + b->span), into);
    }
}

static void join_blocks(ad_stream *stream, const blocking *b, int i)
{
    const row_sums *s = b->sums;
    const int64_t count = s->rows / s->spans[i], blocks = s->spans[i] / b->span * b->blocks_in_span;
    real *joined = zeroed_scratch(stream, count * s->width, sizeof(real));
    if (!joined)
        return;
    KERNEL(reduce)
    (stream, &(ad_reduce_task){.kind = AD_REDUCE_SUM,
                               .outer = count,
                               .length = blocks,
                               .inner = s->width,
                               .scale = 1,
                               .in = b->partial[i],
                               .out = joined});
    add_row(s->totals[i], joined, count * s->width);
}

void KERNEL(sum_rows)(ad_stream *stream, const row_sums *s)
{
    if (s->rows == 0)
        return;
    blocking b = {.sums = s, .span = s->rows};
    for (int i = 0; i < 2; i++)
        if (s->totals[i])
            b.span = smaller(b.span, s->spans[i]);
    b.blocks_in_span = parts_of(b.span, SHORT_SUM);
    const int64_t blocks = s->rows / b.span * b.blocks_in_span;
    const size_t scratch = stream->scratch->position;
    for (int i = 0; i < 2; i++) {
        if (!s->totals[i] || (s->spans[i] == b.span && b.blocks_in_span == 1))
            continue;
        b.partial[i] = ad_arena_take(stream->scratch, (size_t)(blocks * s->width) * sizeof(real));
        if (!b.partial[i])
            stream->failure = "out of memory";
    }
    if (!stream->failure)
        ad_spread(stream, add_blocks, &b, blocks, 4 * (double)(s->rows * s->width));
    for (int i = 0; i < 2 && !stream->failure; i++)
        if (b.partial[i])
            join_blocks(stream, &b, i);
    ad_arena_rewind(stream->scratch, scratch);
}
