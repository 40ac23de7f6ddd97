/* Looking rows up in a table, and adding them back: each is the other's transpose. Every op that
 * takes indices is one of the two. */
#include "ops.h"

/* The table is seen as [batches, table_rows, width], and the indices as [batches, count]. */
typedef struct {
    bool scatter, shares_indices;
    int64_t batches, count, table_rows, width;
    ad_shape table, rows; /* their own shapes */
} lookup;

static bool lookup_shape(ad_call *call)
{
    const lookup *l = call->attributes;
    call->result.shape = l->scatter ? l->table : l->rows;
    return call->operand[1]->dtype == AD_I32 || ad_reject(call, "the indices must be int32");
}

static void lookup_value(const ad_call *call)
{
    const lookup *l = call->attributes;
    void *given = call->operand[0]->data, *result = call->result.data;
    const ad_index_task task = {.scatter = l->scatter,
                                .shares_indices = l->shares_indices,
                                .batches = l->batches,
                                .count = l->count,
                                .table_rows = l->table_rows,
                                .width = l->width,
                                .indices = call->operand[1]->data,
                                .weights = call->count > 2 ? call->operand[2]->data : NULL,
                                .taps = call->count > 2 ? ad_last(&call->operand[2]->shape) : 1,
                                .table = l->scatter ? result : given,
                                .rows = l->scatter ? given : result};
    AD_RUN(call->tape, call->result.dtype, index, &task);
}

/* The inputs are the values, the indices, and perhaps constant weights. */
static ad_tensor apply_to(const ad_tensor *inputs, int count, lookup l);

static ad_tensor lookup_vjp(const ad_call *call, int input, ad_tensor d)
{
    (void)input;
    lookup transposed = *(const lookup *)call->attributes;
    transposed.scatter = !transposed.scatter;
    return apply_to((ad_tensor[]){d, call->in[1], call->in[call->count - 1]}, call->count,
                    transposed);
}

static ad_tensor apply_to(const ad_tensor *inputs, int count, lookup l)
{
#define LOOKUP_OP(name)                                                                  \
    {                                                                                    \
        name, lookup_shape, lookup_value, ad_linear_rule, lookup_vjp, .any_types = true, \
                                                                      .on_device = true  \
    }
    static const ad_op gather = LOOKUP_OP("gather"), scatter = LOOKUP_OP("scatter_add");
    return ad_apply(l.scatter ? &scatter : &gather, inputs, count, &l, sizeof l);
}

static ad_tensor apply_lookup(ad_tensor values, ad_tensor indices, lookup l)
{
    if (l.scatter && ad_dtype_of(values) == AD_I32)
        return ad_cast(apply_lookup(ad_cast(values, AD_F64), indices, l), AD_I32);
    return apply_to((ad_tensor[]){values, indices}, 2, l);
}

static ad_tensor refuse(const char *user, ad_tensor x, ad_tensor indices, const char *reason)
{
    return ad_fail(x.tape ? x.tape : indices.tape, "%s(%s, %s): %s", user,
                   ad_describe(ad_dtype_of(x), ad_shape_of(x)).text,
                   ad_describe(ad_dtype_of(indices), ad_shape_of(indices)).text, reason);
}

/* ---- Whole rows ---- */

/* `shape` with its axes [first, end) replaced by those of `other`. False if they are too many. */
static bool replace_axes(ad_shape *shape, int first, int end, const ad_shape *other)
{
    const ad_shape old = *shape;
    if (old.rank - (end - first) + other->rank > AD_MAX_RANK)
        return false;
    shape->rank = first;
    for (int i = 0; i < other->rank; i++)
        shape->dims[shape->rank++] = other->dims[i];
    for (int i = end; i < old.rank; i++)
        shape->dims[shape->rank++] = old.dims[i];
    return true;
}

/* The rows take the place of one axis of the table. */
static lookup along_axis(ad_shape table, int axis, ad_shape rows, int64_t count)
{
    return (lookup){.shares_indices = true,
                    .batches = ad_span(&table, 0, axis),
                    .count = count,
                    .table_rows = table.dims[axis],
                    .width = ad_span(&table, axis + 1, table.rank),
                    .table = table,
                    .rows = rows};
}

ad_tensor ad_index_select(ad_tensor x, ad_tensor indices, int axis)
{
    axis = ad_find_axis(x, axis, "gather");
    const ad_shape table = ad_shape_of(x), places = ad_shape_of(indices);
    ad_shape rows = table;
    if (axis < 0 || !replace_axes(&rows, axis, axis + 1, &places))
        return refuse("gather", x, indices, "the result would have too many or too few axes");
    return apply_lookup(x, indices, along_axis(table, axis, rows, ad_elements(&places)));
}

ad_tensor ad_blend(ad_tensor x, ad_tensor indices, ad_tensor weights, int axis)
{
    ad_shape rows = ad_shape_of(x);
    rows.dims[axis] = ad_dim(indices, 0);
    if (ad_dtype_of(x) == AD_I32)
        return refuse("blend", x, indices, "it needs a floating-point type; see ad_cast");
    return apply_to((ad_tensor[]){x, indices, weights}, 3,
                    along_axis(ad_shape_of(x), axis, rows, rows.dims[axis]));
}

ad_tensor ad_gather(ad_tensor table, ad_tensor indices)
{
    return ad_index_select(table, indices, 0);
}

ad_tensor ad_scatter_add(ad_tensor x, ad_tensor indices, int64_t table_rows)
{
    const ad_shape rows = ad_shape_of(x), places = ad_shape_of(indices);
    ad_shape front = rows, table = rows;
    front.rank = places.rank;
    if (rows.rank < places.rank || !ad_shape_equal(front, places))
        return refuse("scatter_add", x, indices, "there must be one index for each row");
    if (!replace_axes(&table, 0, places.rank, &AD_SHAPE(table_rows)))
        return refuse("scatter_add", x, indices, "the result would have too many axes");
    return apply_lookup(x, indices,
                        (lookup){.scatter = true,
                                 .batches = 1,
                                 .count = ad_elements(&places),
                                 .table_rows = table_rows,
                                 .width = ad_span(&rows, places.rank, rows.rank),
                                 .table = table,
                                 .rows = rows});
}

/* ---- An index for each element ---- */

/* Tensors with the chosen axis last, and broadcast in the others. */
typedef struct {
    ad_tensor x, indices, values;
    lookup lookup;
} aligned;

static aligned align(const char *user, ad_tensor x, ad_tensor indices, ad_tensor values, int axis)
{
    const aligned failed = {ad_failed(x.tape), ad_failed(x.tape), ad_failed(x.tape)};
    axis = ad_find_axis(x, axis, user);
    ad_shape table = ad_shape_of(x), rows = ad_shape_of(indices);
    if (axis < 0 || rows.rank != table.rank || ad_dtype_of(indices) != AD_I32) {
        refuse(user, x, indices, "the indices must be int32, with as many axes as x");
        return failed;
    }
    const int64_t size = table.dims[axis], count = rows.dims[axis];
    table.dims[axis] = count;
    if (!ad_shape_join(&rows, &table)) {
        refuse(user, x, indices, "the other axes do not broadcast");
        return failed;
    }
    table = rows;
    table.dims[axis] = size;
    aligned a = {.x = ad_transpose(ad_broadcast(x, table), axis, -1),
                 .indices = ad_transpose(ad_broadcast(indices, rows), axis, -1)};
    if (!ad_is_none(values))
        a.values = ad_transpose(ad_broadcast(values, rows), axis, -1);
    a.lookup = (lookup){.count = count,
                        .table_rows = size,
                        .width = 1,
                        .table = ad_shape_of(a.x),
                        .rows = ad_shape_of(a.indices)};
    a.lookup.batches = ad_rows(&a.lookup.table);
    return a;
}

ad_tensor ad_take_along(ad_tensor x, ad_tensor indices, int axis)
{
    const aligned a = align("take_along", x, indices, AD_NONE, axis);
    return ad_transpose(apply_lookup(a.x, a.indices, a.lookup), axis, -1);
}

ad_tensor ad_add_along(ad_tensor x, ad_tensor indices, ad_tensor values, int axis)
{
    aligned a = align("add_along", x, indices, values, axis);
    a.lookup.scatter = true;
    return ad_transpose(ad_add(a.x, apply_lookup(a.values, a.indices, a.lookup)), axis, -1);
}

static bool writers_shape(ad_call *call)
{
    call->result.shape = ((const lookup *)call->attributes)->table;
    return true;
}

/* For each element of the table: the last of its row's indices that names it, or else a place
 * after those, which stands for the element itself. */
static void find_writers(const ad_call *call)
{
    const lookup *l = call->attributes;
    const int32_t *indices = call->operand[0]->data;
    int32_t *writers = call->result.data;
    for (int64_t batch = 0; batch < l->batches;
         batch++, indices += l->count, writers += l->table_rows) {
        for (int64_t i = 0; i < l->table_rows; i++)
            writers[i] = (int32_t)(l->count + i);
        for (int64_t i = 0; i < l->count; i++) {
            if (indices[i] < 0 || indices[i] >= l->table_rows) {
                ad_reject(call, "the index %d lies outside the table", indices[i]);
                return;
            }
            writers[indices[i]] = (int32_t)i;
        }
    }
}

ad_tensor ad_put_along(ad_tensor x, ad_tensor indices, ad_tensor values, int axis)
{
    static const ad_op op = {"put_along", writers_shape, find_writers, .any_types = true};
    const aligned a = align("put_along", x, indices, values, axis);
    if (ad_is_none(values) || a.lookup.count + a.lookup.table_rows > INT32_MAX)
        return refuse("put_along", x, indices, "the values are AD_NONE, or the axis is too long");
    ad_tensor writers = ad_apply(&op, &a.indices, 1, &a.lookup, sizeof a.lookup);
    ad_tensor sources = ad_concat((ad_tensor[]){a.values, a.x}, 2, -1);
    return ad_transpose(ad_take_along(sources, writers, -1), axis, -1);
}
