/* Making tensors, and moving their elements about. All of these take int32 too. */
#ifndef DUALTAPE_AD_LAYOUT_H
#define DUALTAPE_AD_LAYOUT_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* ---- Constants. tensor.h has ad_from and ad_full. ---- */

/* start, start + step, ..., short of `stop`. */
ad_tensor ad_arange(ad_tape *tape, ad_dtype dtype, double start, double stop, double step);
/* `count` even steps from `first` to `last`, with both. */
ad_tensor ad_linspace(ad_tape *tape, ad_dtype dtype, double first, double last, int64_t count);
/* The identity matrix. */
ad_tensor ad_eye(ad_tape *tape, ad_dtype dtype, int64_t size);
/* int32 [...] -> [..., classes]. An index outside [0, classes) gives a row of zeros. */
ad_tensor ad_one_hot(ad_tensor indices, int64_t classes, ad_dtype dtype);

/* ---- Shapes and types ---- */

/* One size may be -1, and is then inferred. These three copy nothing. */
ad_tensor ad_reshape(ad_tensor x, ad_shape shape);
/* Adds an axis of size 1, which is axis `axis` of the result; and drops one. */
ad_tensor ad_unsqueeze(ad_tensor x, int axis);
ad_tensor ad_squeeze(ad_tensor x, int axis);
ad_tensor ad_broadcast(ad_tensor x, ad_shape shape);
/* Axis i of the result is axis order[i] of x. `order` has one entry per axis. */
ad_tensor ad_permute(ad_tensor x, const int *order);
ad_tensor ad_transpose(ad_tensor x, int axis, int other_axis);
/* To int32 it truncates and saturates, and carries no derivative. */
ad_tensor ad_cast(ad_tensor x, ad_dtype dtype);

/* ---- Parts of an axis ---- */

ad_tensor ad_slice(ad_tensor x, int axis, int64_t start, int64_t length);
/* The `length` elements at start, start + step, ... The step may be negative. */
ad_tensor ad_slice_step(ad_tensor x, int axis, int64_t start, int64_t length, int64_t step);
ad_tensor ad_flip(ad_tensor x, int axis);
/* Moves each element `shift` places on, round the end. */
ad_tensor ad_roll(ad_tensor x, int axis, int64_t shift);
/* Each element `times` times in a row. */
ad_tensor ad_repeat(ad_tensor x, int axis, int64_t times);
/* Parts that are AD_NONE are left out. */
ad_tensor ad_concat(const ad_tensor *parts, int count, int axis);
/* Joins tensors of one shape along a new axis. */
ad_tensor ad_stack(const ad_tensor *parts, int count, int axis);
/* Fills `parts` with `count` equal slices. The count must divide the axis. */
void ad_split(ad_tensor x, int axis, int count, ad_tensor *parts);

/* Add zeros, or a value, at both ends of an axis. */
ad_tensor ad_pad(ad_tensor x, int axis, int64_t before, int64_t after);
ad_tensor ad_pad_value(ad_tensor x, int axis, int64_t before, int64_t after, double value);
/* Before a b c, these put: a a; c b; and b c. */
typedef enum { AD_PAD_EDGE, AD_PAD_REFLECT, AD_PAD_WRAP } ad_padding;
ad_tensor ad_pad_with(ad_tensor x, int axis, int64_t before, int64_t after, ad_padding padding);

/* ---- Matrices, in the last two axes ---- */

/* Zero what lies above, or below, a diagonal. The main one is 0, and those above it count up. */
ad_tensor ad_tril(ad_tensor x, int64_t diagonal);
ad_tensor ad_triu(ad_tensor x, int64_t diagonal);
/* [..., m, n] -> [..., the lesser of m and n]; and [..., n] -> [..., n, n]. */
ad_tensor ad_diagonal(ad_tensor x);
ad_tensor ad_diagonal_matrix(ad_tensor x);

AD_END_API

#endif
