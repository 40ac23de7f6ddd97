/* Nearest neighbours, by brute force. */
#ifndef PROGRAM_NEIGHBOURS_H
#define PROGRAM_NEIGHBOURS_H

#include "common.h"

typedef struct {
    const float *at; /* [rows, width] */
    int64_t rows, width;
} vectors;

typedef struct {
    int64_t row;
    double distance;
} neighbour;

/* From malloc, [queries, count]: each query's nearest among the others, the nearest first. If the
 * two sets are one, a row is not its own neighbour. NULL on failure. */
neighbour *find_neighbours(vectors queries, vectors among, int count, ad_pool *pool,
                           ad_error *error);

#endif
