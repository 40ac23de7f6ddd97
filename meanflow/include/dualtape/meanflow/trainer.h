/* The trainer. Each thread of each rank runs its shards of the batch whole, and the gradients are
 * summed in a fixed order. A step depends only on the weights, the optimiser's state, the seed and
 * the step's number. */
#ifndef DUALTAPE_MEANFLOW_TRAINER_H
#define DUALTAPE_MEANFLOW_TRAINER_H

#include <dualtape/meanflow/objective.h>
#include <dualtape/meanflow/team.h>

AD_BEGIN_API

/* Processes that train one model together. */
typedef struct {
    int rank, count;
    /* Replaces host values with their sums, the same on every rank. */
    bool (*sum)(void *values, ad_dtype dtype, int64_t count, ad_error *error);
} meanflow_ranks;

/* Rows [first, first + count) of a step's batch, with r < t if `jumps` and r = t otherwise. A row
 * is the same however the batch is cut. The trainer puts the rows that jump first. */
meanflow_batch meanflow_draw_batch(const meanflow_model *model, const meanflow_data *data,
                                   ad_tape *tape, int64_t step, int64_t first, int64_t count,
                                   bool jumps);

typedef struct meanflow_trainer meanflow_trainer;

/* It borrows the model, the rows that `data` views, and the team. `ranks` is NULL for one process.
 * NULL on failure. */
meanflow_trainer *meanflow_trainer_create(meanflow_model *model, const meanflow_data *data,
                                          meanflow_team *team, const meanflow_ranks *ranks,
                                          ad_error *error);
/* Accepts NULL. */
void meanflow_trainer_destroy(meanflow_trainer *trainer);
/* Its moments are what a checkpoint needs besides the model. */
const nn_optimiser *meanflow_trainer_optimiser(const meanflow_trainer *trainer);

typedef struct {
    double loss, weighted_loss; /* means over the batch */
    double gradient_norm;       /* before clipping */
    double cosine;              /* between the two gradients of PCGrad; otherwise NaN */
    bool skipped; /* the loss was huge or something was not finite, so nothing changed */
} meanflow_report;

/* The most steps in a row that may be skipped. */
enum { MEANFLOW_PATIENCE = NN_PATIENCE };

/* Takes the step of this number, which counts from 1. `report` may be NULL. False on an error,
 * which includes lasting divergence; the trainer can then only be destroyed. */
bool meanflow_trainer_step(meanflow_trainer *trainer, int64_t step, meanflow_report *report,
                           ad_error *error);
/* Its first half, for inspection: leaves the gradient in the optimiser's block, which must be zero
 * again before the next call. */
bool meanflow_trainer_gradient(meanflow_trainer *trainer, int64_t step, meanflow_report *report,
                               ad_error *error);

AD_END_API

#endif
