#ifndef PROGRAM_COMMANDS_H
#define PROGRAM_COMMANDS_H

#include "data/dataset.h"

#include <jansson.h>

extern const command train_command, sample_command, eval_command, score_command, plot_command,
    inspect_command, compare_command;

/* --threads and --device. */
extern const option machine_options[];
bool device_of(invocation *call, const ad_device **device);
/* From --sampler, with the sampler's own number of calls. */
bool sampler_of(invocation *call, meanflow_sampling *sampling);
/* Guards the data of the run that the first operand names, and says if the run is unfinished. */
bool take_note_of_run(invocation *call, const meanflow_run *run);

/* A stored run, opened for use. Start from a zeroed one, and always close it. */
typedef struct {
    meanflow_run run;
    meanflow_team *team;
    dataset data;
} session;

/* Opens the run that the first operand names. */
bool session_open(session *s, invocation *call, bool with_rows);
void session_close(session *s);

/* Fails unless this `train` command line would begin the very run that the folder holds. */
bool check_same_training(invocation *call, const char *folder);
/* What `eval --json` prints; NULL on failure. */
json_t *evaluate(invocation *call);

#endif
