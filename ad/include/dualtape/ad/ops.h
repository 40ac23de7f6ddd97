/* Operations on tensors. Each is differentiable in both modes and to any order.
 *
 * Inputs share one tape and one floating-point type; layout ops also take int32. Element-wise ops
 * broadcast as NumPy does. Negative axes count from the end. A mismatch is an error on the tape. */
#ifndef DUALTAPE_AD_OPS_H
#define DUALTAPE_AD_OPS_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* ---- Element-wise ---- */

ad_tensor ad_add(ad_tensor a, ad_tensor b);
ad_tensor ad_sub(ad_tensor a, ad_tensor b);
ad_tensor ad_mul(ad_tensor a, ad_tensor b);
ad_tensor ad_div(ad_tensor a, ad_tensor b);
/* a * b + c */
ad_tensor ad_mul_add(ad_tensor a, ad_tensor b, ad_tensor c);
/* scale * x + shift */
ad_tensor ad_affine(ad_tensor x, double scale, double shift);
ad_tensor ad_scale(ad_tensor x, double scale);
ad_tensor ad_shift(ad_tensor x, double shift);
ad_tensor ad_neg(ad_tensor x);
ad_tensor ad_square(ad_tensor x);
ad_tensor ad_sqrt(ad_tensor x);
ad_tensor ad_pow(ad_tensor x, double exponent);
ad_tensor ad_exp(ad_tensor x);
ad_tensor ad_log(ad_tensor x);
/* log(1 + x), accurate near 0. */
ad_tensor ad_log1p(ad_tensor x);
ad_tensor ad_sin(ad_tensor x);
ad_tensor ad_cos(ad_tensor x);
/* cos(a) and sin(a) / a of a = sqrt(x), for x >= 0. Their derivatives hold at 0 too. */
ad_tensor ad_cos_sqrt(ad_tensor x);
ad_tensor ad_sinc_sqrt(ad_tensor x);
ad_tensor ad_asin(ad_tensor x);
/* Its slopes at the origin are 0. */
ad_tensor ad_atan2(ad_tensor y, ad_tensor x);
ad_tensor ad_tanh(ad_tensor x);
ad_tensor ad_erf(ad_tensor x);
/* 1 - erf(x), accurate in its tail. */
ad_tensor ad_erfc(ad_tensor x);
ad_tensor ad_sigmoid(ad_tensor x);
ad_tensor ad_abs(ad_tensor x);
/* x minus the nearest multiple of `period`. Its slope is 1. */
ad_tensor ad_wrap(ad_tensor x, double period);

/* AD_GELU is the tanh form. */
typedef enum { AD_IDENTITY, AD_RELU, AD_SILU, AD_GELU } ad_activation;
ad_tensor ad_activate(ad_tensor x, ad_activation activation);
/* GELU in its exact form. */
ad_tensor ad_gelu_erf(ad_tensor x);

/* ---- Choices. Comparisons give 1 or 0 in the inputs' type; they and ad_floor have slope 0. ----
 */

ad_tensor ad_less(ad_tensor a, ad_tensor b);
ad_tensor ad_equal(ad_tensor a, ad_tensor b);
/* x < limit */
ad_tensor ad_below(ad_tensor x, double limit);
ad_tensor ad_floor(ad_tensor x);
/* a where condition is not 0, b elsewhere. To keep NaN out of the gradient, make the inputs of the
 * branch that is not taken safe too. */
ad_tensor ad_where(ad_tensor condition, ad_tensor a, ad_tensor b);
/* The slope is 1 strictly between the limits and 0 elsewhere. Limits may be infinite. */
ad_tensor ad_clamp(ad_tensor x, double low, double high);
/* On a tie the derivative goes to a. */
ad_tensor ad_maximum(ad_tensor a, ad_tensor b);
ad_tensor ad_minimum(ad_tensor a, ad_tensor b);

/* ---- Reductions. The axis stays, with size 1, so that the result broadcasts against x. ---- */

ad_tensor ad_sum(ad_tensor x, int axis);
ad_tensor ad_mean(ad_tensor x, int axis);
/* Ties share the derivative equally. */
ad_tensor ad_max(ad_tensor x, int axis);
/* Terms of -infinity have slope 0, even if all are. */
ad_tensor ad_logsumexp(ad_tensor x, int axis);
/* The sum of a * b over the last axis. */
ad_tensor ad_dot(ad_tensor a, ad_tensor b);
/* These two give a scalar. */
ad_tensor ad_sum_all(ad_tensor x);
ad_tensor ad_mean_all(ad_tensor x);
/* Sums over the axes along which `shape` broadcasts to x. */
ad_tensor ad_sum_to(ad_tensor x, ad_shape shape);

/* ---- Layout ---- */

/* One size may be -1, and is then inferred. Copies nothing. */
ad_tensor ad_reshape(ad_tensor x, ad_shape shape);
ad_tensor ad_broadcast(ad_tensor x, ad_shape shape);
/* Axis i of the result is axis order[i] of x. `order` has one entry per axis. */
ad_tensor ad_permute(ad_tensor x, const int *order);
ad_tensor ad_transpose(ad_tensor x, int axis, int other_axis);
ad_tensor ad_slice(ad_tensor x, int axis, int64_t start, int64_t length);
/* Adds zeros at both ends of an axis. */
ad_tensor ad_pad(ad_tensor x, int axis, int64_t before, int64_t after);
/* Parts that are AD_NONE are left out. */
ad_tensor ad_concat(const ad_tensor *parts, int count, int axis);
/* Rows of `table` [n, ...] at int32 `indices` [i...], as [i..., ...]. An index outside [0, n) is an
 * error; on a GPU it gives NaN instead. */
ad_tensor ad_gather(ad_tensor table, ad_tensor indices);
/* The reverse of ad_gather: adds each row of x into row indices[i] of a zero table. */
ad_tensor ad_scatter_add(ad_tensor x, ad_tensor indices, int64_t table_rows);
/* To int32 it truncates and saturates, and carries no derivative. */
ad_tensor ad_cast(ad_tensor x, ad_dtype dtype);

/* ---- Products and network layers ---- */

/* [..., m, k] x [..., k, n] -> [..., m, n]. The leading axes broadcast. */
ad_tensor ad_matmul(ad_tensor a, ad_tensor b);
/* activation(x weight + bias), for x [..., in], weight [in, out] and bias [out] or AD_NONE. */
ad_tensor ad_linear(ad_tensor x, ad_tensor weight, ad_tensor bias, ad_activation activation);
/* Both over the last axis. */
ad_tensor ad_softmax(ad_tensor x);
ad_tensor ad_log_softmax(ad_tensor x);
/* Normalises the last axis, then multiplies by `gain` and adds `bias`. Each is AD_NONE or
 * broadcasts to x; [width] and [batch, 1, ..., width] run as one kernel. */
ad_tensor ad_layer_norm(ad_tensor x, ad_tensor gain, ad_tensor bias, double epsilon);
/* The same without subtracting the mean. */
ad_tensor ad_rms_norm(ad_tensor x, ad_tensor gain, double epsilon);
/* Normalises x [batch, ..., channels] over all but the batch, in `groups` groups of channels. */
ad_tensor ad_group_norm(ad_tensor x, int64_t groups, double epsilon);
/* Multi-head softmax(q k' / sqrt(head width)) v, for q [batch, queries, width] and k, v
 * [batch, keys, width]. The heads lie side by side in the last axis. */
ad_tensor ad_attention(ad_tensor q, ad_tensor k, ad_tensor v, int64_t heads);

/* ---- Images, as [batch, height, width, channels] ---- */

/* Cross-correlation with filters [size, size, in, out], after `padding` zeros on every side. */
ad_tensor ad_convolve(ad_tensor images, ad_tensor filters, int64_t stride, int64_t padding);
/* Repeats each pixel over a square. */
ad_tensor ad_upsample(ad_tensor images, int64_t factor);
/* Averages squares of pixels. The factor divides both sides. */
ad_tensor ad_downsample(ad_tensor images, int64_t factor);
/* Cuts images into squares, as [batch, squares, patch * patch * channels], and joins them again. */
ad_tensor ad_patchify(ad_tensor images, int64_t patch);
ad_tensor ad_unpatchify(ad_tensor patches, int64_t patch, int64_t height, int64_t width);

AD_END_API

#endif
