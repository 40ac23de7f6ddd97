/* Convolution. The plain kernel makes one matrix product for each tap of the filter and row of the
 * result. */
#include "onednn.h"
#include "variant.h"

static void zero_wanted(const ad_convolve_task *t)
{
    void *arrays[] = {t->images, t->filters, t->result};
    int64_t counts[] = {t->batch * t->height * t->width * t->in,
                        t->size[0] * t->size[1] * t->in / t->groups * t->out,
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
    const int64_t stride = t->stride[1], offset = across * t->dilation[1] - t->before[1];
    const int64_t first = offset < 0 ? (stride - 1 - offset) / stride : 0;
    const int64_t count = smaller(t->out_width, (t->width - offset + stride - 1) / stride) - first;
    const int64_t y = row * t->stride[0] + down * t->dilation[0] - t->before[0];
    if (count <= 0 || y < 0 || y >= t->height)
        return;
    const int64_t in = t->in / t->groups, out = t->out / t->groups;
    const ad_matrix pixels = {.data = (real *)t->images +
                                      (y * t->width + first * stride + offset) * t->in,
                              .stride = stride * t->in,
                              .batch_step = t->height * t->width * t->in,
                              .group_step = in};
    const ad_matrix tap = {.data = (real *)t->filters + (down * t->size[1] + across) * in * t->out,
                           .stride = t->out,
                           .group_step = out};
    const ad_matrix result = {.data = (real *)t->result + (row * t->out_width + first) * t->out,
                              .stride = t->out,
                              .batch_step = t->out_height * t->out_width * t->out,
                              .group_step = out};
    const ad_product_task products[] = {
        [AD_CONVOLVE_IMAGES] = {t->batch, t->groups, count, in, out, result, transposed(tap),
                                pixels, true},
        [AD_CONVOLVE_FILTERS] = {t->batch, t->groups, in, out, count, transposed(pixels), result,
                                 tap, true},
        [AD_CONVOLVE_RESULT] = {t->batch, t->groups, count, out, in, pixels, tap, result, true}};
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
        for (int64_t down = 0; down < task->size[0]; down++)
            for (int64_t across = 0; across < task->size[1]; across++)
                add_tap(stream, task, row, down, across);
}
