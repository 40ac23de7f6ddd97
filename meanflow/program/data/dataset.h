/* A run's rows, split for training, validation and testing. */
#ifndef PROGRAM_DATASET_H
#define PROGRAM_DATASET_H

#include "options.h"
#include "source.h"

/* The options that say how to read any file, and those that say what a training file means. */
extern const option reading_options[], data_options[];
bool dialect_of(invocation *call, dialect *d);
/* For a file that the output must line up with: no row is taken for a total. */
bool dialect_of_every_row(invocation *call, dialect *d);

/* Its parts point into it, so it stays where it is. Start from a zeroed one, and always destroy it.
 */
typedef struct {
    source main, test;
    int64_t *order; /* of the main rows */
    meanflow_domain domain;
    meanflow_data parts[MEANFLOW_PARTS];
} dataset;

/* Reads and splits the data that a command line names, and sets the run's schema and origin. */
bool dataset_read(dataset *data, meanflow_run *run, invocation *call, const char *path);
/* Sets the parts from the sources, as the origin says. */
bool dataset_split(dataset *data, const meanflow_origin *origin, ad_error *error);
void dataset_destroy(dataset *data);

/* A table's rows are stored in the run's folder. Images are found where they were, and verified. */
bool dataset_save(const dataset *data, const meanflow_run *run, const char *folder,
                  ad_error *error);
bool dataset_load(dataset *data, const meanflow_run *run, const char *folder, ad_error *error);
/* Fails if a table that the run began with is still there, but has changed. */
bool check_tables_unchanged(const meanflow_run *run, ad_error *error);

/* Says what was understood, a line for each fact. */
void describe_data(FILE *stream, const meanflow_run *run);

#endif
