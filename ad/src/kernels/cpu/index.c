#include "long_sum.h"
#include "rows.h"

#include <stdio.h>

/* A row of the table, as a sum. */
typedef struct {
    int64_t terms, added;
    double *total;
} row_sum;

static void scatter(ad_stream *stream, const ad_index_task *task)
{
    const size_t scratch = stream->scratch->position;
    row_sum *sums = NULL;
    if (task->count > SHORT_SUM)
        sums = zeroed_scratch(stream, task->table_rows, sizeof(row_sum));
    for (int64_t i = 0; sums && i < task->count; i++) {
        row_sum *sum = &sums[task->indices[i]];
        sum->terms++;
        if (!sum->total)
            sum->total = total_for(stream, sum->terms, task->width);
    }
    for (int64_t i = 0; i < task->count; i++) {
        real *entry = (real *)task->table + task->indices[i] * task->width;
        add_row(entry, (const real *)task->rows + i * task->width, task->width);
        row_sum *sum = sums ? &sums[task->indices[i]] : NULL;
        if (sum)
            carry_over(entry, sum->total, task->width, ++sum->added, sum->terms);
    }
    ad_arena_rewind(stream->scratch, scratch);
}

REAL_FUNCTION void look_up(const ad_index_task *task, int64_t width)
{
    for (int64_t i = 0; i < task->count; i++)
        memcpy((real *)task->rows + i * width, (const real *)task->table + task->indices[i] * width,
               (size_t)width * sizeof(real));
}

void KERNEL(index)(ad_stream *stream, const ad_index_task *task)
{
    for (int64_t i = 0; i < task->batches * task->count; i++) {
        if (task->indices[i] < 0 || task->indices[i] >= task->table_rows) {
            static _Thread_local char message[96];
            snprintf(message, sizeof message,
                     "%d lies outside the table or axis, which has %lld places", task->indices[i],
                     (long long)task->table_rows);
            stream->failure = message;
            return;
        }
    }
    ad_index_task one = *task;
    for (int64_t batch = 0; batch < task->batches; batch++) {
        if (task->scatter)
            scatter(stream, &one);
        else if (task->width == 1)
            look_up(&one, 1);
        else
            WITH_NARROW(task->width, look_up, &one);
        one.indices += task->count;
        one.table = (real *)one.table + task->table_rows * task->width;
        one.rows = (real *)one.rows + task->count * task->width;
    }
}
