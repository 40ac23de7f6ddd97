/* Describing a problem to oneDNN takes longer than solving a small one. So each stream keeps a
 * *routine* for each problem that it has met: the compiled primitive, and the reorders that bring
 * our arrays into the type and layout that it wants. Every oneDNN call returns 0 on success. */
#include "onednn.h"
#include "serial.h"

#include <oneapi/dnnl/dnnl.h>
#include <stdlib.h>
#include <string.h>

/* ---- What differs between the two versions ---- */

/* A pair, in the longer array that oneDNN takes. */
#define WIDE(pair) ((dnnl_dims_t){(pair)[0], (pair)[1]})

#if DNNL_VERSION_MAJOR >= 3
typedef dnnl_memory_desc_t layout;
typedef const_dnnl_memory_desc_t layout_view;
#define VIEW(layout) (layout)
#define LAYOUT_BY(how) dnnl_memory_desc_create_with_##how
#define FREE_LAYOUT dnnl_memory_desc_destroy
#define PLAN_CONVOLUTION(p, plan, pass, hint, t, gaps, ...)                                     \
    dnnl_convolution_##pass##_primitive_desc_create(plan, (p)->engine, __VA_ARGS__,             \
                                                    WIDE((t)->stride), gaps, WIDE((t)->before), \
                                                    WIDE((t)->after), hint(p)->attributes)
#define NO_HINT
#define HINT(plan) plan,
#define PLAN_PRODUCT(p, a, b, c) \
    dnnl_matmul_primitive_desc_create(&(p)->plan, (p)->engine, a, b, NULL, c, (p)->attributes)
#define APPEND_SUM(list) dnnl_post_ops_append_sum(list, 1, 0, dnnl_data_type_undef)
#else
typedef dnnl_memory_desc_t layout;
typedef const dnnl_memory_desc_t *layout_view;
#define VIEW(layout) (&(layout))
#define LAYOUT_BY(how) dnnl_memory_desc_init_by_##how
#define FREE_LAYOUT(layout) (void)(layout)
#define PLAN_CONVOLUTION(p, plan, pass, hint, t, gaps, ...)                                  \
    (dnnl_dilated_convolution_##pass##_desc_init(&(p)->convolution, __VA_ARGS__,             \
                                                 WIDE((t)->stride), gaps, WIDE((t)->before), \
                                                 WIDE((t)->after)) ||                        \
     dnnl_primitive_desc_create(plan, &(p)->convolution, (p)->attributes, (p)->engine, hint))
#define NO_HINT NULL
#define HINT(plan) plan
#define PLAN_PRODUCT(p, a, b, c)                            \
    (dnnl_matmul_desc_init(&(p)->product, a, b, NULL, c) || \
     dnnl_primitive_desc_create(&(p)->plan, &(p)->product, (p)->attributes, (p)->engine, NULL))
#define APPEND_SUM(list) dnnl_post_ops_append_sum(list, 1)
#endif

/* ---- Routines ---- */

enum { ARRAYS = 3, KEPT_ROUTINES = 256, KEY_SIZE = 24 };

/* All that tells one problem from another. */
typedef struct {
    int64_t numbers[KEY_SIZE];
} key;

/* One of our arrays, and how the primitive gets it. */
typedef struct {
    int role;
    dnnl_memory_t ours, theirs; /* `theirs` is NULL if the primitive takes ours */
    dnnl_primitive_t reorder;
    size_t their_bytes;
} argument;

typedef struct {
    key key;
    dnnl_primitive_t primitive;
    argument arguments[ARRAYS];
    int output;
    dnnl_memory_t workspace;
    size_t workspace_bytes;
} routine;

struct ad_onednn {
    dnnl_engine_t engine;
    dnnl_stream_t queue;
    routine routines[KEPT_ROUTINES];
    int count, next; /* when all are taken, the oldest is replaced */
};

/* What is needed only while a routine is made. */
typedef struct {
    dnnl_engine_t engine;
    dnnl_primitive_attr_t attributes;
    dnnl_post_ops_t afterwards;
    dnnl_primitive_desc_t plan, forward_plan;
    layout ours[ARRAYS], offered[ARRAYS];
#if DNNL_VERSION_MAJOR < 3
    dnnl_convolution_desc_t convolution;
    dnnl_matmul_desc_t product;
#endif
} planning;

/* Fills in the plan and our layouts, and the routine's roles and output. */
typedef bool (*planner)(planning *p, routine *r, const void *task, dnnl_data_type_t factors);

static void destroy_routine(routine *r)
{
    for (argument *a = r->arguments; a < r->arguments + ARRAYS; a++) {
        dnnl_memory_destroy(a->ours);
        dnnl_memory_destroy(a->theirs);
        dnnl_primitive_destroy(a->reorder);
    }
    dnnl_memory_destroy(r->workspace);
    dnnl_primitive_destroy(r->primitive);
    *r = (routine){0};
}

void ad_onednn_destroy(struct ad_onednn *kept)
{
    if (!kept)
        return;
    for (int i = 0; i < kept->count; i++)
        destroy_routine(&kept->routines[i]);
    dnnl_stream_destroy(kept->queue);
    dnnl_engine_destroy(kept->engine);
    free(kept);
}

static bool make_argument(const planning *p, argument *a, layout_view ours, bool is_output)
{
    layout_view theirs = dnnl_primitive_desc_query_md(p->plan, dnnl_query_exec_arg_md, a->role);
    if (dnnl_memory_create(&a->ours, ours, p->engine, NULL))
        return false;
    if (dnnl_memory_desc_equal(ours, theirs))
        return true;
    a->their_bytes = dnnl_memory_desc_get_size(theirs);
    dnnl_primitive_desc_t plan = NULL;
    const bool ok =
        !dnnl_memory_create(&a->theirs, theirs, p->engine, NULL) &&
        !dnnl_reorder_primitive_desc_create(&plan, is_output ? theirs : ours, p->engine,
                                            is_output ? ours : theirs, p->engine, NULL) &&
        !dnnl_primitive_create(&a->reorder, plan);
    dnnl_primitive_desc_destroy(plan);
    return ok;
}

static bool make_routine(routine *r, dnnl_engine_t engine, planner plan, const void *task,
                         dnnl_data_type_t factors)
{
    planning p = {.engine = engine};
    bool ok = !dnnl_primitive_attr_create(&p.attributes) &&
              !dnnl_primitive_attr_set_scratchpad_mode(p.attributes, dnnl_scratchpad_mode_user) &&
              plan(&p, r, task, factors) && !dnnl_primitive_create(&r->primitive, p.plan);
    for (int i = 0; ok && i < ARRAYS; i++)
        ok = make_argument(&p, &r->arguments[i], VIEW(p.ours[i]), i == r->output);
    if (ok) {
        layout_view workspace = dnnl_primitive_desc_query_md(p.plan, dnnl_query_scratchpad_md, 0);
        r->workspace_bytes = dnnl_memory_desc_get_size(workspace);
        ok = !dnnl_memory_create(&r->workspace, workspace, engine, NULL);
    }
    for (int i = 0; i < ARRAYS; i++) {
        FREE_LAYOUT(p.ours[i]);
        FREE_LAYOUT(p.offered[i]);
    }
    dnnl_primitive_desc_destroy(p.plan);
    dnnl_primitive_desc_destroy(p.forward_plan);
    dnnl_post_ops_destroy(p.afterwards);
    dnnl_primitive_attr_destroy(p.attributes);
    return ok;
}

/* NULL on failure. */
static const routine *find_routine(ad_stream *stream, const key *wanted, planner plan,
                                   const void *task, dnnl_data_type_t factors)
{
    if (!stream->onednn)
        stream->onednn = calloc(1, sizeof *stream->onednn);
    struct ad_onednn *kept = stream->onednn;
    if (!kept || (!kept->engine && dnnl_engine_create(&kept->engine, dnnl_cpu, 0)) ||
        (!kept->queue && dnnl_stream_create(&kept->queue, kept->engine, dnnl_stream_default_flags)))
        return NULL;
    for (const routine *r = kept->routines; r < kept->routines + kept->count; r++)
        if (memcmp(&r->key, wanted, sizeof(key)) == 0)
            return r;
    routine *r = &kept->routines[kept->next];
    kept->next = (kept->next + 1) % KEPT_ROUTINES;
    kept->count += kept->count < KEPT_ROUTINES;
    destroy_routine(r);
    if (!make_routine(r, kept->engine, plan, task, factors))
        return NULL;
    r->key = *wanted;
    return r;
}

static bool lend_scratch(ad_stream *stream, dnnl_memory_t memory, size_t bytes)
{
    void *data = ad_arena_take(stream->scratch, bytes);
    return data && !dnnl_memory_set_data_handle(memory, data);
}

static bool reorder(const ad_stream *stream, const argument *a, dnnl_memory_t from,
                    dnnl_memory_t to)
{
    return !a->reorder ||
           !dnnl_primitive_execute(a->reorder, stream->onednn->queue, 2,
                                   (dnnl_exec_arg_t[]){{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

static bool execute(ad_stream *stream, const routine *r, void *const *arrays)
{
    dnnl_exec_arg_t given[ARRAYS + 1] = {[ARRAYS] = {DNNL_ARG_SCRATCHPAD, r->workspace}};
    bool ok = lend_scratch(stream, r->workspace, r->workspace_bytes);
    for (int i = 0; ok && i < ARRAYS; i++) {
        const argument *a = &r->arguments[i];
        given[i] = (dnnl_exec_arg_t){a->role, a->theirs ? a->theirs : a->ours};
        ok = !dnnl_memory_set_data_handle(a->ours, arrays[i]) &&
             (!a->theirs || lend_scratch(stream, a->theirs, a->their_bytes)) &&
             (i == r->output || reorder(stream, a, a->ours, a->theirs));
    }
    const argument *output = &r->arguments[r->output];
    return ok && !dnnl_primitive_execute(r->primitive, stream->onednn->queue, ARRAYS + 1, given) &&
           reorder(stream, output, output->theirs, output->ours) &&
           !dnnl_stream_wait(stream->onednn->queue);
}

static void solve(ad_stream *stream, key problem, planner plan, const void *task, bool rounds,
                  void *const *arrays)
{
    const int threads = serial_begin();
    const size_t scratch = stream->scratch->position;
    problem.numbers[KEY_SIZE - 1] = rounds ? dnnl_bf16 : dnnl_f32;
    const routine *r = find_routine(stream, &problem, plan, task, rounds ? dnnl_bf16 : dnnl_f32);
    if (!r || !execute(stream, r, arrays))
        stream->failure = "oneDNN ran out of memory, or has no kernel for this problem";
    ad_arena_rewind(stream->scratch, scratch);
    serial_end(threads);
}

/* ---- Convolution ---- */

enum { IMAGES = AD_CONVOLVE_IMAGES, FILTERS = AD_CONVOLVE_FILTERS, RESULT = AD_CONVOLVE_RESULT };

/* The fast kernels want the filters in a blocked layout of their choosing. */
static bool describe_convolution(planning *p, const ad_convolve_task *t, dnnl_data_type_t factors)
{
    const dnnl_dims_t images = {t->batch, t->in, t->height, t->width};
    const dnnl_dims_t result = {t->batch, t->out, t->out_height, t->out_width};
    const dnnl_dims_t plain = {t->out, t->in, t->size[0], t->size[1]};
    const dnnl_dims_t grouped = {t->groups, t->out / t->groups, t->in / t->groups, t->size[0],
                                 t->size[1]};
    const int64_t *dims[ARRAYS] = {images, t->groups > 1 ? grouped : plain, result};
    for (int i = 0; i < ARRAYS; i++) {
        const int rank = i == FILTERS && t->groups > 1 ? 5 : 4;
        const dnnl_format_tag_t order = i != FILTERS ? dnnl_nhwc
                                        : rank == 5  ? dnnl_hwigo
                                                     : dnnl_hwio;
        if (LAYOUT_BY(tag)(&p->ours[i], rank, dims[i], dnnl_f32, order) ||
            LAYOUT_BY(tag)(&p->offered[i], rank, dims[i], i == (int)t->wanted ? dnnl_f32 : factors,
                           i == FILTERS ? dnnl_format_tag_any : order))
            return false;
    }
    return true;
}

static bool plan_convolution(planning *p, routine *r, const void *task, dnnl_data_type_t factors)
{
    static const int roles[3][ARRAYS] = {
        [IMAGES] = {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST},
        [FILTERS] = {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST},
        [RESULT] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}};
    const ad_convolve_task *t = task;
    r->output = t->wanted;
    for (int i = 0; i < ARRAYS; i++)
        r->arguments[i].role = roles[t->wanted][i];
    if (!describe_convolution(p, t, factors))
        return false;
    const dnnl_dims_t gaps = {t->dilation[0] - 1, t->dilation[1] - 1};
    const dnnl_alg_kind_t direct = dnnl_convolution_direct;
    layout_view images = VIEW(p->offered[IMAGES]), filters = VIEW(p->offered[FILTERS]),
                result = VIEW(p->offered[RESULT]);
    if (t->wanted == AD_CONVOLVE_RESULT)
        return !PLAN_CONVOLUTION(p, &p->plan, forward, NO_HINT, t, gaps, dnnl_forward_training,
                                 direct, images, filters, NULL, result);
    /* A gradient's plan needs some plan of the convolution itself. */
    if (PLAN_CONVOLUTION(p, &p->forward_plan, forward, NO_HINT, t, gaps, dnnl_forward_training,
                         direct, VIEW(p->ours[IMAGES]), VIEW(p->ours[FILTERS]), NULL,
                         VIEW(p->ours[RESULT])))
        return false;
    if (t->wanted == AD_CONVOLVE_IMAGES)
        return !PLAN_CONVOLUTION(p, &p->plan, backward_data, HINT(p->forward_plan), t, gaps, direct,
                                 images, filters, result);
    return !PLAN_CONVOLUTION(p, &p->plan, backward_weights, HINT(p->forward_plan), t, gaps, direct,
                             images, filters, NULL, result);
}

/* bfloat16 kernels take channels in pairs. With an odd number, oneDNN 2.6 can give a wrong
 * gradient. */
static bool can_round(int64_t channels)
{
    return channels >= AD_LEAST_ROUNDED && channels % 2 == 0;
}

void ad_onednn_convolve(ad_stream *stream, const ad_convolve_task *t)
{
    const key problem = {{t->wanted, t->in, t->out, t->height, t->width, t->batch, t->out_height,
                          t->out_width, t->groups, t->size[0], t->size[1], t->stride[0],
                          t->stride[1], t->dilation[0], t->dilation[1], t->before[0], t->before[1],
                          t->after[0], t->after[1]}};
    const bool rounds = stream->precision == AD_BFLOAT16 && can_round(t->in / t->groups) &&
                        can_round(t->out / t->groups);
    solve(stream, problem, plan_convolution, t, rounds,
          (void *[]){t->images, t->filters, t->result});
}

/* ---- Products ---- */

static bool plan_product(planning *p, routine *r, const void *task, dnnl_data_type_t factors)
{
    const ad_product_task *t = task;
    const ad_matrix *matrices[ARRAYS] = {&t->a, &t->b, &t->c};
    const dnnl_dims_t dims[ARRAYS] = {{t->m, t->k}, {t->k, t->n}, {t->m, t->n}};
    const int roles[ARRAYS] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    r->output = 2;
    for (int i = 0; i < ARRAYS; i++) {
        const ad_matrix *x = matrices[i];
        const dnnl_dims_t strides = {x->transposed ? 1 : x->stride, x->transposed ? x->stride : 1};
        r->arguments[i].role = roles[i];
        if (LAYOUT_BY(strides)(&p->ours[i], 2, dims[i], dnnl_f32, strides))
            return false;
        if (LAYOUT_BY(tag)(&p->offered[i], 2, dims[i], factors, x->transposed ? dnnl_ba : dnnl_ab))
            return false;
    }
    if (t->accumulate && (dnnl_post_ops_create(&p->afterwards) || APPEND_SUM(p->afterwards) ||
                          dnnl_primitive_attr_set_post_ops(p->attributes, p->afterwards)))
        return false;
    return !PLAN_PRODUCT(p, VIEW(p->offered[0]), VIEW(p->offered[1]), VIEW(p->ours[2]));
}

static void multiply_floats(ad_stream *stream, const ad_product_task *t)
{
    const int threads = serial_begin();
    if (dnnl_sgemm(t->a.transposed ? 'T' : 'N', t->b.transposed ? 'T' : 'N', t->m, t->n, t->k, 1,
                   t->a.data, t->a.stride, t->b.data, t->b.stride, t->accumulate ? 1 : 0, t->c.data,
                   t->c.stride))
        stream->failure = "oneDNN ran out of memory";
    serial_end(threads);
}

void ad_onednn_product(ad_stream *stream, const ad_product_task *t, bool rounds)
{
    if (!rounds) {
        multiply_floats(stream, t);
        return;
    }
    const key problem = {{-1, t->m, t->n, t->k, t->a.stride, t->b.stride, t->c.stride,
                          t->a.transposed, t->b.transposed, t->accumulate}};
    solve(stream, problem, plan_product, t, true, (void *[]){t->a.data, t->b.data, t->c.data});
}
