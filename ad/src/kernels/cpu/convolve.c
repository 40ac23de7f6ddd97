/* Convolution. The plain kernel makes one matrix product for each tap of the filter and row of the
 * result. */
#include "long_sum.h"
#include "onednn.h"

static int64_t filter_count(const ad_convolve_task *t)
{
    return t->size[0] * t->size[1] * t->in / t->groups * t->out;
}

static void zero_wanted(const ad_convolve_task *t)
{
    void *arrays[] = {t->images, t->filters, t->result};
    int64_t counts[] = {t->batch * t->height * t->width * t->in, filter_count(t),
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

static void convolve_whole(ad_stream *stream, const ad_convolve_task *task)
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

/* ---- An item is a piece of the batch. As for products, the pieces depend only on the task. ----
 */

typedef struct {
    const ad_convolve_task *task;
    int64_t pieces;
    real *gradients; /* [pieces, filters], if that of the filters is wanted */
} cutting;

static void convolve_pieces(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const cutting *c = context;
    const ad_convolve_task *t = c->task;
    for (int64_t piece = first; piece < end; piece++) {
        const int64_t image = t->batch * piece / c->pieces;
        ad_convolve_task part = *t;
        part.batch = t->batch * (piece + 1) / c->pieces - image;
        part.images = (real *)t->images + image * t->height * t->width * t->in;
        part.result = (real *)t->result + image * t->out_height * t->out_width * t->out;
        if (c->gradients)
            part.filters = c->gradients + piece * filter_count(t);
        convolve_whole(stream, &part);
    }
}

/* Bands of the rows of one image's result. */
static void convolve_bands(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const cutting *c = context;
    const ad_convolve_task *t = c->task;
    for (int64_t piece = first; piece < end; piece++) {
        const int64_t row = t->out_height * piece / c->pieces,
                      top = row * t->stride[0] - t->before[0];
        ad_convolve_task part = *t;
        part.out_height = t->out_height * (piece + 1) / c->pieces - row;
        const int64_t bottom =
            top + (part.out_height - 1) * t->stride[0] + (t->size[0] - 1) * t->dilation[0] + 1;
        part.before[0] = top < 0 ? -top : 0;
        part.after[0] = bottom > t->height ? bottom - t->height : 0;
        part.height = bottom - top - part.before[0] - part.after[0];
        part.images = (real *)t->images + (top + part.before[0]) * t->width * t->in;
        part.result = (real *)t->result + row * t->out_width * t->out;
        convolve_whole(stream, &part);
    }
}

/* Every band must reach some row of the image. */
static bool suits_bands(const ad_convolve_task *t)
{
    return t->batch == 1 && t->wanted == AD_CONVOLVE_RESULT && t->before[0] < t->size[0] &&
           t->after[0] < t->size[0];
}

void KERNEL(convolve)(ad_stream *stream, const ad_convolve_task *task)
{
    const int64_t most_pieces = 16, least_places = 512;
    const int64_t places = task->batch * task->out_height * task->out_width;
    const double work = (double)places * ((double)filter_count(task) / 8 + 4 * (double)task->out);
    cutting c = {.task = task, .pieces = 1};
    const bool by_bands = suits_bands(task);
    while (!stream->is_in_pool &&
           2 * c.pieces <= smaller(most_pieces, by_bands ? task->out_height : task->batch) &&
           work >= 2.0 * (double)c.pieces * AD_WORK_FOR_A_THREAD &&
           (c.pieces == 1 || places >= 2 * c.pieces * least_places))
        c.pieces *= 2;
    const size_t scratch = stream->scratch->position;
    const bool has_partial_sums = c.pieces > 1 && task->wanted == AD_CONVOLVE_FILTERS;
    if (has_partial_sums)
        c.gradients = zeroed_scratch(stream, c.pieces * filter_count(task), sizeof(real));
    if (!stream->failure)
        ad_spread(stream, by_bands && c.pieces > 1 ? convolve_bands : convolve_pieces, &c, c.pieces,
                  work);
    if (has_partial_sums && !stream->failure)
        KERNEL(reduce)
    (stream, &(ad_reduce_task){.kind = AD_REDUCE_SUM,
                               .outer = 1,
                               .length = c.pieces,
                               .inner = filter_count(task),
                               .scale = 1,
                               .in = c.gradients,
                               .out = task->filters});
    ad_arena_rewind(stream->scratch, scratch);
}
