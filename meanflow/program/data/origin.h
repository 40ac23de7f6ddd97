/* The files that a run was made from: noting them, and finding them again. */
#ifndef PROGRAM_ORIGIN_H
#define PROGRAM_ORIGIN_H

#include "common.h"

/* With its absolute path. A NULL path is no file. */
bool note_file(meanflow_origin *origin, int file, const char *path, int64_t checksum,
               ad_error *error);
/* Before the run is stored in this folder, which exists. */
bool make_paths_relative(meanflow_origin *origin, const char *folder, ad_error *error);
/* Of a file, or a folder of images, as a run of this origin or NULL reads it; -1 if it cannot be
 * read. */
int64_t checksum_of_data(const meanflow_origin *origin, const char *path);
/* Where it was; failing that, under its name in the run's folder, beside it, or in the working
 * folder. */
nn_path find_file(const meanflow_origin *origin, int file, const char *folder);
/* The folder of a run's VAE, which is verified. `moved_to` is where the user says that it is, or
 * NULL. */
bool find_vae(const meanflow_origin *origin, const char *folder, const char *moved_to, nn_path *vae,
              ad_error *error);
bool is_unchanged(const meanflow_origin *origin, int file, const char *path, int64_t checksum,
                  ad_error *error);
/* Fails if a file, such as the source of stored rows, is still at its absolute path but has
 * changed. */
bool check_absolute_files(const meanflow_origin *origin, ad_error *error);

#endif
