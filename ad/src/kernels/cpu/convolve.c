/* Convolution. The plain kernel makes one matrix product for each tap of the filter and row of the
 * result. */
#include "onednn.h"
#include "variant.h"

static void zero_wanted(const ad_convolve_task *t)
{
    void *arrays[] = {t->images, t->filters, t->result};
    int64_t counts[] = {t->batch * t->height * t->width * t->in, t->size * t->size * t->in * t->out,
                        t->batch * t->out_height * t->out_width * t->out};
    memset(arrays[t->wanted], 0, (size_t)counts[t->wanted] * sizeof(real));
}

static ad_matrix transposed(ad_matrix matrix)
{
    matrix.transposed = true;
    return matrix;
}

static void add_tap(ad_stream *stream, const ad_convolve_task *t, int64_t row, int64_t down,
                    int64_t across)
{
    /* The columns of the result at which this tap lies inside the image. */
    int64_t first = across < t->padding ? (t->padding - across + t->stride - 1) / t->stride : 0;
    int64_t count =
        smaller(t->out_width, (t->width + t->padding - across + t->stride - 1) / t->stride) - first;
    int64_t y = row * t->stride + down - t->padding, x = first * t->stride + across - t->padding;
    if (count <= 0 || y < 0 || y >= t->height)
        return;
    ad_matrix pixels = {(real *)t->images + (y * t->width + x) * t->in, t->stride * t->in, false,
                        t->height * t->width * t->in, 0};
    ad_matrix tap = {(real *)t->filters + (down * t->size + across) * t->in * t->out, t->out, false,
                     0, 0};
    ad_matrix result = {(real *)t->result + (row * t->out_width + first) * t->out, t->out, false,
                        t->out_height * t->out_width * t->out, 0};
    const ad_product_task products[] = {
        [AD_CONVOLVE_IMAGES] = {t->batch, 1, count, t->in, t->out, result, transposed(tap), pixels,
                                true},
        [AD_CONVOLVE_FILTERS] = {t->batch, 1, t->in, t->out, count, transposed(pixels), result, tap,
                                 true},
        [AD_CONVOLVE_RESULT] = {t->batch, 1, count, t->out, t->in, pixels, tap, result, true}};
    KERNEL(product)(stream, &products[t->wanted]);
}

void KERNEL(convolve)(ad_stream *stream, const ad_convolve_task *task)
{
#ifdef VECTORS
    if (task->batch > 0) {
        ad_onednn_convolve(stream, task);
        return;
    }
#endif
    zero_wanted(task);
    for (int64_t row = 0; row < task->out_height && task->batch > 0; row++)
        for (int64_t down = 0; down < task->size; down++)
            for (int64_t across = 0; across < task->size; across++)
                add_tap(stream, task, row, down, across);
}
