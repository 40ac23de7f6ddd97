/* Multi-head attention, fused with its tangent. The products read each head where it lies.
 *
 * The scores of every query against every key would take memory that grows with the square of the
 * tokens. So long sequences go a *tile* of queries at a time, and the gradient computes each tile's
 * weights again. Short ones are one tile, whose weights are saved. */
#include "ops.h"
#include "sinks.h"

#include <math.h>

enum { Q, K, V, BIAS };
enum { MOST_KEYS_SAVED = 256, TILE_QUERIES = 128 };

typedef struct {
    int64_t heads, first_query;
    double scale;
    bool causal;
} settings;

static bool shape(ad_call *call)
{
    call->result.shape.dims[2] = call->operand[V]->shape.dims[2];
    return true;
}

/* ---- The definition ---- */

static ad_tensor split_heads(ad_tensor x, int64_t heads)
{
    return ad_transpose(
        ad_reshape(x, AD_SHAPE(ad_dim(x, 0), ad_dim(x, 1), heads, ad_dim(x, 2) / heads)), 1, 2);
}

static ad_tensor definition(const ad_tensor *in, const void *attributes)
{
    const settings *s = attributes;
    ad_tensor q = split_heads(in[Q], s->heads), k = split_heads(in[K], s->heads),
              v = split_heads(in[V], s->heads);
    ad_tensor scores = ad_scale(ad_transposed_product(q, false, k, true), s->scale), weights;
    if (!ad_is_none(in[BIAS]))
        scores = ad_add(scores, in[BIAS]);
    if (s->causal) {
        ad_tensor all = ad_full(q.tape, ad_dtype_of(q), AD_SHAPE(ad_dim(q, 2), ad_dim(k, 2)), 1);
        scores = ad_masked_fill(scores, ad_triu(all, s->first_query + 1), -INFINITY);
    }
    if (ad_is_none(in[BIAS])) {
        weights = ad_softmax(scores);
    } else {
        ad_tensor sees_none =
            ad_equal(ad_max(ad_stop_gradient(scores), -1), ad_scalar_like(q, -INFINITY));
        weights = ad_masked_fill(ad_softmax(ad_masked_fill(scores, sees_none, 0)), sees_none, 0);
    }
    return ad_reshape(ad_transpose(ad_matmul(weights, v), 1, 2),
                      AD_SHAPE(ad_dim(in[Q], 0), ad_dim(in[Q], 1), ad_dim(in[V], 2)));
}

/* ---- Tiles. Their scores and weights are [samples, heads, queries, keys]. ---- */

typedef struct {
    int64_t first, count;
} range;

typedef struct {
    const ad_call *call;
    range samples, heads, queries, keys;
} tile;

static const settings *settings_of(const ad_call *call)
{
    return call->attributes;
}

static int64_t lesser(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t tile_queries(const ad_call *call)
{
    return TILE_QUERIES * ad_device_batch_factor(call->tape->device);
}

static bool is_one_tile(const ad_call *call)
{
    return call->operand[K]->shape.dims[1] <= MOST_KEYS_SAVED ||
           call->operand[Q]->shape.dims[1] <= tile_queries(call);
}

static int64_t tiles_in_a_head(const ad_call *call)
{
    return (call->operand[Q]->shape.dims[1] + tile_queries(call) - 1) / tile_queries(call);
}

static int64_t tile_count(const ad_call *call)
{
    if (is_one_tile(call))
        return 1;
    return call->operand[Q]->shape.dims[0] * settings_of(call)->heads * tiles_in_a_head(call);
}

static tile tile_at(const ad_call *call, int64_t number)
{
    const settings *s = settings_of(call);
    const ad_shape q = call->operand[Q]->shape;
    const int64_t *dims = q.dims, keys = call->operand[K]->shape.dims[1];
    tile t = {call, {0, dims[0]}, {0, s->heads}, {0, dims[1]}, {0, keys}};
    if (is_one_tile(call))
        return t;
    const int64_t head = number / tiles_in_a_head(call);
    const int64_t first = number % tiles_in_a_head(call) * tile_queries(call);
    t.samples = (range){head / s->heads, 1};
    t.heads = (range){head % s->heads, 1};
    t.queries = (range){first, lesser(tile_queries(call), dims[1] - first)};
    if (s->causal)
        t.keys.count = lesser(keys, s->first_query + first + t.queries.count);
    return t;
}

static int64_t most_scores(const ad_call *call)
{
    const tile t = tile_at(call, 0);
    return t.samples.count * t.heads.count * t.queries.count * call->operand[K]->shape.dims[1];
}

static void *element_at(const tile *t, void *array, int64_t i)
{
    return array ? (char *)array + (size_t)i * ad_dtype_size(t->call->result.dtype) : NULL;
}

/* A tile's part of an array of tokens. */
typedef struct {
    ad_matrix matrix;
    int64_t head_width;
} tokens;

/* The array is shaped like `like`, and its tokens are the tile's queries or its keys. */
static tokens tokens_of(const tile *t, void *array, const ad_array *like, range which)
{
    const int64_t count = like->shape.dims[1], width = like->shape.dims[2];
    const int64_t head_width = width / settings_of(t->call)->heads;
    const int64_t first =
        (t->samples.first * count + which.first) * width + t->heads.first * head_width;
    return (tokens){{.data = element_at(t, array, first),
                     .stride = width,
                     .batch_step = count * width,
                     .group_step = head_width},
                    head_width};
}

static tokens queries(const tile *t, void *array)
{
    return tokens_of(t, array, t->call->operand[Q], t->queries);
}

static tokens keys(const tile *t, void *array)
{
    return tokens_of(t, array, t->call->operand[K], t->keys);
}

static tokens values(const tile *t, void *array)
{
    return tokens_of(t, array, t->call->operand[V], t->keys);
}

static tokens results(const tile *t, void *array)
{
    return tokens_of(t, array, &t->call->result, t->queries);
}

static ad_matrix score_matrix(const tile *t, void *scores, bool transposed)
{
    const int64_t each = t->queries.count * t->keys.count;
    return (ad_matrix){scores, t->keys.count, transposed, t->heads.count * each, each};
}

/* scores = by_query by_key' */
static void compare(const tile *t, void *scores, bool accumulate, tokens by_query, tokens by_key)
{
    by_key.matrix.transposed = true;
    AD_RUN(t->call->tape, t->call->result.dtype, product,
           &(ad_product_task){t->samples.count, t->heads.count, t->queries.count, t->keys.count,
                              by_query.head_width, by_query.matrix, by_key.matrix,
                              score_matrix(t, scores, false), accumulate});
}

typedef enum { BY_QUERY, BY_KEY } mixing;

/* out = weights terms, by query; or out = weights' terms, by key. */
static void mix(const tile *t, tokens out, bool accumulate, void *weights, tokens terms, mixing how)
{
    const range rows = how == BY_KEY ? t->keys : t->queries,
                inner = how == BY_KEY ? t->queries : t->keys;
    if (out.matrix.data)
        AD_RUN(t->call->tape, t->call->result.dtype, product,
               &(ad_product_task){t->samples.count, t->heads.count, rows.count, out.head_width,
                                  inner.count, score_matrix(t, weights, how == BY_KEY),
                                  terms.matrix, out.matrix, accumulate});
}

/* scores = scale scores + bias */
static void add_bias(const tile *t, void *scores)
{
    const ad_array *bias = t->call->operand[BIAS];
    ad_map_task task = {
        .formula = AD_FORMULA_MIX,
        .p = settings_of(t->call)->scale,
        .q = 1,
        .shape = AD_SHAPE(t->samples.count, t->heads.count, t->queries.count, t->keys.count),
        .inputs = 2,
        .in = {scores},
        .out = scores,
        .broadcasts = true};
    ad_strides(&task.shape, 4, task.strides[0]);
    ad_strides(&bias->shape, 4, task.strides[1]);
    const int64_t *steps = task.strides[1];
    task.in[1] = element_at(t, bias->data,
                            t->samples.first * steps[0] + t->heads.first * steps[1] +
                                t->queries.first * steps[2]);
    AD_RUN(t->call->tape, t->call->result.dtype, map, &task);
}

/* In place: applies the softmax's Jacobian to d, unless that is NULL. If `fresh`, it first computes
 * the weights. */
static void run_softmax(const tile *t, void *weights, bool fresh, void *d)
{
    const ad_call *call = t->call;
    const settings *s = settings_of(call);
    if (fresh)
        compare(t, weights, false, queries(t, ad_operand(call, Q)), keys(t, ad_operand(call, K)));
    if (fresh && call->operand[BIAS])
        add_bias(t, weights);
    const ad_softmax_task task = {.rows = t->samples.count * t->heads.count * t->queries.count,
                                  .width = t->keys.count,
                                  .scale = s->scale,
                                  .x = fresh ? weights : NULL,
                                  .dx = d,
                                  .y = weights,
                                  .dy = d,
                                  .is_biased = call->operand[BIAS] != NULL,
                                  .queries = s->causal ? t->queries.count : 0,
                                  .first_visible = s->first_query + t->queries.first + 1};
    AD_RUN(call->tape, call->result.dtype, softmax, &task);
}

static void forward(const ad_call *call, void *const *tangents, void *tangent)
{
    void *q = ad_operand(call, Q), *k = ad_operand(call, K), *v = ad_operand(call, V);
    void *weights = is_one_tile(call)
                        ? ad_save(call, call->result.dtype, AD_SHAPE(most_scores(call)))
                        : ad_scratch(call, most_scores(call));
    void *dweights = tangents[Q] || tangents[K] ? ad_scratch(call, most_scores(call)) : NULL;
    for (int64_t i = 0; i < tile_count(call); i++) {
        const tile t = tile_at(call, i);
        if (tangents[Q])
            compare(&t, dweights, false, queries(&t, tangents[Q]), keys(&t, k));
        if (tangents[K])
            compare(&t, dweights, tangents[Q] != NULL, queries(&t, q), keys(&t, tangents[K]));
        run_softmax(&t, weights, true, dweights);

        mix(&t, results(&t, call->result.data), false, weights, values(&t, v), BY_QUERY);
        if (dweights)
            mix(&t, results(&t, tangent), false, dweights, values(&t, v), BY_QUERY);
        if (tangents[V])
            mix(&t, results(&t, tangent), dweights != NULL, weights, values(&t, tangents[V]),
                BY_QUERY);
    }
}

static void backward(const ad_call *call, void *cotangent, const ad_sink *sinks)
{
    const bool is_saved = is_one_tile(call);
    void *q = ad_operand(call, Q), *k = ad_operand(call, K), *v = ad_operand(call, V);
    void *weights = is_saved ? ad_saved_data(call) : ad_scratch(call, most_scores(call));
    void *dscores = ad_scratch(call, most_scores(call));
    /* Every tile adds to the gradients of the keys and values. */
    const ad_sink dk = is_saved ? sinks[K] : (ad_sink){ad_sink_to_add(call, sinks, K), true};
    const ad_sink dv = is_saved ? sinks[V] : (ad_sink){ad_sink_to_add(call, sinks, V), true};
    for (int64_t i = 0; i < tile_count(call); i++) {
        const tile t = tile_at(call, i);
        compare(&t, dscores, false, results(&t, cotangent), values(&t, v));
        run_softmax(&t, weights, !is_saved, dscores);
        mix(&t, values(&t, dv.data), dv.accumulate, weights, results(&t, cotangent), BY_KEY);
        mix(&t, queries(&t, sinks[Q].data), sinks[Q].accumulate, dscores, keys(&t, k), BY_QUERY);
        mix(&t, keys(&t, dk.data), dk.accumulate, dscores, queries(&t, q), BY_KEY);
    }
}

/* ---- The public calls ---- */

static void check_fits_scores(ad_tensor x, const char *name, ad_shape scores)
{
    const ad_shape given = ad_shape_of(x);
    if (!ad_is_none(x) && !ad_broadcasts_to(&given, &scores))
        ad_fail(x.tape,
                "attention: the %s is %s, and must broadcast to [batch, heads, queries, keys], "
                "which is %s",
                name, ad_describe(ad_dtype_of(x), given).text,
                ad_describe(ad_dtype_of(x), scores).text);
}

/* The mask and the bias as one bias, or AD_NONE. */
static ad_tensor joint_bias(const ad_attention_options *o, ad_tensor q, ad_tensor k)
{
    const ad_shape scores = AD_SHAPE(ad_dim(q, 0), o->heads, ad_dim(q, 1), ad_dim(k, 1));
    check_fits_scores(o->mask, "mask", scores);
    check_fits_scores(o->bias, "bias", scores);
    if (ad_is_none(o->mask))
        return o->bias;
    if (ad_dtype_of(o->mask) != AD_I32 && ad_any(ad_below(o->mask, 0)))
        return ad_fail(q.tape,
                       "attention: the mask has negative numbers, as a bias would; a mask is 1 "
                       "where a query may see a key, and 0 elsewhere");
    ad_tensor bias = ad_is_none(o->bias) ? ad_scalar_like(q, 0) : o->bias;
    return ad_where(ad_stop_gradient(o->mask), bias, ad_scalar_like(q, -INFINITY));
}

/* Returns what is wrong, or NULL. */
static const char *check_shapes(ad_shape q, ad_shape k, ad_shape v, const ad_attention_options *o)
{
    if (q.rank != 3 || k.rank != 3 || v.rank != 3 || k.dims[0] != q.dims[0] ||
        v.dims[0] != q.dims[0] || v.dims[1] != k.dims[1])
        return "the shapes must be [batch, queries, width] and twice [batch, keys, width]";
    const ad_shape scores = AD_SHAPE(q.dims[0], o->heads, q.dims[1], k.dims[1]);
    if (ad_shape_count(scores) < 0 || o->key_heads < 1 || o->heads % o->key_heads != 0 ||
        q.dims[2] % o->heads != 0 || v.dims[2] % o->key_heads != 0)
        return "the widths do not split into that many heads";
    if (k.dims[2] != q.dims[2] / o->heads * o->key_heads)
        return "a head of the keys must be as wide as one of the queries";
    if (!(o->scale >= 0 && isfinite(o->scale)) || ad_shape_count(AD_SHAPE(o->first_query)) < 0)
        return "the scale and first_query cannot be negative";
    return NULL;
}

/* Gives each head its own copy of the keys or values that it shares. */
static ad_tensor for_each_head(ad_tensor x, const ad_attention_options *o)
{
    if (o->key_heads == o->heads)
        return x;
    const int64_t batch = ad_dim(x, 0), count = ad_dim(x, 1), width = ad_dim(x, 2) / o->key_heads;
    x = ad_repeat(ad_reshape(x, AD_SHAPE(batch, count, o->key_heads, width)), 2,
                  o->heads / o->key_heads);
    return ad_reshape(x, AD_SHAPE(batch, count, o->heads * width));
}

ad_tensor ad_attention_with(ad_tensor q, ad_tensor k, ad_tensor v, ad_attention_options o)
{
    static const ad_op op = {.name = "attention",
                             .shape = shape,
                             .definition = definition,
                             .forward = forward,
                             .backward = backward,
                             .on_device = true,
                             .optional_inputs = true};
    o.heads = o.heads ? o.heads : 1;
    o.key_heads = o.key_heads ? o.key_heads : o.heads;
    const char *fault = check_shapes(ad_shape_of(q), ad_shape_of(k), ad_shape_of(v), &o);
    if (fault)
        return ad_fail(q.tape ? q.tape : k.tape, "attention(%s, %s, %s) with %lld heads: %s",
                       ad_describe(ad_dtype_of(q), ad_shape_of(q)).text,
                       ad_describe(ad_dtype_of(k), ad_shape_of(k)).text,
                       ad_describe(ad_dtype_of(v), ad_shape_of(v)).text, (long long)o.heads, fault);
    const int64_t head_width = ad_dim(q, 2) / o.heads;
    const settings s = {.heads = o.heads,
                        .first_query = o.first_query,
                        .scale = o.scale > 0 ? o.scale : 1 / sqrt(fmax(1, (double)head_width)),
                        .causal = o.causal};
    const ad_tensor bias = joint_bias(&o, q, k);
    const ad_tensor inputs[] = {q, for_each_head(k, &o), for_each_head(v, &o), bias};
    const ad_node *given = ad_node_of(bias, op.name);
    if (given && (given->differentiable || given->moves)) /* the kernels take it as a constant */
        return definition(inputs, &s);
    return ad_apply(&op, inputs, 4, &s, sizeof s);
}

ad_tensor ad_attention(ad_tensor q, ad_tensor k, ad_tensor v, int64_t heads)
{
    if (heads < 1)
        return ad_fail(q.tape, "attention: cannot attend with %lld heads", (long long)heads);
    return ad_attention_with(q, k, v, (ad_attention_options){.heads = heads});
}
