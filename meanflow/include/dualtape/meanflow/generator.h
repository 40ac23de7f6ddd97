/* Sampling from a trained run, in the data's units. */
#ifndef DUALTAPE_MEANFLOW_GENERATOR_H
#define DUALTAPE_MEANFLOW_GENERATOR_H

#include <dualtape/meanflow/run.h>
#include <dualtape/meanflow/sampler.h>

AD_BEGIN_API

/* For one caller at a time. */
typedef struct meanflow_generator meanflow_generator;

/* Loads a run and takes all the memory and threads that drawing will need: 1 thread is the caller's
 * alone, and 0 means all processors. NULL on failure. */
meanflow_generator *meanflow_generator_open(const char *folder,
                                            const meanflow_extensions *extensions,
                                            const ad_device *device, int threads, ad_error *error);
/* Accepts NULL. */
void meanflow_generator_close(meanflow_generator *generator);
/* Its schema names the columns and classes. */
const meanflow_run *meanflow_generator_run(const meanflow_generator *generator);
/* The numbers in a row: the modelled and given columns in the file's order, or an image.
 * meanflow_write_cell turns a category or a date into text. */
int64_t meanflow_generator_row_size(const meanflow_generator *generator);

typedef struct {
    int64_t count;
    uint64_t seed;
    int64_t first_row; /* rows of one seed can be drawn in any number of calls */
    meanflow_sampling sampling;
    const char *label;     /* a class's name; NULL draws classes at their training frequencies */
    const int32_t *labels; /* [count] indices into the class names, in place of that; or NULL */
    const double *given; /* [count, given columns], in the data's units and the order of --given */
} meanflow_request;

/* Fills rows [count, row size] and, unless it is NULL, labels [count] with indices into the class
 * names. It allocates nothing of its own (oneDNN does, in convolutions and large products), starts
 * no thread and does no I/O. */
bool meanflow_generator_draw(meanflow_generator *generator, const meanflow_request *request,
                             double *rows, int32_t *labels, ad_error *error);

AD_END_API

#endif
