#include "progress.h"

#include <unistd.h>

nn_progress nn_progress_begin(FILE *stream, const nn_trainer *trainer, int64_t step)
{
    return (nn_progress){.stream = stream,
                         .trainer = trainer,
                         .first_step = step,
                         .began = ad_clock(),
                         .last_shown = ad_clock(),
                         .on_terminal = stream && isatty(fileno(stream))};
}

int64_t nn_stretch_of(int64_t steps)
{
    return least(5000, steps < 2000 ? 100 : steps / 20);
}

static void show(nn_progress *p, int64_t step, const char *remark)
{
    const nn_training *t = &p->trainer->training;
    double speed = (double)(step - p->first_step) / (ad_clock() - p->began);
    double seconds_left = (double)(t->steps - step) / speed;
    bool in_minutes = seconds_left >= 180;
    nn_text line = {""};
    nn_append(&line, "step %lld/%lld, %.*f/s, %.0f %s left", (long long)step, (long long)t->steps,
              speed < 1 ? 3 : speed < 20, speed, in_minutes ? seconds_left / 60 : seconds_left,
              in_minutes ? "min" : "s");
    for (int i = 0; i < p->trainer->objective_count; i++)
        if (p->figures[i].count > 0)
            nn_append(&line, ", %s %.4g",
                      p->trainer->objective_count > 1 ? t->objectives[i].name : "loss",
                      p->figures[i].mean);
    fprintf(p->stream, p->on_terminal ? "\r%s%s%s\033[K" : "%s%s%s\n", line.text,
            *remark ? ", " : "", remark);
    fflush(p->stream);
    p->is_open = p->on_terminal;
    p->last_shown = ad_clock();
}

void nn_progress_update(nn_progress *p, int64_t step, const nn_report *reports, const char *remark)
{
    if (!p->stream)
        return;
    for (int i = 0; i < p->trainer->objective_count; i++)
        if (!reports[i].skipped && !reports[i].rested)
            nn_tally_add(&p->figures[i], reports[i].figure);
    const int64_t steps = p->trainer->training.steps;
    bool ends_a_stretch = step % nn_stretch_of(steps) == 0 || step == steps;
    if (ends_a_stretch || ad_clock() - p->last_shown > (p->on_terminal ? 0.25 : 60))
        show(p, step, remark);
    if (ends_a_stretch)
        memset(p->figures, 0, sizeof p->figures);
}

void nn_progress_end(nn_progress *p)
{
    if (p->is_open)
        fputc('\n', p->stream);
    p->is_open = false;
}
