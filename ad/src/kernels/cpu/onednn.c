/* Convolution through oneDNN 2 or 3. It keeps compiled primitives in a cache of its own, so each
 * call describes its problem afresh, on the thread that runs it. */
#include "onednn.h"
#include "serial.h"

#include <oneapi/dnnl/dnnl.h>

enum { IMAGES = AD_CONVOLVE_IMAGES, FILTERS = AD_CONVOLVE_FILTERS, RESULT = AD_CONVOLVE_RESULT };

/* A pair, in the longer array that oneDNN takes. */
#define WIDE(pair) ((dnnl_dims_t){(pair)[0], (pair)[1]})

/* ---- What differs between the two versions ---- */

#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#define VIEW(layout) (layout)
#define MAKE_LAYOUT dnnl_memory_desc_create_with_tag
#define FREE_LAYOUT dnnl_memory_desc_destroy
#define PLAN(plan, pass, engine, hint, t, gaps, ...)                                              \
    dnnl_convolution_##pass##_primitive_desc_create(plan, engine, __VA_ARGS__, WIDE((t)->stride), \
                                                    gaps, WIDE((t)->before), WIDE((t)->after),    \
                                                    hint NULL)
#define NO_HINT
#define HINT(plan) plan,
#else
typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#define VIEW(layout) (&(layout))
#define MAKE_LAYOUT dnnl_memory_desc_init_by_tag
#define FREE_LAYOUT(layout) (void)(layout)
#define PLAN(plan, pass, engine, hint, t, gaps, ...)                                             \
    (dnnl_dilated_convolution_##pass##_desc_init(&problem, __VA_ARGS__, WIDE((t)->stride), gaps, \
                                                 WIDE((t)->before), WIDE((t)->after)) ||         \
     dnnl_primitive_desc_create(plan, &problem, NULL, engine, hint))
#define NO_HINT NULL
#define HINT(plan) plan
#endif

/* Everything that one call makes. */
typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t queue;
    layout ours[3], any_filters;
    dnnl_primitive_desc_t forward, backward, reorder;
    dnnl_memory_t memory[3], packed_filters;
} objects;

static bool plan(objects *o, const ad_convolve_task *t)
{
#if DNNL_VERSION_MAJOR < 3
    dnnl_convolution_desc_t problem;
#endif
    const dnnl_dims_t gaps = {t->dilation[0] - 1, t->dilation[1] - 1};
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    layout_view images = VIEW(o->ours[IMAGES]), filters = VIEW(o->any_filters),
                result = VIEW(o->ours[RESULT]);
    if (PLAN(&o->forward, forward, o->engine, NO_HINT, t, gaps, dnnl_forward_training, direct,
             images, filters, NULL, result))
        return false;
    if (t->wanted == AD_CONVOLVE_IMAGES)
        return !PLAN(&o->backward, backward_data, o->engine, HINT(o->forward), t, gaps, direct,
                     images, filters, result);
    if (t->wanted == AD_CONVOLVE_FILTERS)
        return !PLAN(&o->backward, backward_weights, o->engine, HINT(o->forward), t, gaps, direct,
                     images, filters, NULL, result);
    return true;
}

/* ---- The rest is common. Every oneDNN call returns 0 on success. ---- */

static bool describe(objects *o, const ad_convolve_task *t)
{
    const dnnl_dims_t images = {t->batch, t->in, t->height, t->width};
    const dnnl_dims_t result = {t->batch, t->out, t->out_height, t->out_width};
    const dnnl_dims_t plain = {t->out, t->in, t->size[0], t->size[1]};
    const dnnl_dims_t grouped = {t->groups, t->out / t->groups, t->in / t->groups, t->size[0],
                                 t->size[1]};
    const int64_t *filters = t->groups > 1 ? grouped : plain;
    const int rank = t->groups > 1 ? 5 : 4;
    if (MAKE_LAYOUT(&o->ours[IMAGES], 4, images, dnnl_f32, dnnl_nhwc) ||
        MAKE_LAYOUT(&o->ours[RESULT], 4, result, dnnl_f32, dnnl_nhwc) ||
        MAKE_LAYOUT(&o->ours[FILTERS], rank, filters, dnnl_f32, rank == 5 ? dnnl_hwigo : dnnl_hwio))
        return false;
    void *const arrays[3] = {t->images, t->filters, t->result};
    for (int i = 0; i < 3; i++)
        if (dnnl_memory_create(&o->memory[i], VIEW(o->ours[i]), o->engine, arrays[i]))
            return false;
    return !MAKE_LAYOUT(&o->any_filters, rank, filters, dnnl_f32, dnnl_format_tag_any);
}

static bool execute(const objects *o, const_dnnl_primitive_desc_t what,
                    const dnnl_exec_arg_t *arguments, int count)
{
    dnnl_primitive_t primitive = NULL;
    bool ok = !dnnl_primitive_create(&primitive, what) &&
              !dnnl_primitive_execute(primitive, o->queue, count, arguments) &&
              !dnnl_stream_wait(o->queue);
    dnnl_primitive_destroy(primitive);
    return ok;
}

static bool reorder(objects *o, dnnl_memory_t from, dnnl_memory_t to)
{
    layout_view from_layout = NULL, to_layout = NULL;
    return !dnnl_memory_get_memory_desc(from, &from_layout) &&
           !dnnl_memory_get_memory_desc(to, &to_layout) &&
           !dnnl_reorder_primitive_desc_create(&o->reorder, from_layout, o->engine, to_layout,
                                               o->engine, NULL) &&
           execute(o, o->reorder, (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}}, 2);
}

/* The fast kernels want the filters in a blocked layout of their choosing. */
static bool convolve(objects *o, const ad_convolve_task *t, ad_arena *scratch)
{
    static const int roles[3][3] = {
        [IMAGES] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
        [FILTERS] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
        [RESULT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}};
    const int *role = roles[t->wanted];
    dnnl_primitive_desc_t pass = o->backward ? o->backward : o->forward;
    layout_view packed = dnnl_primitive_desc_query_md(pass, dnnl_query_exec_arg_md, role[FILTERS]);
    void *memory = ad_arena_take(scratch, dnnl_memory_desc_get_size(packed));
    if (!memory || dnnl_memory_create(&o->packed_filters, packed, o->engine, memory))
        return false;
    const dnnl_exec_arg_t arguments[] = {{role[IMAGES], o->memory[IMAGES]},
                                         {role[FILTERS], o->packed_filters},
                                         {role[RESULT], o->memory[RESULT]}};
    if (t->wanted == AD_CONVOLVE_FILTERS)
        return execute(o, pass, arguments, 3) && reorder(o, o->packed_filters, o->memory[FILTERS]);
    return reorder(o, o->memory[FILTERS], o->packed_filters) && execute(o, pass, arguments, 3);
}

static void destroy(objects *o)
{
    for (int i = 0; i < 3; i++) {
        dnnl_memory_destroy(o->memory[i]);
        FREE_LAYOUT(o->ours[i]);
    }
    dnnl_memory_destroy(o->packed_filters);
    FREE_LAYOUT(o->any_filters);
    dnnl_primitive_desc_destroy(o->forward);
    dnnl_primitive_desc_destroy(o->backward);
    dnnl_primitive_desc_destroy(o->reorder);
    dnnl_stream_destroy(o->queue);
    dnnl_engine_destroy(o->engine);
}

void ad_onednn_convolve(ad_stream *stream, const ad_convolve_task *task)
{
    int threads = serial_begin();
    size_t scratch = stream->scratch->position;
    objects o = {0};
    if (dnnl_engine_create(&o.engine, dnnl_cpu, 0) ||
        dnnl_stream_create(&o.queue, o.engine, dnnl_stream_default_flags) || !describe(&o, task) ||
        !plan(&o, task) || !convolve(&o, task, stream->scratch))
        stream->failure = "oneDNN ran out of memory, or has no kernel for this convolution";
    destroy(&o);
    ad_arena_rewind(stream->scratch, scratch);
    serial_end(threads);
}
