/* Making tensors from the host's values, and reading them back. */
#include "defer.h"

#include <math.h>

ad_shape ad_shape_of(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "ad_shape_of");
    return node ? node->call.result.shape : AD_SCALAR;
}

ad_dtype ad_dtype_of(ad_tensor x)
{
    const ad_node *node = ad_node_of(x, "ad_dtype_of");
    return node ? node->call.result.dtype : AD_F32;
}

int64_t ad_dim(ad_tensor x, int axis)
{
    ad_shape shape = ad_shape_of(x);
    int found = ad_axis(&shape, axis);
    if (found >= 0)
        return shape.dims[found];
    ad_fail(x.tape, "%s has no axis %d", ad_describe(ad_dtype_of(x), shape).text, axis);
    return 1;
}

int64_t ad_count(ad_tensor x)
{
    return ad_shape_count(ad_shape_of(x));
}

void ad_map_flat(ad_tape *tape, ad_dtype dtype, int64_t count, void *out, ad_formula formula,
                 const void *a, const void *b, double p, double q)
{
    ad_map_task task = {formula, p, q, AD_SHAPE(count), (a != NULL) + (b != NULL), {a, b}, out};
    AD_RUN(tape, dtype, map, &task);
}

void ad_convert(ad_tape *tape, const ad_array *from, ad_dtype dtype, void *to)
{
    int64_t count = ad_shape_count(from->shape);
    if (from->dtype == dtype) {
        AD_RUN(tape, dtype, copy, &(ad_copy_task){AD_SHAPE(count), from->data, to, {1}, {1}});
        return;
    }
    ad_dtype table = from->dtype == AD_F32 || dtype == AD_F32 ? AD_F32 : AD_F64;
    bool from_other = table == dtype;
    AD_RUN(tape, table, convert,
           &(ad_convert_task){from_other ? from->dtype : dtype, from_other, count, from->data, to});
}

ad_tensor ad_from(ad_tape *tape, ad_dtype dtype, ad_shape shape, const void *values)
{
    ad_node *node = ad_leaf(tape, dtype, shape);
    if (!node)
        return ad_failed(tape);
    if (!values && ad_shape_count(shape) > 0)
        return ad_fail(tape, "ad_from: the values are NULL");
    ad_report(tape, "writing",
              tape->device->upload(node->call.result.data, values, ad_bytes(&node->call.result)));
    return node->call.out;
}

ad_tensor ad_from_doubles(ad_tape *tape, ad_dtype dtype, ad_shape shape, const double *values)
{
    return ad_cast(ad_from(tape, AD_F64, shape, values), dtype);
}

ad_tensor ad_full(ad_tape *tape, ad_dtype dtype, ad_shape shape, double value)
{
    ad_dtype filled = dtype == AD_I32 ? AD_F64 : dtype;
    ad_node *node = ad_leaf(tape, filled, shape);
    if (!node)
        return ad_failed(tape);
    ad_map_flat(tape, filled, ad_shape_count(shape), node->call.result.data, AD_FORMULA_FILL, NULL,
                NULL, value, 0);
    return ad_cast(node->call.out, dtype);
}

ad_tensor ad_full_like(ad_tensor x, double value)
{
    return ad_full(x.tape, ad_dtype_of(x), ad_shape_of(x), value);
}

ad_tensor ad_zeros_like(ad_tensor x)
{
    return ad_full_like(x, 0);
}

ad_tensor ad_ones_like(ad_tensor x)
{
    return ad_full_like(x, 1);
}

ad_tensor ad_scalar_like(ad_tensor x, double value)
{
    return ad_full(x.tape, ad_dtype_of(x), AD_SCALAR, value);
}

bool ad_read(ad_tensor x, ad_dtype dtype, void *values, int64_t count)
{
    const ad_node *node = ad_node_of(x, "ad_read");
    if (!node)
        return false;
    ad_tape *tape = x.tape;
    ad_array array = *ad_values_of(node);
    if (ad_shape_count(array.shape) != count) {
        ad_fail(tape, "cannot read %s as %lld values", ad_describe(array.dtype, array.shape).text,
                (long long)count);
        return false;
    }
    size_t scratch = tape->scratch.position;
    if (array.dtype != dtype) {
        array.dtype = dtype;
        array.data = ad_take(tape, &tape->scratch, ad_bytes(&array));
        ad_convert(tape, &node->call.result, dtype, array.data);
    }
    if (!tape->failed)
        ad_report(tape, "reading", tape->device->download(values, array.data, ad_bytes(&array)));
    ad_arena_rewind(&tape->scratch, scratch);
    return !tape->failed;
}

double ad_item(ad_tensor x)
{
    double value = NAN;
    ad_read(x, AD_F64, &value, 1);
    return value;
}
