/* The progress line. On a terminal it is rewritten in place; elsewhere about 20 are printed in a
 * run. */
#ifndef NN_PROGRESS_H
#define NN_PROGRESS_H

#include "trainer.h"

typedef struct {
    FILE *stream; /* NULL shows nothing */
    const nn_trainer *trainer;
    int64_t first_step;
    double began, last_shown;
    bool on_terminal, is_open;
    nn_tally figures[NN_MAX_OBJECTIVES]; /* over this stretch of steps */
} nn_progress;

nn_progress nn_progress_begin(FILE *stream, const nn_trainer *trainer, int64_t step);
void nn_progress_update(nn_progress *p, int64_t step, const nn_report *reports, const char *remark);
void nn_progress_end(nn_progress *p);

#endif
