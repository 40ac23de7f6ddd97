/* Watching a run train: the log, the progress line and the preview. */
#ifndef PROGRAM_PROGRESS_H
#define PROGRAM_PROGRESS_H

#include "data/dataset.h"
#include "log.h"

typedef struct {
    const meanflow_run *run;
    const char *folder;
    meanflow_team *team;
    meanflow_comparison comparison;
    meanflow_scores floor, prior, latest;
    training_log log;
    double sums[LOG_COLUMNS], steps_summed, loss;
    double began, last_shown;
    int64_t first_step;
    bool on_terminal;
} progress;

bool progress_begin(progress *p, const meanflow_run *run, const dataset *data, const char *folder,
                    meanflow_team *team, ad_error *error);
/* Call it after each step. */
bool progress_update(progress *p, const meanflow_report *report, ad_error *error);
/* Says if a finished run has learned nothing. Accepts a zeroed one. */
void progress_end(progress *p);

#endif
