/* One formula over whole arrays. */
#include "convert.h"
#include "shape.h"
#include "tiles.h"

#define DEFINE_LOOP(name, inputs, expression)                                                \
    static void loop_##name(real *out, const real *const *in, int64_t count, real p, real q) \
    {                                                                                        \
        const real *as = in[0], *bs = in[1], *cs = in[2];                                    \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++)                              \
        {                                                                                    \
            real a = (inputs) > 0 ? as[i] : 0;                                               \
            real b = (inputs) > 1 ? bs[i] : 0;                                               \
            real c = (inputs) > 2 ? cs[i] : 0;                                               \
            out[i] = (expression);                                                           \
            (void)a, (void)b, (void)c, (void)p, (void)q;                                     \
        }                                                                                    \
    }
AD_FORMULAS(DEFINE_LOOP)

#define LIST_LOOP(name, inputs, expression) loop_##name,
const formula_loop KERNEL(formula_loops)[] = {AD_FORMULAS(LIST_LOOP)};

static void map_broadcast(const ad_map_task *task, int64_t first, int64_t end)
{
    _Alignas(AD_ALIGNMENT) real tiles[3][TILE];
    strided_walk walks[3];
    for (int i = 0; i < task->inputs; i++)
        walks[i] = walk_begin(&task->shape, (const int64_t *[]){task->strides[i]}, 1);
    for (int64_t at = first; at < end; at += TILE) {
        const int64_t count = smaller(TILE, end - at);
        const real *in[3] = {NULL};
        for (int i = 0; i < task->inputs; i++)
            in[i] = KERNEL(read_strided)(tiles[i], task->in[i], &walks[i], at, count);
        KERNEL(formula_loops)
        [task->formula]((real *)task->out + at, in, count, (real)task->p, (real)task->q);
    }
}

/* Threads take whole tiles, because a vector loop and its scalar tail may round differently. */
static void map_tiles(ad_stream *stream, const void *context, int64_t first_tile, int64_t end_tile)
{
    (void)stream;
    const ad_map_task *task = context;
    const int64_t first = first_tile * TILE,
                  end = smaller(end_tile * TILE, ad_elements(&task->shape));
    if (task->broadcasts) {
        map_broadcast(task, first, end);
        return;
    }
    const real *in[3] = {NULL};
    for (int i = 0; i < task->inputs; i++)
        in[i] = (const real *)task->in[i] + first;
    KERNEL(formula_loops)
    [task->formula]((real *)task->out + first, in, end - first, (real)task->p, (real)task->q);
}

void KERNEL(map)(ad_stream *stream, const ad_map_task *task)
{
    const int64_t count = ad_elements(&task->shape);
    ad_spread(stream, map_tiles, task, parts_of(count, TILE), (double)count * (task->inputs + 1));
}

static void convert_elements(ad_stream *stream, const void *task, int64_t first, int64_t end)
{
    (void)stream;
    const ad_convert_task own = *(const ad_convert_task *)task;
    /* With the choices made outside them, the loops vectorise. */
#define CONVERT(type, inward)                                                      \
    if ((own.other == AD_I32) == ((type) == AD_I32) && own.from_other == (inward)) \
        for (int64_t i = first; i < end; i++)                                      \
    convert_at(&(ad_convert_task){type, inward, 0, own.from, own.to}, i)
    CONVERT(AD_I32, true);
    CONVERT(AD_I32, false);
    CONVERT(AD_F64, true);
    CONVERT(AD_F64, false);
}

void KERNEL(convert)(ad_stream *stream, const ad_convert_task *task)
{
    ad_spread(stream, convert_elements, task, task->count, 3 * (double)task->count);
}
