/* The one rule for what a command may write or remove. Every command asks here first.
 *
 * 1. Never an input: a file that the command reads, or the data of a run that it opens, wherever
 * that has moved. Nor a new file that would then be read as part of a folder of images.
 * 2. A file that the user named, as with -o, may be replaced unless it belongs to a run.
 * 3. A file that we name ourselves, inside the user's folder, may be replaced only if we made it.
 */
#ifndef PROGRAM_GUARD_H
#define PROGRAM_GUARD_H

#include "common.h"

#include <time.h>

typedef struct {
    char *path;
    int64_t checksum; /* of a run's data file; otherwise -1 */
} guarded_input;

/* Start from a zeroed one. */
typedef struct {
    guarded_input *inputs;
    int count;
    ad_shape image; /* of a run's training images, if any */
    /* If the pictures of a run with a VAE are not to be found: when that run began. Otherwise 0. */
    time_t lost_pictures_before;
} file_guard;

void guard_destroy(file_guard *guard);
/* A word that names no file or folder is ignored. */
bool guard_input(file_guard *guard, const char *path, ad_error *error);
bool guard_data_of(file_guard *guard, const meanflow_run *run, const char *folder, ad_error *error);

/* Whether the file's first bytes are this text, of 256 bytes at most. Most of our files are known
 * so. */
bool begins_with(const char *path, const char *text);

typedef struct {
    bool named_by_user;
    bool is_ours;  /* otherwise: whether we made the file that is there, if one is */
    bool of_a_run; /* it is one of a run's own files */
} output;

#define NAMED_BY_USER ((output){.named_by_user = true})

/* False, with the reason, unless the rule allows it. */
bool may_write(const file_guard *guard, const char *path, output kind, ad_error *error);

#endif
