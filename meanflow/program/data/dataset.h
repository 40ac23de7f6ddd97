/* A run's rows, split for training, validation and testing. */
#ifndef PROGRAM_DATASET_H
#define PROGRAM_DATASET_H

#include "source.h"

/* Its parts point into it, so it stays where it is. Start from a zeroed one, and always destroy it.
 */
typedef struct {
    source main, test;
    int64_t *order; /* of the main rows */
    meanflow_domain domain;
    meanflow_data parts[MEANFLOW_PARTS];
    bool skips_test_file; /* set it before loading, if other rows will be tested */
} dataset;

typedef struct {
    source_options main, test; /* the test's path may be NULL */
    double holdout;
    int64_t split_seed;
} data_request;

/* Reads and splits the data, and sets the run's schema and origin, with absolute paths. */
bool dataset_read(dataset *data, meanflow_run *run, const data_request *request, ad_error *error);
/* Sets the parts from the sources, as the origin says. */
bool dataset_split(dataset *data, const meanflow_origin *origin, ad_error *error);
void dataset_destroy(dataset *data);

/* Reads the data of the run in this folder again, and verifies it. `moved_to` is where the user
 * says that the main file is now, or NULL. */
bool dataset_load(dataset *data, const meanflow_run *run, const char *folder, const char *moved_to,
                  ad_error *error);
/* Whether a run has a copy of its table, as those of format 1 do; and loading that. */
bool has_stored_rows(const meanflow_run *run, const char *folder);
bool load_stored_rows(dataset *data, const meanflow_run *run, const char *folder, ad_error *error);

/* Says what was understood, a line for each fact. */
void describe_data(FILE *stream, const meanflow_run *run);

#endif
