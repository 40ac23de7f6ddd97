/* From a command line to what the readers are asked for. */
#ifndef PROGRAM_REQUEST_H
#define PROGRAM_REQUEST_H

#include "dataset.h"
#include "options.h"

/* The options that say how to read any file, what a table's columns mean, and the rest of what a
 * training file means. */
extern const nn_setting reading_options[], column_options[], data_options[];
bool dialect_of(invocation *call, nn_dialect *d);
/* For a file that the output must line up with: no row is taken for a total. */
bool dialect_of_every_row(invocation *call, nn_dialect *d);
bool data_request_of(invocation *call, const char *path, data_request *request);

#endif
