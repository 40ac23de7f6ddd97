/* Looking rows up, and adding them back. */
#include "long_sum.h"
#include "rows.h"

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
    one.indices += task->shares_indices ? 0 : batch * task->count;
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

static void look_up_items(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_index_task *task = context;
    for (int64_t batch = first / task->count; batch * task->count < end; batch++) {
        const ad_index_task one = one_batch(task, batch);
        const int64_t before = batch * task->count, from = first > before ? first - before : 0;
        const int64_t to = smaller(end - before, task->count);
        if (task->width == 1)
            look_up(&one, from, to, 1);
        else
            WITH_NARROW(task->width, look_up, &one, from, to);
    }
}

/* ---- Adding back. An item is a row of a table, so no two threads add to one. ---- */

/* A row of the table, as a sum. Every SHORT_SUM terms, what it has gathered moves to a float64
 * total. */
typedef struct {
    int64_t terms;
    double *total;
} long_sum;

static void carry(ad_stream *stream, long_sum *sum, real *row, int64_t width)
{
    if (!sum->total)
        sum->total = zeroed_scratch(stream, width, sizeof(double));
    for (int64_t j = 0; sum->total && j < width; j++) {
        sum->total[j] += row[j];
        row[j] = 0;
    }
}

/* Fills the rows [first, end) of one table. */
REAL_FUNCTION void add_back(ad_stream *stream, const ad_index_task *task, int64_t first,
                            int64_t end, int64_t width)
{
    const size_t scratch = stream->scratch->position;
    real *table = task->table;
    long_sum *sums =
        task->count > SHORT_SUM ? zeroed_scratch(stream, end - first, sizeof(long_sum)) : NULL;
    memset(table + first * width, 0, (size_t)((end - first) * width) * sizeof(real));
    bool has_totals = false;
    for (int64_t i = 0; i < task->count; i++) {
        const int64_t row = task->indices[i];
        if (row < first || row >= end)
            continue;
        add_row(table + row * width, (const real *)task->rows + i * width, width);
        if (sums && ++sums[row - first].terms % SHORT_SUM == 0) {
            carry(stream, &sums[row - first], table + row * width, width);
            has_totals = true;
        }
    }
    for (int64_t row = first; has_totals && row < end; row++)
        for (int64_t j = 0; sums[row - first].total && j < width; j++)
            table[row * width + j] = (real)(table[row * width + j] + sums[row - first].total[j]);
    ad_arena_rewind(stream->scratch, scratch);
}

static void add_back_items(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_index_task *task = context;
    for (int64_t batch = first / task->table_rows; batch * task->table_rows < end; batch++) {
        const ad_index_task one = one_batch(task, batch);
        const int64_t before = batch * task->table_rows, from = first > before ? first - before : 0;
        const int64_t to = smaller(end - before, task->table_rows);
        if (task->width == 1)
            add_back(stream, &one, from, to, 1);
        else
            add_back(stream, &one, from, to, task->width);
    }
}

void KERNEL(index)(ad_stream *stream, const ad_index_task *task)
{
    const int64_t lists = task->shares_indices ? 1 : task->batches;
    if (!check_indices(stream, task->indices, lists * task->count, task->table_rows))
        return;
    const double work = (double)(task->batches * task->count) * (double)(2 * task->width + 8);
    if (task->scatter)
        ad_spread(stream, add_back_items, task, task->batches * task->table_rows,
                  work + (double)(task->batches * task->table_rows * task->width));
    else
        ad_spread(stream, look_up_items, task, task->batches * task->count, work);
}
