/* Softmax and the norms. */
#include "rows.h"
#include "long_sum.h"

void KERNEL(softmax)(ad_stream *stream, const ad_softmax_task *task)
{
    (void)stream;
    for (int64_t i = 0; i < task->rows; i++)
        softmax_row(task, i);
}

void KERNEL(norm)(ad_stream *stream, const ad_norm_task *task)
{
    (void)stream;
    for (int64_t i = 0; i < task->rows; i++)
        norm_forward_row(task, i);
}

void KERNEL(norm_backward)(ad_stream *stream, const ad_norm_task *task)
{
    const size_t scratch = stream->scratch->position;
    const int64_t width = task->width;
    const ad_norm_term gain = task->gain, bias = task->bias;
    double *gain_total = total_for(stream, gain.span, width);
    double *bias_total = total_for(stream, bias.span, width);
    for (int64_t i = 0; i < task->rows; i++) {
        const real *dy = (const real *)task->dy + i * width;
        real *dgain = shared_row(gain.derivative, gain.span, i, width);
        real *dbias = shared_row(bias.derivative, bias.span, i, width);
        add_normalised(dgain, dy, measured_row(task, i));
        add_row(dbias, dy, width);
        carry_over(dgain, gain_total, width, i % gain.span + 1, gain.span);
        carry_over(dbias, bias_total, width, i % bias.span + 1, bias.span);
        if (task->dx)
            norm_backward_row(task, i);
    }
    ad_arena_rewind(stream->scratch, scratch);
}
