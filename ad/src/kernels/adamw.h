/* AdamW for one weight, for every device. One pass over memory does the step, the moving average
 * and the zeroing of the gradient. */
#ifndef AD_ADAMW_H
#define AD_ADAMW_H

#include "device.h"
#include "real.h"

typedef struct {
    real scale, epsilon, first_gain, second_gain, rate, second_correction, decay, average_gain,
        dither;
    real *weights, *gradients, *first, *second, *average;
} adamw_step;

static inline adamw_step prepare_adamw(const ad_adamw_task *task)
{
    const ad_adamw *u = &task->update;
    adamw_step step = {(real)u->gradient_scale,
                       (real)u->epsilon,
                       (real)(1 - u->beta1),
                       (real)(1 - u->beta2),
                       (real)(u->rate / (1 - pow(u->beta1, (double)u->step))),
                       (real)(1 / (1 - pow(u->beta2, (double)u->step))),
                       (real)(u->rate * u->weight_decay),
                       (real)(1 - u->average_decay),
                       (real)ad_dither(u->step),
                       (real *)task->weights,
                       (real *)task->gradients,
                       (real *)task->first_moment,
                       (real *)task->second_moment,
                       (real *)task->average};
    return step;
}

REAL_FUNCTION void adamw_at(const adamw_step *s, int64_t i, bool averages)
{
    const real gradient = s->scale * s->gradients[i];
    const real first = s->first[i] + s->first_gain * (gradient - s->first[i]);
    const real second = s->second[i] + s->second_gain * (gradient * gradient - s->second[i]);
    const real weight =
        s->weights[i] -
        (s->decay * s->weights[i] +
         s->rate * first / (REAL_MATH(sqrt)(s->second_correction * second) + s->epsilon));
    s->gradients[i] = 0;
    s->first[i] = first;
    s->second[i] = second;
    s->weights[i] = weight;
    if (averages)
        s->average[i] = real_average(s->average[i], weight, s->average_gain, s->dither);
}

#endif
