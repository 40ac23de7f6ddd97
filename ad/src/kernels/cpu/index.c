/* Looking rows up, and adding them back. */
#include "long_sum.h"

#include <stdio.h>

static bool check_indices(ad_stream *stream, const int32_t *indices, int64_t count, int64_t limit)
{
    int32_t low = 0, high = -1;
    for (int64_t i = 0; i < count; i++) {
        low = indices[i] < low ? indices[i] : low;
        high = indices[i] > high ? indices[i] : high;
    }
    if (low == 0 && high < limit)
        return true;
    static _Thread_local char message[96];
    snprintf(message, sizeof message, "%d lies outside the table or axis, which has %lld places",
             low < 0 ? low : high, (long long)limit);
    stream->failure = message;
    return false;
}

static ad_index_task one_batch(const ad_index_task *task, int64_t batch)
{
    ad_index_task one = *task;
    one.indices += task->shares_indices ? 0 : batch * task->count * task->taps;
    one.table = (real *)one.table + batch * task->table_rows * task->width;
    one.rows = (real *)one.rows + batch * task->count * task->width;
    return one;
}

/* ---- Looking up. An item is an index. ---- */

REAL_FUNCTION void look_up(const ad_index_task *task, int64_t first, int64_t end, int64_t width)
{
    for (int64_t i = first; i < end; i++)
        memcpy((real *)task->rows + i * width, (const real *)task->table + task->indices[i] * width,
               (size_t)width * sizeof(real));
}

REAL_FUNCTION void add_scaled(real *restrict to, const real *restrict from, real factor,
                              int64_t width)
{
    for (int64_t j = 0; j < width; j++)
        to[j] += factor * from[j];
}

static void blend(const ad_index_task *task, int64_t first, int64_t end)
{
    const int64_t width = task->width;
    const real *weights = task->weights, *table = task->table;
    memset((real *)task->rows + first * width, 0, (size_t)((end - first) * width) * sizeof(real));
    for (int64_t i = first; i < end; i++)
        for (int64_t tap = i * task->taps; tap < (i + 1) * task->taps; tap++)
            if (weights[tap] != 0)
                add_scaled((real *)task->rows + i * width, table + task->indices[tap] * width,
                           weights[tap], width);
}

static void look_up_items(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_index_task *task = context;
    for (int64_t batch = first / task->count; batch * task->count < end; batch++) {
        const ad_index_task one = one_batch(task, batch);
        const int64_t before = batch * task->count, from = first > before ? first - before : 0;
        const int64_t to = smaller(end - before, task->count);
        if (task->weights)
            blend(&one, from, to);
        else if (task->width == 1)
            look_up(&one, from, to, 1);
        else
            WITH_NARROW(task->width, look_up, &one, from, to);
    }
}

/* ---- Adding back. An item is a row of a table, so no two threads add to one. ---- */

_Static_assert(SHORT_SUM == UINT8_MAX + 1,
               "a row's count of terms wraps round when it is time to carry");

/* Moves what a row of the table has gathered to its float64 total. */
static void carry(ad_stream *stream, double **total, real *row, int64_t width)
{
    if (!*total)
        *total = zeroed_scratch(stream, width, sizeof(double));
    for (int64_t j = 0; *total && j < width; j++) {
        (*total)[j] += row[j];
        row[j] = 0;
    }
}

/* Fills the rows [first, end) of one table. */
REAL_FUNCTION void add_back(ad_stream *stream, const ad_index_task *task, int64_t first,
                            int64_t end, int64_t taps, int64_t width)
{
    const size_t scratch = stream->scratch->position;
    const ad_index_task t = *task;
    real *table = t.table;
    uint8_t *terms = t.count * taps > SHORT_SUM ? zeroed_scratch(stream, end - first, 1) : NULL;
    double **totals = NULL;
    memset(table + first * width, 0, (size_t)((end - first) * width) * sizeof(real));
    for (int64_t i = 0; i < t.count; i++) {
        for (int64_t tap = i * taps; tap < (i + 1) * taps; tap++) {
            const int64_t row = t.indices[tap];
            const real weight = t.weights ? ((const real *)t.weights)[tap] : 1;
            if (row < first || row >= end || weight == 0)
                continue;
            add_scaled(table + row * width, (const real *)t.rows + i * width, weight, width);
            if (!terms || ++terms[row - first] != 0)
                continue;
            totals = totals ? totals : zeroed_scratch(stream, end - first, sizeof(double *));
            if (totals)
                carry(stream, &totals[row - first], table + row * width, width);
        }
    }
    for (int64_t row = first; totals && row < end; row++)
        for (int64_t j = 0; totals[row - first] && j < width; j++)
            table[row * width + j] = (real)(table[row * width + j] + totals[row - first][j]);
    ad_arena_rewind(stream->scratch, scratch);
}

static void add_back_items(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_index_task *task = context;
    for (int64_t batch = first / task->table_rows; batch * task->table_rows < end; batch++) {
        const ad_index_task one = one_batch(task, batch);
        const int64_t before = batch * task->table_rows, from = first > before ? first - before : 0;
        const int64_t to = smaller(end - before, task->table_rows);
        if (task->width == 1 && task->taps == 1)
            add_back(stream, &one, from, to, 1, 1);
        else
            add_back(stream, &one, from, to, task->taps, task->width);
    }
}

void KERNEL(index)(ad_stream *stream, const ad_index_task *task)
{
    const int64_t lists = task->shares_indices ? 1 : task->batches;
    if (!check_indices(stream, task->indices, lists * task->count * task->taps, task->table_rows))
        return;
    const double work =
        (double)(task->batches * task->count * task->taps) * (double)(2 * task->width + 8);
    if (task->scatter)
        ad_spread(stream, add_back_items, task, task->batches * task->table_rows,
                  work + (double)(task->batches * task->table_rows * task->width));
    else
        ad_spread(stream, look_up_items, task, task->batches * task->count, work);
}
