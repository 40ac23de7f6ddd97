/* What follows a layer's product: the bias and the activation, with its slope for both modes. */
#include "long_sum.h"
#include "rows.h"

/* Narrow rows go several at a time, so that the costly loop is long. */
REAL_FUNCTION void activate_rows(const ad_activate_task *task, real_dual (*function)(real))
{
    const int64_t width = task->width, together = width > 0 && width < 1024 ? 1024 / width : 1;
    const real *restrict bias = task->bias;
    for (int64_t row = 0; row < task->rows; row += together) {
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

void KERNEL(activate)(ad_stream *stream, const ad_activate_task *task)
{
    (void)stream;
    switch (task->activation) {
    case AD_IDENTITY:
        activate_rows(task, real_identity);
        break;
    case AD_RELU:
        activate_rows(task, real_relu);
        break;
    case AD_SILU:
        activate_rows(task, real_silu);
        break;
    case AD_GELU:
        activate_rows(task, real_gelu);
        break;
    case AD_GELU_ERF:
        activate_rows(task, real_gelu_erf);
        break;
    }
}

void KERNEL(activate_backward)(ad_stream *stream, const ad_activate_backward_task *task)
{
    const size_t scratch = stream->scratch->position;
    const int64_t width = task->width;
    real *bias_gradient = task->bias_gradient;
    double *total = total_for(stream, task->rows, width);
    /* Narrow rows go several at a time here too. Their number divides SHORT_SUM. */
    const int64_t together = width <= 256 ? 16 : 1;
    for (int64_t first = 0; first < task->rows; first += together) {
        const int64_t at = first * width, rows = smaller(together, task->rows - first);
        const real *cotangent = (const real *)task->after + at;
        if (task->slope) {
            const real *restrict slope = (const real *)task->slope + at;
            real *restrict before = (real *)task->before + at;
            for (int64_t j = 0; j < rows * width; j++)
                before[j] = cotangent[j] * slope[j];
            cotangent = (const real *)task->before + at;
        }
        for (int64_t i = 0; i < rows; i++)
            add_row(bias_gradient, cotangent + i * width, width);
        carry_over(bias_gradient, total, width, first + rows, task->rows);
    }
    ad_arena_rewind(stream->scratch, scratch);
}
