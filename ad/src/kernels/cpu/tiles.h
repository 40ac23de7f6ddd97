/* Element-wise work goes a *tile* at a time: a run of elements that stays in the first-level cache.
 */
#ifndef AD_CPU_TILES_H
#define AD_CPU_TILES_H

#include "strided.h"
#include "variant.h"

enum { TILE = 1024 };

/* From map.c: one contiguous loop for each formula. */
typedef void (*formula_loop)(real *out, const real *const *in, int64_t count, real p, real q);
extern const formula_loop KERNEL(formula_loops)[];

/* From copy.c: `count` elements of the one array of a walk, from row-major place `first` on. They
 * are copied to `tile` unless they lie side by side already. */
const real *KERNEL(read_strided)(real *tile, const real *data, strided_walk *walk, int64_t first,
                                 int64_t count);

/* From chain.c: a chain that one thread is running. */
enum { CHAIN_VALUES = AD_CHAIN_SOURCES + AD_CHAIN_STEPS };
typedef struct {
    const ad_chain_task *task;
    strided_walk walks[AD_CHAIN_SOURCES];
    real *tiles[CHAIN_VALUES]; /* where each source and step is put, unless it lies in memory */
} chain_run;

/* Takes scratch memory, which the caller releases. False, with a failure, if there is none. */
bool KERNEL(begin_chain)(ad_stream *stream, chain_run *run, const ad_chain_task *task);
/* Computes a tile, from element `first` on, and returns that of the last step. */
const real *KERNEL(run_chain)(chain_run *run, int64_t first, int64_t count);

/* From reduce.c. The terms are those of the chain, unless that is NULL. */
void KERNEL(reduce_terms)(ad_stream *stream, const ad_reduce_task *task,
                          const ad_chain_task *chain);

#endif
