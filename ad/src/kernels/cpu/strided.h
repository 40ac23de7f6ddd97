/* Walks several strided arrays of one shape together, as a sequence of matrices. */
#ifndef AD_CPU_STRIDED_H
#define AD_CPU_STRIDED_H

#include "device.h"

enum { WALK_ARRAYS = 2 };

/* Axes are stored innermost first: 0 is the matrix's columns and 1 its rows. */
typedef struct {
    int rank, arrays;
    int64_t dims[AD_MAX_RANK], position[AD_MAX_RANK];
    int64_t strides[WALK_ARRAYS][AD_MAX_RANK], offset[WALK_ARRAYS];
} strided_walk;

/* Merges the axes that every array crosses evenly, so that inner loops are as long as they can be.
 */
static inline strided_walk walk_begin(const ad_shape *shape, const int64_t *const *strides,
                                      int arrays)
{
    strided_walk walk = {.arrays = arrays, .dims = {1, 1}};
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        if (shape->dims[axis] == 1)
            continue;
        int last = walk.rank - 1;
        bool merges = last >= 0;
        for (int i = 0; merges && i < arrays; i++)
            merges = strides[i][axis] == walk.strides[i][last] * walk.dims[last];
        if (merges) {
            walk.dims[last] *= shape->dims[axis];
            continue;
        }
        for (int i = 0; i < arrays; i++)
            walk.strides[i][walk.rank] = strides[i][axis];
        walk.dims[walk.rank++] = shape->dims[axis];
    }
    return walk;
}

/* Moves the offsets to the matrix of this number. */
static inline void walk_to(strided_walk *walk, int64_t matrix)
{
    for (int i = 0; i < walk->arrays; i++)
        walk->offset[i] = 0;
    for (int axis = 2; axis < walk->rank; axis++) {
        walk->position[axis] = matrix % walk->dims[axis];
        matrix /= walk->dims[axis];
        for (int i = 0; i < walk->arrays; i++)
            walk->offset[i] += walk->position[axis] * walk->strides[i][axis];
    }
}

/* Moves the offsets to the next matrix; false after the last. */
static inline bool walk_next(strided_walk *walk)
{
    for (int axis = 2; axis < walk->rank; axis++) {
        bool wraps = ++walk->position[axis] == walk->dims[axis];
        for (int i = 0; i < walk->arrays; i++)
            walk->offset[i] += walk->strides[i][axis] * (wraps ? 1 - walk->dims[axis] : 1);
        if (!wraps)
            return true;
        walk->position[axis] = 0;
    }
    return false;
}

#endif
