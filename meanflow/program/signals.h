/* Ctrl-C and its kin. They end the program without leaving a half-written file. */
#ifndef PROGRAM_SIGNALS_H
#define PROGRAM_SIGNALS_H

#include "common.h"

/* Takes the signals over, and gives them back. */
void signals_begin(void);
void signals_end(void);

/* While this is on, the first signal only asks the program to stop. */
void defer_signals(bool deferred);
bool is_stop_requested(void);

/* Notes a file that is about to be written. The latest few are remembered. */
void expect_write(const char *path);
/* Removes what nn_write_file has not finished of those. A signal handler may call it. */
void remove_unfinished_files(void);

#endif
