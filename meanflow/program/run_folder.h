/* Owning a run's folder while training. */
#ifndef PROGRAM_RUN_FOLDER_H
#define PROGRAM_RUN_FOLDER_H

#include "common.h"

/* What the program adds to the library's files. */
#define ROWS_FILE "rows.safetensors"
#define LOG_FILE "log.csv"
#define PREVIEW_FILE "preview.png"

/* Keeps other trainers out until *lock is closed or the process ends. *lock is -1 on failure. */
bool lock_folder(const char *folder, int *lock, ad_error *error);
/* Makes and locks a folder for a new run. One that holds anything is refused, unless `overwrite`,
 * which removes a run's files and no others. */
bool claim_folder(const char *folder, bool overwrite, int *lock, ad_error *error);
bool is_run(const char *folder);
bool is_file_of_run(const char *path, const char *folder);

#endif
