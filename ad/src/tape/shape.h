/* Arithmetic on shapes, for shape rules and kernels' tasks. */
#ifndef AD_SHAPE_H
#define AD_SHAPE_H

#include <dualtape/ad.h>

/* Widens `shape` so that `other` broadcasts to it too; false if they conflict. */
bool ad_shape_join(ad_shape *shape, const ad_shape *other);
bool ad_broadcasts_to(const ad_shape *from, const ad_shape *to);
/* The strides that read a contiguous `from` as if it were broadcast to `rank` axes. */
void ad_strides(const ad_shape *from, int rank, int64_t *strides);

/* The product of the sizes of axes [first, end). */
static inline int64_t ad_span(const ad_shape *shape, int first, int end)
{
    int64_t count = 1;
    for (int i = first; i < end; i++)
        count *= shape->dims[i];
    return count;
}

/* A valid axis, counted from the front, or -1. */
static inline int ad_axis(const ad_shape *shape, int axis)
{
    int from_front = axis < 0 ? axis + shape->rank : axis;
    return from_front >= 0 && from_front < shape->rank ? from_front : -1;
}

/* ad_shape_count, without the copy. */
static inline int64_t ad_checked_count(const ad_shape *shape)
{
    const int64_t most = (int64_t)1 << 40;
    if (shape->rank < 0 || shape->rank > AD_MAX_RANK)
        return -1;
    int64_t count = 1;
    bool empty = false;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == 0)
            empty = true;
        else if (shape->dims[i] < 0 || __builtin_mul_overflow(count, shape->dims[i], &count))
            return -1;
    }
    return count > most ? -1 : empty ? 0 : count;
}

/* Of a shape that is known to be valid. */
static inline int64_t ad_elements(const ad_shape *shape)
{
    return ad_span(shape, 0, shape->rank);
}

static inline int64_t ad_last(const ad_shape *shape)
{
    return shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
}

/* The number of vectors along the last axis. */
static inline int64_t ad_rows(const ad_shape *shape)
{
    return ad_span(shape, 0, shape->rank - 1);
}

#endif
