/* Small things that the whole program uses. */
#ifndef PROGRAM_COMMON_H
#define PROGRAM_COMMON_H

#include "small.h"

#include <dualtape/meanflow.h>
#include <dualtape/nn/io.h>

/* Messages go to standard error, unless they are muted. Returns whether they were before. */
bool mute(bool muted);
/* One line, made printable. */
AD_PRINTF(1) void say(const char *format, ...);
/* What a reader left out, if anything. */
void say_note(nn_text note);

/* The path of a file in the user's cache folder, which is made if need be. */
bool file_in_cache(const char *name, nn_path *path, ad_error *error);

/* A value for a message: a number to four digits, and anything else in its own form. */
nn_text roughly(const meanflow_column *column, double value);

#endif
