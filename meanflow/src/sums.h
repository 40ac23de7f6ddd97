/* Where a team's backward passes add up, in an order that does not depend on timing.
 *
 * Each member has a block of its own, unless the network is large and deep. Then a few neighbours
 * share one, and follow each other through it a parameter apart. */
#ifndef MEANFLOW_SUMS_H
#define MEANFLOW_SUMS_H

#include <dualtape/meanflow/model.h>

typedef struct meanflow_sums meanflow_sums;

enum { MEANFLOW_MOST_TOTALS = 2 };

/* It borrows `count` totals, each a zeroed block like the model's weights. NULL on failure. */
meanflow_sums *meanflow_sums_create(const meanflow_model *model, const ad_block *totals, int count,
                                    int members, ad_error *error);
/* Accepts NULL. */
void meanflow_sums_destroy(meanflow_sums *sums);

/* In one round, each member adds the gradients of any number of losses, and then must finish. */
void meanflow_sums_add(meanflow_sums *sums, int member, int total, ad_tensor loss);
void meanflow_sums_finish(meanflow_sums *sums, int member);
/* In the next, each brings its nn_block_part of all blocks into the totals. */
void meanflow_sums_gather(meanflow_sums *sums, int member, ad_tape *tape);

#endif
