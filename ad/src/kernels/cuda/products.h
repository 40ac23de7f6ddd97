/* Matrix products and convolution, through cuBLAS. */
#ifndef AD_CUDA_PRODUCTS_H
#define AD_CUDA_PRODUCTS_H

#include "launch.h"
#include "real.h"

#include <limits.h>

namespace VARIANT
{

inline real *group_of(const ad_matrix &matrix, int64_t group)
{
    return (real *)matrix.data + group * matrix.group_step;
}

inline int leading(const ad_matrix &matrix)
{
    return matrix.stride > 1 ? (int)matrix.stride : 1;
}

/* cuBLAS is column-major, so it sees each of our matrices transposed, and computes C' = B' A'. */
template <bool Tf32> void product(ad_stream *stream, const ad_product_task *t)
{
    const int64_t sizes[] = {t->batch, t->m, t->n, t->k, t->a.stride, t->b.stride, t->c.stride};
    for (int64_t size : sizes)
        note(stream, size > INT_MAX ? "a matrix has more than 2^31 - 1 rows or columns" : nullptr);
    cublasHandle_t handle = blas_handle(stream);
    const real one = 1, keep = t->accumulate ? 1 : 0;
    const cudaDataType_t type = REAL_BITS == 64 ? CUDA_R_64F : CUDA_R_32F;
    const cublasComputeType_t precision = REAL_BITS == 64 ? CUBLAS_COMPUTE_64F
                                          : Tf32          ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                          : CUBLAS_COMPUTE_32F;
    for (int64_t group = 0; group < t->groups && t->batch * t->m * t->n > 0 && !stream->failure;
         group++) {
        cublasStatus_t status = cublasGemmStridedBatchedEx(
            handle, t->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
            t->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, (int)t->n, (int)t->m, (int)t->k, &one,
            group_of(t->b, group), type, leading(t->b), t->b.batch_step, group_of(t->a, group),
            type, leading(t->a), t->a.batch_step, &keep, group_of(t->c, group), type, leading(t->c),
            t->c.batch_step, (int)t->batch, precision, CUBLAS_GEMM_DEFAULT);
        note(stream, status == CUBLAS_STATUS_SUCCESS ? nullptr : cublasGetStatusString(status));
    }
}

/* `patches` is [places of the result, groups, taps, channels of a group], and holds the pixels
 * under the filter. */
inline void unfold(ad_stream *stream, ad_convolve_task t, real *patches)
{
    const int64_t taps = t.size[0] * t.size[1], channels = t.in / t.groups;
    launch(
        stream, t.batch * t.out_height * t.out_width * taps * t.in, AT(i) {
            const int64_t place = i / (taps * t.in), tap = i / channels % taps,
                          channel = i / (channels * taps) % t.groups * channels + i % channels,
                          image = place / (t.out_height * t.out_width);
            const int64_t y = place / t.out_width % t.out_height * t.stride[0] +
                              tap / t.size[1] * t.dilation[0] - t.before[0];
            const int64_t x =
                place % t.out_width * t.stride[1] + tap % t.size[1] * t.dilation[1] - t.before[1];
            const real *images = (const real *)t.images;
            const bool inside = y >= 0 && y < t.height && x >= 0 && x < t.width;
            patches[i] =
                inside ? images[((image * t.height + y) * t.width + x) * t.in + channel] : 0;
        });
}

/* The transpose of that: each pixel sums its places in the patches. */
inline void fold(ad_stream *stream, ad_convolve_task t, const real *patches)
{
    const int64_t taps = t.size[0] * t.size[1], channels = t.in / t.groups;
    launch(
        stream, t.batch * t.height * t.width * t.in, AT(i) {
            const int64_t pixel = i / t.in, image = pixel / (t.height * t.width),
                          group = i % t.in / channels;
            real sum = 0;
            for (int64_t tap = 0; tap < taps; tap++) {
                const int64_t y =
                    pixel / t.width % t.height + t.before[0] - tap / t.size[1] * t.dilation[0];
                const int64_t x = pixel % t.width + t.before[1] - tap % t.size[1] * t.dilation[1];
                if (y < 0 || x < 0 || y % t.stride[0] != 0 || x % t.stride[1] != 0 ||
                    y / t.stride[0] >= t.out_height || x / t.stride[1] >= t.out_width)
                    continue;
                const int64_t place =
                    (image * t.out_height + y / t.stride[0]) * t.out_width + x / t.stride[1];
                sum += patches[((place * t.groups + group) * taps + tap) * channels + i % channels];
            }
            ((real *)t.images)[i] = sum;
        });
}

inline ad_matrix transposed(ad_matrix matrix)
{
    matrix.transposed = true;
    return matrix;
}

template <bool Tf32> void convolve(ad_stream *stream, const ad_convolve_task *t)
{
    const int64_t places = t->batch * t->out_height * t->out_width, groups = t->groups,
                  in = t->size[0] * t->size[1] * t->in / groups, out = t->out / groups;
    scratch<real> memory(stream, places * groups * in);
    const ad_matrix patches = {memory.data, groups * in, false, 0, in},
                    filters = {t->filters, t->out, false, 0, out},
                    result = {t->result, t->out, false, 0, out};
    const ad_product_task products[] = {
        {1, groups, places, in, out, result, transposed(filters), patches},
        {1, groups, in, out, places, transposed(patches), result, filters},
        {1, groups, places, out, in, patches, filters, result}};
    const bool wants_images = t->wanted == ad_convolve_task::AD_CONVOLVE_IMAGES;
    if (!wants_images)
        unfold(stream, *t, memory.data);
    product<Tf32>(stream, &products[t->wanted]);
    if (wants_images)
        fold(stream, *t, memory.data);
}

} // namespace VARIANT

#endif
