/* Jacobians, Hessians and their traces. Each is a loop over the unit vectors of one sample, which
 * all samples of the batch follow at once. */
#include "tape.h"

typedef struct {
    const char *name;
    ad_function function;
    const void *context;
    int batch_axes;
    ad_recording recording;
} problem;

static int64_t size_of_sample(const problem *p, ad_tensor x)
{
    const ad_shape shape = ad_shape_of(x);
    return ad_span(&shape, p->batch_axes, shape.rank);
}

/* x as [samples, size of a sample]. */
static ad_tensor in_rows(const problem *p, ad_tensor x)
{
    const ad_shape shape = ad_shape_of(x);
    const int axes = p->batch_axes < shape.rank ? p->batch_axes : shape.rank;
    return ad_reshape(x, AD_SHAPE(ad_span(&shape, 0, axes), size_of_sample(p, x)));
}

/* A tensor like x with a 1 at element i of each sample. */
static ad_tensor unit_vectors(const problem *p, ad_tensor x, int64_t i)
{
    const int64_t size = size_of_sample(p, x);
    ad_tensor unit = ad_pad(ad_full(x.tape, ad_dtype_of(x), AD_SHAPE(1), 1), 0, i, size - 1 - i);
    return ad_reshape(ad_broadcast(unit, ad_shape_of(in_rows(p, x))), ad_shape_of(x));
}

static bool check_input(const problem *p, ad_tensor x)
{
    if (!ad_node_of(x, p->name))
        return false;
    if (p->batch_axes < 0 || p->batch_axes > ad_shape_of(x).rank || ad_dtype_of(x) == AD_I32)
        ad_fail(x.tape, "%s: x is %s, and must be floating-point with at least %d batch axes",
                p->name, ad_describe(ad_dtype_of(x), ad_shape_of(x)).text, p->batch_axes);
    return !x.tape->failed;
}

static ad_tensor evaluate(const problem *p, ad_tensor x)
{
    if (x.tape->failed)
        return x;
    ad_tensor y = p->function(&x, p->context);
    if (y.tape != x.tape)
        return ad_fail(x.tape, "%s: the function returned AD_NONE, or a tensor of another tape",
                       p->name);
    const ad_shape in = ad_shape_of(x), out = ad_shape_of(y);
    for (int axis = 0; axis < p->batch_axes; axis++)
        if (axis >= out.rank || in.dims[axis] != out.dims[axis])
            return ad_fail(x.tape, "%s: the function maps %s to %s, which lacks its %d batch axes",
                           p->name, ad_describe(ad_dtype_of(x), in).text,
                           ad_describe(ad_dtype_of(y), out).text, p->batch_axes);
    return y;
}

static ad_tensor slope_along(const problem *p, ad_tensor x, ad_tensor direction)
{
    const ad_jvp jvp = ad_jvp_begin(x.tape, p->recording);
    ad_tensor slope = ad_tangent(evaluate(p, ad_dual(x, direction)));
    ad_jvp_end(jvp);
    return slope;
}

/* Off the tape, nothing needs what was made since the mark but y. */
static ad_tensor end_pass(const problem *p, ad_mark mark, ad_tensor y)
{
    if (p->recording == AD_ON_TAPE)
        return y;
    ad_node *node = ad_node_of(y, p->name);
    if (node && y.slot >= mark.slots)
        node->barrier = "a Jacobian, Hessian or trace that was computed off the tape. Pass it "
                        "through ad_stop_gradient, or compute it with AD_ON_TAPE";
    ad_tape_release(mark, &y, 1);
    return y;
}

/* ---- Jacobians and Hessians ---- */

static ad_tensor jacobian(const problem *p, ad_tensor x)
{
    if (!check_input(p, x))
        return ad_failed(x.tape);
    const ad_mark start = ad_tape_mark(x.tape);
    /* A copy, since the function may also read x itself from its context. */
    const ad_tensor variable = ad_variable(ad_mul(x, ad_scalar_like(x, 1))),
                    y = evaluate(p, variable);
    const ad_shape in = ad_shape_of(x);
    ad_shape shape = ad_shape_of(y);
    if (shape.rank + in.rank - p->batch_axes > AD_MAX_RANK)
        return ad_fail(x.tape, "%s: the result would have more than %d axes; flatten x", p->name,
                       AD_MAX_RANK);
    for (int axis = p->batch_axes; axis < in.rank; axis++)
        shape.dims[shape.rank++] = in.dims[axis];

    const int64_t inputs = size_of_sample(p, x), outputs = size_of_sample(p, y);
    const bool by_rows = outputs < inputs;
    const int64_t passes = by_rows ? outputs : inputs;
    if (passes == 0)
        return ad_full(x.tape, ad_dtype_of(y), shape, 0);
    if (passes > INT32_MAX)
        return ad_fail(x.tape, "%s: a sample has too many elements", p->name);
    if (!by_rows) /* y has only told the shape */
        ad_tape_release(start, NULL, 0);
    ad_tensor *parts = ad_tape_buffer(x.tape, (size_t)passes * sizeof(ad_tensor));
    for (int64_t i = 0; parts && i < passes; i++) {
        const ad_mark mark = ad_tape_mark(x.tape);
        ad_tensor part;
        if (by_rows)
            ad_vjp(y, unit_vectors(p, y, i), &variable, 1, p->recording, &part);
        else
            part = slope_along(p, x, unit_vectors(p, x, i));
        parts[i] = end_pass(p, mark, in_rows(p, part));
    }
    if (!parts)
        return ad_failed(x.tape);
    return end_pass(p, start, ad_reshape(ad_stack(parts, (int)passes, by_rows ? 1 : 2), shape));
}

ad_tensor ad_jacobian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                      ad_recording recording)
{
    return jacobian(&(problem){"ad_jacobian", function, context, batch_axes, recording}, x);
}

static ad_tensor jacobian_as_function(const ad_tensor *x, const void *first)
{
    return jacobian(first, *x);
}

/* The Jacobian has at least as many elements as x, so the second derivative is in forward mode, and
 * needs no record of the first. */
ad_tensor ad_hessian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                     ad_recording recording)
{
    const problem first = {"ad_hessian", function, context, batch_axes, recording};
    return jacobian(&(problem){first.name, jacobian_as_function, &first, batch_axes, recording}, x);
}

/* ---- Traces ---- */

typedef ad_tensor (*diagonal_term)(const problem *p, ad_tensor x, int64_t i);

static ad_tensor sum_of_terms(const problem *p, ad_tensor x, diagonal_term term)
{
    if (!check_input(p, x))
        return ad_failed(x.tape);
    if (size_of_sample(p, x) == 0)
        return ad_fail(x.tape, "%s: a sample has no elements", p->name);
    const ad_mark mark = ad_tape_mark(x.tape);
    ad_tensor sum = end_pass(p, mark, term(p, x, 0));
    for (int64_t i = 1; i < size_of_sample(p, x) && !x.tape->failed; i++)
        sum = end_pass(p, mark, ad_add(sum, term(p, x, i)));
    return sum;
}

static ad_tensor own_slope(const problem *p, ad_tensor x, int64_t i)
{
    ad_shape shape = ad_shape_of(x);
    ad_tensor slope = slope_along(p, x, unit_vectors(p, x, i));
    if (!ad_shape_equal(ad_shape_of(slope), shape))
        return ad_fail(x.tape, "%s: the function maps %s to %s, and must keep the shape", p->name,
                       ad_describe(ad_dtype_of(x), shape).text,
                       ad_describe(ad_dtype_of(slope), ad_shape_of(slope)).text);
    shape.rank = p->batch_axes;
    return ad_reshape(ad_slice(in_rows(p, slope), 1, i, 1), shape);
}

ad_tensor ad_divergence(ad_function function, const void *context, ad_tensor x, int batch_axes,
                        ad_recording recording)
{
    const problem p = {"ad_divergence", function, context, batch_axes, recording};
    return sum_of_terms(&p, x, own_slope);
}

static ad_tensor own_curvature(const problem *p, ad_tensor x, int64_t i)
{
    ad_tensor direction = unit_vectors(p, x, i);
    const ad_jvp jvp = ad_jvp_begin(x.tape, p->recording);
    ad_tensor curvature = ad_tangent(slope_along(p, ad_dual(x, direction), direction));
    ad_jvp_end(jvp);
    return curvature;
}

ad_tensor ad_laplacian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                       ad_recording recording)
{
    const problem p = {"ad_laplacian", function, context, batch_axes, recording};
    return sum_of_terms(&p, x, own_curvature);
}
