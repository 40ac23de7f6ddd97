/* Multi-head attention, fused with its tangent. The products read each head where it lies. */
#include "sinks.h"

#include <math.h>

enum { Q, K, V };

static bool shape(ad_call *call)
{
    int64_t heads = *(const int64_t *)call->attributes;
    const ad_array *q = call->operand[Q], *k = call->operand[K], *v = call->operand[V];
    if (q->shape.rank != 3 || k->shape.rank != 3 || !ad_shape_equal(k->shape, v->shape) ||
        k->shape.dims[0] != q->shape.dims[0] || k->shape.dims[2] != q->shape.dims[2])
        return ad_reject(
            call, "the shapes must be [batch, queries, width] and twice [batch, keys, width]");
    if (ad_shape_count(AD_SHAPE(q->shape.dims[0], heads, q->shape.dims[1], k->shape.dims[1])) < 0 ||
        heads < 1 || q->shape.dims[2] % heads != 0)
        return ad_reject(call, "cannot attend with %lld heads", (long long)heads);
    return true;
}

static ad_tensor split_heads(ad_tensor x, int64_t heads)
{
    return ad_transpose(
        ad_reshape(x, AD_SHAPE(ad_dim(x, 0), ad_dim(x, 1), heads, ad_dim(x, 2) / heads)), 1, 2);
}

static ad_tensor definition(const ad_tensor *in, const void *attributes)
{
    int64_t heads = *(const int64_t *)attributes;
    ad_tensor q = split_heads(in[Q], heads), k = split_heads(in[K], heads),
              v = split_heads(in[V], heads);
    ad_tensor scores =
        ad_scale(ad_matmul(q, ad_transpose(k, -1, -2)), 1 / sqrt((double)ad_dim(q, -1)));
    return ad_reshape(ad_transpose(ad_matmul(ad_softmax(scores), v), 1, 2), ad_shape_of(in[Q]));
}

/* Scores and weights are [batch, heads, queries, keys]. */
typedef struct {
    ad_tape *tape;
    ad_dtype dtype;
    int64_t batch, heads, queries, keys, head_width, score_count;
} layout;

static layout layout_of(const ad_call *call)
{
    const int64_t *dims = call->result.shape.dims;
    int64_t heads = *(const int64_t *)call->attributes, keys = call->operand[K]->shape.dims[1];
    return (layout){call->tape,      call->result.dtype,
                    dims[0],         heads,
                    dims[1],         keys,
                    dims[2] / heads, dims[0] * heads * dims[1] * keys};
}

static ad_matrix by_head(const layout *l, void *tokens, int64_t count, bool transposed)
{
    int64_t width = l->heads * l->head_width;
    return (ad_matrix){tokens, width, transposed, count * width, l->head_width};
}

static ad_matrix score_matrix(const layout *l, void *scores, bool transposed)
{
    return (ad_matrix){scores, l->keys, transposed, l->heads * l->queries * l->keys,
                       l->queries * l->keys};
}

/* scores = queries keys' */
static void compare(const layout *l, ad_sink scores, void *queries, void *keys)
{
    AD_RUN(l->tape, l->dtype, product,
           &(ad_product_task){l->batch, l->heads, l->queries, l->keys, l->head_width,
                              by_head(l, queries, l->queries, false),
                              by_head(l, keys, l->keys, true), score_matrix(l, scores.data, false),
                              scores.accumulate});
}

/* out = weights tokens, by query; or out = weights' tokens, by key. */
static void mix(const layout *l, ad_sink out, void *weights, void *tokens, bool by_key)
{
    int64_t rows = by_key ? l->keys : l->queries, terms = by_key ? l->queries : l->keys;
    if (out.data)
        AD_RUN(l->tape, l->dtype, product,
               &(ad_product_task){l->batch, l->heads, rows, l->head_width, terms,
                                  score_matrix(l, weights, by_key),
                                  by_head(l, tokens, terms, false),
                                  by_head(l, out.data, rows, false), out.accumulate});
}

/* In place: turns scores into weights, if `fresh`, and applies the Jacobian to d. */
static void run_softmax(const layout *l, void *weights, bool fresh, void *d)
{
    AD_RUN(l->tape, l->dtype, softmax,
           &(ad_softmax_task){l->batch * l->heads * l->queries, l->keys,
                              1 / sqrt((double)l->head_width), fresh ? weights : NULL, d, weights,
                              d});
}

static void forward(const ad_call *call, void *const *tangents, void *tangent)
{
    layout l = layout_of(call);
    void *q = ad_operand(call, Q), *k = ad_operand(call, K), *v = ad_operand(call, V);
    void *weights = ad_save(call, call->result.dtype, AD_SHAPE(l.score_count));
    void *dweights = tangents[Q] || tangents[K] ? ad_scratch(call, l.score_count) : NULL;

    compare(&l, (ad_sink){weights, false}, q, k);
    if (tangents[Q])
        compare(&l, (ad_sink){dweights, false}, tangents[Q], k);
    if (tangents[K])
        compare(&l, (ad_sink){dweights, tangents[Q] != NULL}, q, tangents[K]);
    run_softmax(&l, weights, true, dweights);

    mix(&l, (ad_sink){call->result.data, false}, weights, v, false);
    if (dweights)
        mix(&l, (ad_sink){tangent, false}, dweights, v, false);
    if (tangents[V])
        mix(&l, (ad_sink){tangent, dweights != NULL}, weights, tangents[V], false);
}

static void backward(const ad_call *call, void *cotangent, const ad_sink *sinks)
{
    layout l = layout_of(call);
    void *dscores = ad_scratch(call, l.score_count);
    mix(&l, sinks[V], ad_saved_data(call), cotangent, true);
    compare(&l, (ad_sink){dscores, false}, cotangent, ad_operand(call, V));
    run_softmax(&l, ad_saved_data(call), false, dscores);
    mix(&l, sinks[Q], dscores, ad_operand(call, K), false);
    mix(&l, sinks[K], dscores, ad_operand(call, Q), true);
}

ad_tensor ad_attention(ad_tensor q, ad_tensor k, ad_tensor v, int64_t heads)
{
    static const ad_op op = {.name = "attention",
                             .shape = shape,
                             .definition = definition,
                             .forward = forward,
                             .backward = backward,
                             .on_device = true};
    return ad_apply(&op, (ad_tensor[]){q, k, v}, 3, &heads, sizeof heads);
}
