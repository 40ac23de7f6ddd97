/* Ops that only move elements. All are linear. */
#include "ops.h"

#include <string.h>

#define LAYOUT_OP(name, shape, value, ...)                                                    \
    {                                                                                         \
        name, shape, value, ad_linear_rule, __VA_ARGS__, .any_types = true, .on_device = true \
    }

static ad_copy_task plain_copy(const ad_call *call, const ad_array *from, ad_shape shape)
{
    ad_copy_task task = {.shape = shape, .from = from->data, .to = call->result.data};
    ad_strides(&from->shape, shape.rank, task.from_strides);
    ad_strides(&call->result.shape, shape.rank, task.to_strides);
    return task;
}

/* Reads the call's input by these strides. A large result is put off, so that the element-wise ops
 * that follow can read the input where it lies. */
static void copy_or_defer(const ad_call *call, const ad_copy_task *copy, bool in_order)
{
    if (!ad_is_deferred(call->tape, &copy->shape)) {
        ad_values_of(ad_node_at(call->tape, call->in[0].slot));
        const double began = ad_kernels_begin(call->tape);
        AD_RUN(call->tape, call->result.dtype, copy, copy);
        ad_kernels_end(call->tape, call->op->name, began);
        return;
    }
    ad_map_task task = {.formula = AD_FORMULA_SAME,
                        .shape = copy->shape,
                        .inputs = 1,
                        .in = {copy->from},
                        .out = copy->to,
                        .broadcasts = true};
    memcpy(task.strides[0], copy->from_strides, sizeof copy->from_strides);
    ad_map_or_defer(call, &task, in_order);
}

/* ---- Reshape ---- */

static bool reshape_shape(ad_call *call)
{
    ad_shape shape = *(const ad_shape *)call->attributes, known = shape;
    int free_axis = -1;
    for (int i = 0; i < shape.rank && i < AD_MAX_RANK && free_axis < 0; i++)
        if (shape.dims[i] == -1)
            known.dims[free_axis = i] = 1;
    if (free_axis >= 0 && ad_shape_count(known) > 0 &&
        ad_shape_count(call->result.shape) % ad_shape_count(known) == 0)
        shape.dims[free_axis] = ad_shape_count(call->result.shape) / ad_shape_count(known);
    call->result.shape = shape;
    return true;
}

static ad_tensor reshape_vjp(const ad_call *call, int input, ad_tensor d)
{
    return ad_reshape(d, call->operand[input]->shape);
}

ad_tensor ad_reshape(ad_tensor x, ad_shape shape)
{
    static const ad_op op = LAYOUT_OP("reshape", reshape_shape, NULL, reshape_vjp);
    return ad_shape_equal(ad_shape_of(x), shape) ? x : ad_apply(&op, &x, 1, &shape, sizeof shape);
}

/* ---- Broadcast ---- */

static bool broadcast_shape(ad_call *call)
{
    call->result.shape = *(const ad_shape *)call->attributes;
    return ad_broadcasts_to(&call->operand[0]->shape, &call->result.shape) ||
           ad_reject(call, "it does not broadcast to %s",
                     ad_describe(call->result.dtype, call->result.shape).text);
}

static void broadcast_value(const ad_call *call)
{
    ad_copy_task task = plain_copy(call, call->operand[0], call->result.shape);
    copy_or_defer(call, &task, true);
}

static ad_tensor broadcast_vjp(const ad_call *call, int input, ad_tensor d)
{
    return ad_sum_to(d, call->operand[input]->shape);
}

ad_tensor ad_broadcast(ad_tensor x, ad_shape shape)
{
    static const ad_op op =
        LAYOUT_OP("broadcast", broadcast_shape, broadcast_value, broadcast_vjp, .defers = true);
    return ad_shape_equal(ad_shape_of(x), shape) ? x : ad_apply(&op, &x, 1, &shape, sizeof shape);
}

/* ---- Permute ---- */

static bool permute_shape(ad_call *call)
{
    const int *order = call->attributes;
    const ad_shape *from = &call->operand[0]->shape;
    bool used[AD_MAX_RANK] = {false};
    for (int i = 0; i < from->rank; i++) {
        int axis = ad_axis(from, order[i]);
        if (axis < 0 || used[axis])
            return ad_reject(call, "axis %d is repeated or does not exist", order[i]);
        used[axis] = true;
        call->result.shape.dims[i] = from->dims[axis];
    }
    return true;
}

static void permute_value(const ad_call *call)
{
    const int *order = call->attributes;
    ad_copy_task plain = plain_copy(call, call->operand[0], call->result.shape), task = plain;
    for (int i = 0; i < task.shape.rank; i++)
        task.from_strides[i] = plain.from_strides[ad_axis(&task.shape, order[i])];
    AD_RUN(call->tape, call->result.dtype, copy, &task);
}

static ad_tensor permute_vjp(const ad_call *call, int input, ad_tensor d)
{
    const int *order = call->attributes;
    const ad_shape *shape = &call->operand[input]->shape;
    int inverse[AD_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++)
        inverse[ad_axis(shape, order[i])] = i;
    return ad_permute(d, inverse);
}

ad_tensor ad_permute(ad_tensor x, const int *order)
{
    static const ad_op op = LAYOUT_OP("permute", permute_shape, permute_value, permute_vjp);
    return ad_apply(&op, &x, 1, order, (size_t)ad_shape_of(x).rank * sizeof(int));
}

ad_tensor ad_transpose(ad_tensor x, int axis, int other_axis)
{
    ad_shape shape = ad_shape_of(x);
    int a = ad_axis(&shape, axis), b = ad_axis(&shape, other_axis);
    if (a < 0 || b < 0)
        return ad_fail(x.tape, "transpose(%s): there is no axis %d",
                       ad_describe(ad_dtype_of(x), shape).text, a < 0 ? axis : other_axis);
    if (a == b)
        return x;
    int order[AD_MAX_RANK] = {0, 1, 2, 3, 4, 5};
    order[a] = b;
    order[b] = a;
    return ad_permute(x, order);
}

/* ---- Slice, and its transpose, which places parts side by side among zeros ---- */

/* A slice takes `length` elements from `start`. Placing makes `length` and begins at `start`. */
typedef struct {
    int64_t axis, start, length;
} window;

static size_t offset_along(const ad_array *array, int axis, int64_t position)
{
    return (size_t)(position * ad_span(&array->shape, axis + 1, array->shape.rank)) *
           ad_dtype_size(array->dtype);
}

static ad_tensor place(const ad_tensor *parts, int count, window where);

static bool slice_shape(ad_call *call)
{
    const window *part = call->attributes;
    int axis = ad_axis(&call->result.shape, (int)part->axis);
    if (axis < 0 || part->start < 0 || part->length < 0 ||
        part->start > call->result.shape.dims[axis] - part->length)
        return ad_reject(call, "axis %d has no %lld elements from %lld on", (int)part->axis,
                         (long long)part->length, (long long)part->start);
    call->result.shape.dims[axis] = part->length;
    return true;
}

static void slice_value(const ad_call *call)
{
    const window *part = call->attributes;
    const ad_array *whole = call->operand[0];
    ad_copy_task task = plain_copy(call, whole, call->result.shape);
    task.from = (const char *)task.from +
                offset_along(whole, ad_axis(&whole->shape, (int)part->axis), part->start);
    copy_or_defer(call, &task, false);
}

static ad_tensor slice_vjp(const ad_call *call, int input, ad_tensor d)
{
    const window *part = call->attributes;
    return place(&d, 1,
                 (window){part->axis, part->start, ad_dim(call->in[input], (int)part->axis)});
}

ad_tensor ad_slice(ad_tensor x, int axis, int64_t start, int64_t length)
{
    static const ad_op op = LAYOUT_OP("slice", slice_shape, slice_value, slice_vjp, .defers = true);
    return start == 0 && length == ad_dim(x, axis)
               ? x
               : ad_apply(&op, &x, 1, &(window){axis, start, length}, sizeof(window));
}

static bool place_shape(ad_call *call)
{
    const window *where = call->attributes;
    int axis = ad_axis(&call->result.shape, (int)where->axis);
    call->result.shape.dims[axis] = where->length;
    for (int i = 0; i < call->count; i++) {
        ad_shape widened = call->operand[i]->shape;
        widened.dims[axis] = where->length;
        if (call->operand[i]->dtype != call->result.dtype ||
            !ad_shape_equal(widened, call->result.shape))
            return ad_reject(call, "the parts differ in more than axis %d", (int)where->axis);
    }
    return true;
}

/* Copies one zero to every place of a stretch of the result's axis. */
static void zero_margin(const ad_call *call, int axis, int64_t start, int64_t length)
{
    const ad_array *whole = &call->result;
    if (length == 0)
        return;
    const size_t scratch = call->tape->scratch.position;
    const ad_array zero = {.data = ad_scratch(call, 1), .dtype = whole->dtype};
    ad_map_flat(call->tape, zero.dtype, 1, zero.data, AD_FORMULA_FILL, NULL, NULL, 0, 0);
    ad_copy_task task = plain_copy(call, &zero, whole->shape);
    task.shape.dims[axis] = length;
    task.to = (char *)task.to + offset_along(whole, axis, start);
    AD_RUN(call->tape, whole->dtype, copy, &task);
    ad_arena_rewind(&call->tape->scratch, scratch);
}

static void place_value(const ad_call *call)
{
    const window *where = call->attributes;
    const ad_array *whole = &call->result;
    const int axis = ad_axis(&whole->shape, (int)where->axis);
    int64_t end = where->start;
    for (int i = 0; i < call->count; i++)
        end += call->operand[i]->shape.dims[axis];
    zero_margin(call, axis, 0, where->start);
    zero_margin(call, axis, end, where->length - end);
    for (int64_t i = 0, start = where->start; i < call->count;
         start += call->operand[i++]->shape.dims[axis]) {
        ad_copy_task task = plain_copy(call, call->operand[i], call->operand[i]->shape);
        task.to = (char *)task.to + offset_along(whole, axis, start);
        AD_RUN(call->tape, whole->dtype, copy, &task);
    }
}

static ad_tensor place_jvp(const ad_call *call, const ad_tensor *tangents)
{
    ad_tensor *parts = ad_tape_buffer(call->tape, (size_t)call->count * sizeof(ad_tensor));
    for (int i = 0; parts && i < call->count; i++)
        parts[i] = ad_is_none(tangents[i]) ? ad_zeros_like(call->in[i]) : tangents[i];
    return parts ? place(parts, call->count, *(const window *)call->attributes) : AD_NONE;
}

static void place_vjp(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares)
{
    const window *where = call->attributes;
    for (int64_t i = 0, start = where->start; i < call->count; i++) {
        int64_t length = ad_dim(call->in[i], (int)where->axis);
        if (wanted[i])
            shares[i] = ad_slice(d, (int)where->axis, start, length);
        start += length;
    }
}

static ad_tensor place(const ad_tensor *parts, int count, window where)
{
    static const ad_op op = {.name = "concat",
                             .shape = place_shape,
                             .value = place_value,
                             .joint_jvp = place_jvp,
                             .joint_vjp = place_vjp,
                             .any_types = true,
                             .on_device = true};
    return ad_apply(&op, parts, count, &where, sizeof where);
}

ad_tensor ad_pad(ad_tensor x, int axis, int64_t before, int64_t after)
{
    if (ad_shape_count(AD_SHAPE(before)) < 0 || ad_shape_count(AD_SHAPE(after)) < 0)
        return ad_fail(x.tape, "cannot pad with %lld and %lld zeros", (long long)before,
                       (long long)after);
    return place(&x, 1, (window){axis, before, before + ad_dim(x, axis) + after});
}

ad_tensor ad_concat(const ad_tensor *parts, int count, int axis)
{
    while (count > 0 && ad_is_none(parts[count - 1]))
        count--;
    if (count <= 1)
        return count == 1 ? parts[0] : AD_NONE;
    ad_tensor *present = ad_tape_buffer(parts[count - 1].tape, (size_t)count * sizeof(ad_tensor));
    if (!present)
        return ad_failed(parts[count - 1].tape);
    int size = 0;
    int64_t length = 0;
    for (int i = 0; i < count; i++) {
        if (!ad_is_none(parts[i])) {
            present[size++] = parts[i];
            length += ad_dim(parts[i], axis);
        }
    }
    return size > 1 ? place(present, size, (window){axis, 0, length}) : present[0];
}

/* ---- Cast ---- */

static bool cast_shape(ad_call *call)
{
    call->result.dtype = *(const ad_dtype *)call->attributes;
    return true;
}

static void cast_value(const ad_call *call)
{
    ad_convert(call->tape, call->operand[0], call->result.dtype, call->result.data);
}

static ad_tensor cast_vjp(const ad_call *call, int input, ad_tensor d)
{
    return ad_cast(d, call->operand[input]->dtype);
}

ad_tensor ad_cast(ad_tensor x, ad_dtype dtype)
{
    static const ad_op op = LAYOUT_OP("cast", cast_shape, cast_value, cast_vjp);
    if (ad_dtype_of(x) == dtype)
        return x;
    x = dtype == AD_I32 ? ad_stop_gradient(x) : x;
    return ad_apply(&op, &x, 1, &dtype, sizeof dtype);
}
