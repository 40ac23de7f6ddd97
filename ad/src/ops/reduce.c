/* Reductions over a run of neighbouring axes. */
#include "shape.h"
#include "tape.h"

#include <float.h>

typedef struct {
    int first, last;
    double scale; /* of a sum */
} axes;

static bool reduced_shape(ad_call *call)
{
    const axes *run = call->attributes;
    ad_shape *shape = &call->result.shape;
    if (ad_axis(shape, run->first) < 0)
        return ad_reject(call, "there is no axis %d", run->first);
    for (int i = ad_axis(shape, run->first); i <= ad_axis(shape, run->last); i++)
        shape->dims[i] = 1;
    return true;
}

static void reduce(const ad_call *call, ad_reduce_task task)
{
    const axes *run = call->attributes;
    const ad_shape *shape = &call->operand[0]->shape;
    int first = ad_axis(shape, run->first), end = ad_axis(shape, run->last) + 1;
    task.outer = ad_span(shape, 0, first);
    task.length = ad_span(shape, first, end);
    task.inner = ad_span(shape, end, shape->rank);
    task.scale = run->scale;
    task.in = call->operand[0]->data;
    task.out = call->result.data;
    AD_RUN(call->tape, call->result.dtype, reduce, &task);
}

/* ---- Sums ---- */

static void sum_value(const ad_call *call)
{
    reduce(call, (ad_reduce_task){.kind = AD_REDUCE_SUM});
}

static ad_tensor sum_vjp(const ad_call *call, int input, ad_tensor d)
{
    const axes *run = call->attributes;
    return ad_broadcast(ad_scale(d, run->scale), call->operand[input]->shape);
}

static ad_tensor sum_over(ad_tensor x, int first, int last, double scale)
{
    static const ad_op op = {"sum",          reduced_shape, sum_value,
                             ad_linear_rule, sum_vjp,       .on_device = true};
    return ad_apply(&op, &x, 1, &(axes){first, last, scale}, sizeof(axes));
}

ad_tensor ad_sum(ad_tensor x, int axis)
{
    return sum_over(x, axis, axis, 1);
}

ad_tensor ad_mean(ad_tensor x, int axis)
{
    ad_shape shape = ad_shape_of(x);
    int found = ad_axis(&shape, axis); /* if there is none, the op says so */
    return sum_over(x, axis, axis, found < 0 ? 1 : 1 / (double)shape.dims[found]);
}

ad_tensor ad_dot(ad_tensor a, ad_tensor b)
{
    return ad_sum(ad_mul(a, b), -1);
}

ad_tensor ad_sum_all(ad_tensor x)
{
    return ad_sum_to(x, AD_SCALAR);
}

ad_tensor ad_mean_all(ad_tensor x)
{
    return ad_reshape(ad_mean(ad_reshape(x, AD_SHAPE(ad_count(x))), 0), AD_SCALAR);
}

ad_tensor ad_sum_to(ad_tensor x, ad_shape shape)
{
    ad_shape from = ad_shape_of(x);
    if (ad_shape_equal(from, shape))
        return x;
    if (!ad_broadcasts_to(&shape, &from))
        return ad_fail(x.tape, "cannot sum %s to %s", ad_describe(ad_dtype_of(x), from).text,
                       ad_describe(ad_dtype_of(x), shape).text);
    int missing = from.rank - shape.rank, first = 0;
    for (int axis = 0; axis <= from.rank; axis++) {
        if (axis < from.rank && (axis < missing || shape.dims[axis - missing] == 1))
            continue;
        if (ad_span(&from, first, axis) != 1)
            x = sum_over(x, first, axis - 1, 1);
        first = axis + 1;
    }
    return ad_reshape(x, shape);
}

/* ---- Maxima ---- */

static void max_value(const ad_call *call)
{
    reduce(call, (ad_reduce_task){.kind = AD_REDUCE_MAX});
}

static int axis_of(const ad_call *call)
{
    return ((const axes *)call->attributes)->first;
}

static ad_tensor max_vjp(const ad_call *call, int input, ad_tensor d)
{
    ad_tensor winners = ad_equal(call->in[input], call->out);
    return ad_div(ad_where(winners, d, ad_scalar_like(d, 0)), ad_sum(winners, axis_of(call)));
}

static ad_tensor max_jvp(const ad_call *call, int input, ad_tensor d)
{
    return ad_sum(max_vjp(call, input, d), axis_of(call));
}

ad_tensor ad_max(ad_tensor x, int axis)
{
    static const ad_op op = {"max", reduced_shape, max_value, max_jvp, max_vjp, .on_device = true};
    return ad_apply(&op, &x, 1, &(axes){axis, axis}, sizeof(axes));
}

ad_tensor ad_logsumexp(ad_tensor x, int axis)
{
    /* The shift cancels, and must be finite even if every term is -infinity. */
    double most = ad_dtype_of(x) == AD_F64 ? DBL_MAX : FLT_MAX;
    ad_tensor largest = ad_max(ad_stop_gradient(x), axis), shift = ad_clamp(largest, -most, most);

    /* The largest term's exponential is 1, which would swallow the digits of small ones. Keep it
     * out of the sum, for log1p to add. */
    ad_tensor is_largest = ad_equal(x, shift);
    ad_tensor others = ad_sum(ad_sub(ad_exp(ad_sub(x, shift)), is_largest), axis);
    ad_tensor ties = ad_clamp(ad_shift(ad_sum(is_largest, axis), -1), 0, most);
    return ad_add(largest, ad_log1p(ad_add(others, ties)));
}
