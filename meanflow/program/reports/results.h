/* The results of a comparison: data sets x cases x seeds. */
#ifndef PROGRAM_RESULTS_H
#define PROGRAM_RESULTS_H

#include "options.h"

#include <jansson.h>

enum { MOST_NAMES = 128, MOST_CALL_COUNTS = 32 };

/* "NAME: WORDS", as given on the command line. */
typedef struct {
    char name[64];
    const char *words;
    bool is_bare; /* it was one word, which is also its name */
} entry;

typedef struct {
    entry data[MOST_NAMES], cases[MOST_NAMES];
    int data_count, case_count;
    nn_words metrics;
    const invocation *call; /* for its --published options */
    json_t *records;        /* eval's results, each with its data, case, seed and steps */
} results;

typedef struct {
    int seeds; /* 0 if there is no such result */
    double mean, deviation, floor, prior;
} summary;

/* Over the seeds, for all rows. A metric without network calls matches any number of them. */
summary summarise(const results *r, int data, int variant, const char *metric, int64_t calls);
/* The numbers of network calls that a case was measured at, in rising order. -1 stands for any. */
int list_calls(const results *r, int variant, int64_t calls[MOST_CALL_COUNTS]);
bool has_metric(const results *r, int data, const char *metric);

/* These are nn_writers of a `results`. */
bool write_markdown(FILE *stream, const void *context, ad_error *error);
bool write_records(FILE *stream, const void *context, ad_error *error);
/* And these recognise what they wrote. */
bool is_markdown_table(const char *path);
bool is_records_table(const char *path);
/* The first metric that each data set has: against calls and time, or by case. */
bool draw_chart(const char *path, const results *r, ad_error *error);

#endif
