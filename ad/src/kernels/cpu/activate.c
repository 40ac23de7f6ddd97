/* What follows a layer's product: the bias and the activation, with its slope for both modes. */
#include "long_sum.h"
#include "rows.h"

/* Narrow rows go several at a time, so that the costly loop is long. */
static int64_t rows_together(const ad_activate_task *task)
{
    return task->width > 0 && task->width < 1024 ? 1024 / task->width : 1;
}

REAL_FUNCTION void activate_rows(const ad_activate_task *task, real_dual (*function)(real),
                                 int64_t first, int64_t end)
{
    const int64_t width = task->width, together = rows_together(task);
    const real *restrict bias = task->bias;
    for (int64_t row = first * together; row < end * together; row += together) {
        const int64_t at = row * width, count = smaller(together, task->rows - row) * width;
        real *restrict value = (real *)task->value + at;
        for (int64_t i = 0; bias && i < count; i += width)
            for (int64_t j = 0; j < width; j++)
                value[i + j] += bias[j];
        if (!task->slope) {
#pragma GCC unroll 2
            for (int64_t j = 0; j < count; j++)
                value[j] = function(value[j]).value;
            continue;
        }
        real *restrict slope = (real *)task->slope + at;
#pragma GCC unroll 2
        for (int64_t j = 0; j < count; j++) {
            real_dual y = function(value[j]);
            value[j] = y.value;
            slope[j] = y.slope;
        }
        if (task->tangent)
            for (int64_t j = 0; j < count; j++)
                ((real *)task->tangent)[at + j] *= slope[j];
    }
}

static void activate_groups(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    (void)stream;
    const ad_activate_task *task = context;
    switch (task->activation) {
    case AD_IDENTITY:
        activate_rows(task, real_identity, first, end);
        break;
    case AD_RELU:
        activate_rows(task, real_relu, first, end);
        break;
    case AD_SILU:
        activate_rows(task, real_silu, first, end);
        break;
    case AD_GELU:
        activate_rows(task, real_gelu, first, end);
        break;
    case AD_GELU_ERF:
        activate_rows(task, real_gelu_erf, first, end);
        break;
    }
}

void KERNEL(activate)(ad_stream *stream, const ad_activate_task *task)
{
    ad_spread(stream, activate_groups, task, parts_of(task->rows, rows_together(task)),
              4 * (double)(task->rows * task->width));
}

static void activate_backward_rows(const void *context, int64_t first_row, int64_t end,
                                   real *const *sums)
{
    const ad_activate_backward_task *task = context;
    const int64_t width = task->width, together = width <= 256 ? 16 : 1;
    for (int64_t first = first_row; first < end; first += together) {
        const int64_t at = first * width, rows = smaller(together, end - first);
        const real *cotangent = (const real *)task->after + at;
        if (task->slope) {
            const real *restrict slope = (const real *)task->slope + at;
            real *restrict before = (real *)task->before + at;
            for (int64_t j = 0; j < rows * width; j++)
                before[j] = cotangent[j] * slope[j];
            cotangent = (const real *)task->before + at;
        }
        for (int64_t i = 0; i < rows; i++)
            add_row(sums[0], cotangent + i * width, width);
    }
}

void KERNEL(activate_backward)(ad_stream *stream, const ad_activate_backward_task *task)
{
    const row_sums sums = {.rows = task->rows,
                           .width = task->width,
                           .totals = {task->bias_gradient},
                           .spans = {task->rows},
                           .add_rows = activate_backward_rows,
                           .task = task};
    if (task->slope || task->bias_gradient)
        KERNEL(sum_rows)(stream, &sums);
}
