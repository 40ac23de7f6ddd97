/* From a command line, and the data, to a new run's settings. */
#ifndef PROGRAM_DEFAULTS_H
#define PROGRAM_DEFAULTS_H

#include "data/request.h"

/* The defaults that suit the data, then each --preset, then the user's options. With NULL
 * data it only checks what it can before the data is read, and settles whether there may be cells.
 */
bool choose_settings(invocation *call, const dataset *data, const meanflow_schema *schema,
                     meanflow_settings *settings);

#endif
