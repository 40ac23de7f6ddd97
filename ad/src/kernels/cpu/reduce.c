/* Sums and maxima of [outer, length, inner]. Long sums are carried in float64, so their error does
 * not grow with length. */
#include "tiles.h"

enum { LANES = 16, SHORT = 16 };

/* ---- Within a tile ---- */

static double sum_row(const real *x, int64_t length)
{
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += x[i + lane];
    for (; i < length; i++)
        sum += x[i];
    for (int half = LANES / 2; half > 0; half /= 2)
        for (int lane = 0; lane < half; lane++)
            lanes[lane] += lanes[lane + half];
    return sum + lanes[0];
}

REAL_FUNCTION void sum_short_rows(real *restrict out, const real *restrict x, int64_t rows,
                                  int64_t length)
{
    for (int64_t i = 0; i < rows; i++) {
        real sum = 0;
        for (int64_t j = 0; j < length; j++)
            sum += x[i * length + j];
        out[i] = sum;
    }
}

/* A NaN wins, so that it is noticed. */
static real max_row(const real *x, int64_t length)
{
    real largest = -INFINITY;
    int has_nan = 0, has_number = 0;
#pragma omp simd reduction(max : largest) reduction(| : has_nan, has_number)
    for (int64_t i = 0; i < length; i++) {
        largest = x[i] > largest ? x[i] : largest;
        has_nan |= x[i] != x[i];
        has_number |= x[i] > -INFINITY;
    }
    if (has_nan)
        return NAN;
    return has_number ? largest : -INFINITY; /* clang starts each lane at the least finite number */
}

static inline double larger(double best, double x)
{
    return ((x > best) | (x != x)) ? x : best;
}

/* Takes `length` more rows of x into a row of results. */
static void gather_rows(double *restrict results, const real *restrict x, int64_t length,
                        int64_t width, bool is_max)
{
    if (width == 1) {
        *results = is_max ? larger(*results, max_row(x, length)) : *results + sum_row(x, length);
        return;
    }
    if (!is_max && width <= SHORT && length >= 2L * SHORT) {
        /* SHORT narrow rows are one wide row, which vectorises. */
        double wide[SHORT * SHORT];
        const int64_t whole = length / SHORT;
        memset(wide, 0, (size_t)(SHORT * width) * sizeof(double));
        gather_rows(wide, x, whole, SHORT * width, false);
        for (int64_t i = 0; i < SHORT; i++)
            for (int64_t j = 0; j < width; j++)
                results[j] += wide[i * width + j];
        x += whole * SHORT * width;
        length -= whole * SHORT;
    }
    for (int64_t i = 0; i < length; i++, x += width) {
        if (is_max)
            for (int64_t j = 0; j < width; j++)
                results[j] = larger(results[j], x[j]);
        else
            for (int64_t j = 0; j < width; j++)
                results[j] += x[j];
    }
}

static void begin_results(double *results, int64_t width, bool is_max)
{
    for (int64_t j = 0; j < width; j++)
        results[j] = is_max ? -INFINITY : 0;
}

static void round_results(real *out, const double *results, int64_t width,
                          const ad_reduce_task *task)
{
    const double scale = task->kind == AD_REDUCE_MAX ? 1 : task->scale;
    for (int64_t j = 0; j < width; j++)
        out[j] = (real)(scale * results[j]);
}

/* ---- The whole. A *slab* is the [length, inner] terms of one row of results. ---- */

typedef struct reduction {
    const ad_reduce_task *task;
    const ad_chain_task *chain;
    void (*reduce_item)(const struct reduction *r, chain_run *run, int64_t item);
    int64_t slabs; /* in one tile, if they are small */
    int64_t band, bands,
        stripes;     /* a large slab is cut into bands of rows and stripes of columns */
    double *partial; /* [outer, bands, inner], if there are several bands */
} reduction;

static const real *terms_at(const reduction *r, chain_run *run, int64_t first, int64_t count)
{
    return r->chain && count > 0 ? KERNEL(run_chain)(run, first, count)
                                 : (const real *)r->task->in + first;
}

static void reduce_small_slabs(const reduction *r, chain_run *run, int64_t item)
{
    const ad_reduce_task *t = r->task;
    const bool is_max = t->kind == AD_REDUCE_MAX;
    const int64_t first = item * r->slabs, count = smaller(r->slabs, t->outer - first),
                  size = t->length * t->inner;
    const real *x = terms_at(r, run, first * size, count * size);
    real *out = (real *)t->out + first * t->inner;
    if (!is_max && t->inner == 1 && t->length <= SHORT && t->scale == 1) {
        WITH_NARROW(t->length, sum_short_rows, out, x, count);
        return;
    }
    double results[TILE];
    begin_results(results, count * t->inner, is_max);
    for (int64_t i = 0; i < count; i++)
        gather_rows(results + i * t->inner, x + i * size, t->length, t->inner, is_max);
    round_results(out, results, count * t->inner, t);
}

/* Several stripes go together, so that memory is read in long runs. */
enum { STRIPE = 4 * TILE };

static void reduce_part_of_slab(const reduction *r, chain_run *run, int64_t item)
{
    const ad_reduce_task *t = r->task;
    const bool is_max = t->kind == AD_REDUCE_MAX;
    const int64_t left = item % r->stripes * STRIPE, width = smaller(STRIPE, t->inner - left);
    const int64_t band = item / r->stripes % r->bands, slab = item / r->stripes / r->bands;
    const int64_t end = smaller((band + 1) * r->band, t->length),
                  together = t->inner < TILE ? TILE / t->inner : 1;
    double own[STRIPE],
        *results = r->partial ? r->partial + (slab * r->bands + band) * t->inner + left : own;
    begin_results(results, width, is_max);
    for (int64_t row = band * r->band; row < end; row += together) {
        const int64_t rows = smaller(together, end - row),
                      first = (slab * t->length + row) * t->inner + left;
        for (int64_t j = 0; j < width; j += TILE) {
            const int64_t columns = smaller(TILE, width - j);
            gather_rows(results + j, terms_at(r, run, first + j, rows * columns), rows, columns,
                        is_max);
        }
    }
    if (!r->partial)
        round_results((real *)t->out + slab * t->inner + left, own, width, t);
}

static void reduce_items(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const reduction *r = context;
    const size_t scratch = stream->scratch->position;
    chain_run run;
    if (!r->chain || KERNEL(begin_chain)(stream, &run, r->chain))
        for (int64_t item = first; item < end; item++)
            r->reduce_item(r, &run, item);
    ad_arena_rewind(stream->scratch, scratch);
}

static void join_bands(const reduction *r)
{
    const ad_reduce_task *t = r->task;
    for (int64_t slab = 0; slab < t->outer; slab++) {
        double *results = r->partial + slab * r->bands * t->inner;
        for (const double *band = results + t->inner; band < results + r->bands * t->inner;
             band += t->inner)
            for (int64_t j = 0; j < t->inner; j++)
                results[j] =
                    t->kind == AD_REDUCE_MAX ? larger(results[j], band[j]) : results[j] + band[j];
        round_results((real *)t->out + slab * t->inner, results, t->inner, t);
    }
}

void KERNEL(reduce_terms)(ad_stream *stream, const ad_reduce_task *task, const ad_chain_task *chain)
{
    const int64_t size = task->length * task->inner, least_band = 128, band_size = 1 << 15;
    const double work =
        (double)(task->outer * size) * (chain ? chain->source_count + chain->step_count : 1);
    reduction r = {.task = task, .chain = chain};
    if (task->inner == 0)
        return;
    if (size <= TILE && task->inner <= TILE) {
        r.reduce_item = reduce_small_slabs;
        r.slabs = TILE / (size > task->inner ? size : task->inner);
        ad_spread(stream, reduce_items, &r, parts_of(task->outer, r.slabs), work);
        return;
    }
    r.reduce_item = reduce_part_of_slab;
    r.band = band_size / task->inner > least_band ? band_size / task->inner : least_band;
    r.bands = task->length > r.band ? parts_of(task->length, r.band) : 1;
    r.stripes = parts_of(task->inner, STRIPE);
    const size_t scratch = stream->scratch->position;
    if (r.bands > 1)
        r.partial = ad_arena_take(stream->scratch,
                                  (size_t)(task->outer * r.bands * task->inner) * sizeof(double));
    if (r.bands > 1 && !r.partial)
        stream->failure = "out of memory";
    else
        ad_spread(stream, reduce_items, &r, task->outer * r.bands * r.stripes, work);
    if (r.partial && !stream->failure)
        join_bands(&r);
    ad_arena_rewind(stream->scratch, scratch);
}

/* ---- Running sums. An item is a tile's width of one slab. ---- */

static void running_sums(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_reduce_task *t = context;
    const int64_t stripes = parts_of(t->inner, TILE), step = t->backward ? -t->inner : t->inner;
    for (int64_t item = first; item < end; item++) {
        const int64_t left = item % stripes * TILE, width = smaller(TILE, t->inner - left);
        const int64_t start =
            (item / stripes * t->length + (t->backward ? t->length - 1 : 0)) * t->inner + left;
        const real *x = (const real *)t->in + start;
        real *out = (real *)t->out + start;
        double sums[TILE], sum = 0;
        for (int64_t i = 0; width == 1 && i < t->length; i++) {
            sum += x[i * step];
            out[i * step] = (real)sum;
        }
        begin_results(sums, width, false);
        for (int64_t i = 0; width > 1 && i < t->length; i++) {
            for (int64_t j = 0; j < width; j++) {
                sums[j] += x[i * step + j];
                out[i * step + j] = (real)sums[j];
            }
        }
    }
}

void KERNEL(reduce)(ad_stream *stream, const ad_reduce_task *task)
{
    if (task->kind != AD_REDUCE_RUNNING_SUM)
        KERNEL(reduce_terms)(stream, task, NULL);
    else if (task->length > 0)
        ad_spread(stream, running_sums, task, task->outer * parts_of(task->inner, TILE),
                  4 * (double)(task->outer * task->length * task->inner));
}

void KERNEL(dot)(ad_stream *stream, const ad_dot_task *task)
{
    (void)stream;
    const real *a = task->a, *b = task->b;
    double lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= task->count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += (double)a[i + lane] * b[i + lane];
    for (; i < task->count; i++)
        sum += (double)a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    *task->sum = sum;
}
