/* The CUDA kernel table, compiled once for each type. No kernel uses atomics, so results repeat. */
#include "launch.h"

#include "philox.h"
#include "products.h"

namespace VARIANT
{

#include "adamw.h"
#include "convert.h"
#include "rows.h"

inline int64_t count_of(const ad_shape &shape)
{
    int64_t count = 1;
    for (int i = 0; i < shape.rank; i++)
        count *= shape.dims[i];
    return count;
}

/* Where the element with row-major index i lies. */
inline ON_ANY_DEVICE int64_t strided_offset(const ad_shape &shape, const int64_t *strides,
                                            int64_t i)
{
    int64_t offset = 0;
    for (int axis = shape.rank - 1; axis >= 0; i /= shape.dims[axis--])
        offset += i % shape.dims[axis] * strides[axis];
    return offset;
}

/* The same, without the divisions where they are not needed. */
struct locator {
    ad_shape shape;
    int64_t strides[AD_MAX_RANK];
    bool contiguous = true;

    locator(const ad_shape &of, const int64_t *steps) : shape(of), strides()
    {
        int64_t expected = 1;
        for (int axis = shape.rank - 1; axis >= 0; expected *= shape.dims[axis--]) {
            strides[axis] = steps[axis];
            contiguous &= shape.dims[axis] == 1 || steps[axis] == expected;
        }
    }

    ON_ANY_DEVICE int64_t operator()(int64_t i) const
    {
        return contiguous ? i : strided_offset(shape, strides, i);
    }
};

/* ---- Element-wise ---- */

REAL_FUNCTION real evaluate(ad_formula formula, real a, real b, real c, real p, real q)
{
#define FORMULA_CASE(name, inputs, expression) \
    case AD_FORMULA_##name:                    \
        return (expression);
    switch (formula) {
        AD_FORMULAS(FORMULA_CASE)
    default:
        return 0;
    }
}

void map(ad_stream *stream, const ad_map_task *t)
{
    const locator in_a(t->shape, t->strides[0]), in_b(t->shape, t->strides[1]),
        in_c(t->shape, t->strides[2]);
    const real *a = (const real *)t->in[0], *b = (const real *)t->in[1],
               *c = (const real *)t->in[2], p = (real)t->p, q = (real)t->q;
    const ad_formula formula = t->formula;
    const int inputs = t->inputs;
    const bool flat = !t->broadcasts;
    real *out = (real *)t->out;
    launch(
        stream, count_of(t->shape), AT(i) {
            out[i] = evaluate(formula, inputs > 0 ? a[flat ? i : in_a(i)] : 0,
                              inputs > 1 ? b[flat ? i : in_b(i)] : 0,
                              inputs > 2 ? c[flat ? i : in_c(i)] : 0, p, q);
        });
}

/* As integers, so that no bit pattern changes. */
void copy(ad_stream *stream, const ad_copy_task *t)
{
    const locator source(t->shape, t->from_strides), target(t->shape, t->to_strides);
    const real_bits *from = (const real_bits *)t->from;
    real_bits *to = (real_bits *)t->to;
    launch(
        stream, count_of(t->shape), AT(i) { to[target(i)] = from[source(i)]; });
}

void convert(ad_stream *stream, const ad_convert_task *task)
{
    const ad_convert_task t = *task;
    launch(
        stream, t.count, AT(i) { convert_at(&t, i); });
}

void uniform(ad_stream *stream, const ad_uniform_task *task)
{
    const ad_uniform_task t = *task;
    launch(
        stream, t.rows * t.width, AT(i) {
            const uint64_t row = (uint64_t)t.key.first_row + (uint64_t)(i / t.width),
                           column = (uint64_t)(i % t.width);
            ((real *)t.out)[i] = ad_bits_to_uniform(
                ad_philox(t.key.stream, AD_BITS_FOR_TENSOR, row, column / 4).v[column % 4]);
        });
}

void adamw(ad_stream *stream, const ad_adamw_task *task)
{
    const adamw_step step = prepare_adamw(task);
    launch(
        stream, task->count, AT(i) { adamw_at(&step, i, step.average != nullptr); });
}

/* A bad index gives NaN, since reporting it would make the host wait for every lookup. */
void index(ad_stream *stream, const ad_index_task *task)
{
    const ad_index_task t = *task;
    const real *weights = (const real *)t.weights;
    real *table = (real *)t.table, *rows = (real *)t.rows;
    const int64_t batch_step = t.shares_indices ? 0 : t.count * t.taps;
    launch(
        stream, t.scatter ? 0 : t.batches * t.count * t.width, AT(i) {
            const int64_t batch = i / t.width / t.count, first = i / t.width % t.count * t.taps;
            real sum = 0;
            for (int64_t tap = first; tap < first + t.taps; tap++) {
                const int64_t row = t.indices[batch * batch_step + tap];
                const real x = row < 0 || row >= t.table_rows
                                   ? NAN
                                   : table[(batch * t.table_rows + row) * t.width + i % t.width];
                if (!weights)
                    sum = x;
                else if (weights[tap] != 0)
                    sum += weights[tap] * x;
            }
            rows[i] = sum;
        });
    launch(
        stream, t.scatter ? t.batches * t.table_rows * t.width : 0, AT(i) {
            const int64_t batch = i / t.width / t.table_rows;
            double sum = 0;
            for (int64_t tap = 0; tap < t.count * t.taps; tap++) {
                const int64_t row = t.indices[batch * batch_step + tap];
                if (row < 0 || row >= t.table_rows)
                    sum = NAN;
                else if (row == i / t.width % t.table_rows && (!weights || weights[tap] != 0))
                    sum += (weights ? weights[tap] : 1) *
                           rows[(batch * t.count + tap / t.taps) * t.width + i % t.width];
            }
            table[i] = (real)sum;
        });
}

/* ---- Reductions ---- */

struct reduction {
    int64_t outer, length, inner;
    bool maximum;
    double scale = 1;
};

inline reduction reduction_of(const ad_reduce_task &t)
{
    const bool maximum = t.kind == ad_reduce_task::AD_REDUCE_MAX;
    return {t.outer, t.length, t.inner, maximum, maximum ? 1 : t.scale};
}

struct stored_terms {
    const double *terms;

    ON_ANY_DEVICE double operator()(int64_t i) const
    {
        return terms[i];
    }
};

/* Reduces term(i), over the indices of [outer, length, inner], into `out`. Each thread takes every
 * parts-th term of one sum; the partial results are then reduced in turn. */
template <class Term, class Result>
void reduce_terms(ad_stream *stream, reduction r, Term term, Result *out, bool accumulate)
{
    const int64_t terms_for_a_thread = 64,
                  parts = r.length > terms_for_a_thread
                              ? (r.length + terms_for_a_thread - 1) / terms_for_a_thread
                              : 1;
    scratch<double> memory(stream, parts > 1 ? r.outer * parts * r.inner : 0);
    double *partial = memory.data;
    launch(
        stream, r.outer * parts * r.inner, AT(i) {
            const int64_t first = i / (parts * r.inner) * r.length * r.inner + i % r.inner;
            double result = r.maximum ? -INFINITY : 0;
            for (int64_t at = i / r.inner % parts; at < r.length; at += parts) {
                const double x = term(first + at * r.inner);
                result = !r.maximum ? result + x : x > result || x != x ? x : result;
            }
            if (parts > 1)
                partial[i] = result;
            else
                out[i] = (Result)(accumulate ? out[i] + r.scale * result : r.scale * result);
        });
    if (parts > 1)
        reduce_terms(stream, reduction{r.outer, parts, r.inner, r.maximum, r.scale},
                     stored_terms{partial}, out, accumulate);
}

/* a[i], times b[i] unless b is null. */
struct products_of {
    const real *a, *b;

    ON_ANY_DEVICE double operator()(int64_t i) const
    {
        return b ? (double)a[i] * b[i] : a[i];
    }
};

void running_sums(ad_stream *stream, const ad_reduce_task t)
{
    launch(
        stream, t.outer * t.inner, AT(i) {
            const int64_t first = i / t.inner * t.length * t.inner + i % t.inner;
            double sum = 0;
            for (int64_t step = 0; step < t.length; step++) {
                const int64_t at = first + (t.backward ? t.length - 1 - step : step) * t.inner;
                sum += ((const real *)t.in)[at];
                ((real *)t.out)[at] = (real)sum;
            }
        });
}

void reduce(ad_stream *stream, const ad_reduce_task *t)
{
    if (t->kind == ad_reduce_task::AD_REDUCE_RUNNING_SUM)
        return running_sums(stream, *t);
    reduce_terms(stream, reduction_of(*t), products_of{(const real *)t->in, nullptr},
                 (real *)t->out, false);
}

/* Element i of a chain's last step. Finding it stores those steps that are to be stored. */
struct chain_terms {
    ad_chain_task t;

    ON_ANY_DEVICE double operator()(int64_t i) const
    {
        real values[AD_CHAIN_SOURCES + AD_CHAIN_STEPS], y = 0;
        for (int s = 0; s < t.source_count; s++) {
            const ad_chain_source &source = t.sources[s];
            const int64_t at =
                source.is_strided ? strided_offset(source.shape, source.strides, i) : i;
            values[s] = ((const real *)source.data)[at];
        }
        for (int s = 0; s < t.step_count; s++) {
            const ad_chain_step &step = t.steps[s];
            y = evaluate(step.formula, step.inputs > 0 ? values[step.in[0]] : 0,
                         step.inputs > 1 ? values[step.in[1]] : 0,
                         step.inputs > 2 ? values[step.in[2]] : 0, (real)step.p, (real)step.q);
            values[AD_CHAIN_SOURCES + s] = y;
            if (step.out)
                ((real *)step.out)[i] = y;
        }
        return y;
    }
};

/* A kernel's arguments may take 4,096 bytes. */
static_assert(sizeof(chain_terms) < 3900, "a chain must fit in a launch");

void chain(ad_stream *stream, const ad_chain_task *t)
{
    const chain_terms terms = {*t};
    if (t->reduce.out)
        reduce_terms(stream, reduction_of(t->reduce), terms, (real *)t->reduce.out, false);
    else
        launch(
            stream, t->count, AT(i) { terms(i); });
}

void dot(ad_stream *stream, const ad_dot_task *t)
{
    scratch<double> sum(stream, 1);
    reduce_terms(stream, reduction{1, t->count, 1, false},
                 products_of{(const real *)t->a, (const real *)t->b}, sum.data, false);
    if (!stream->failure)
        note(stream, sum.arena->device->download(t->sum, sum.data, sizeof(double)));
}

/* ---- Layers ---- */

void activate(ad_stream *stream, const ad_activate_task *task)
{
    const ad_activate_task t = *task;
    launch(
        stream, t.rows * t.width, AT(i) {
            const real x =
                ((real *)t.value)[i] + (t.bias ? ((const real *)t.bias)[i % t.width] : 0);
            const real_dual y = t.activation == AD_SILU       ? real_silu(x)
                                : t.activation == AD_GELU     ? real_gelu(x)
                                : t.activation == AD_GELU_ERF ? real_gelu_erf(x)
                                : t.activation == AD_RELU     ? real_relu(x)
                                                              : real_identity(x);
            ((real *)t.value)[i] = y.value;
            if (t.slope)
                ((real *)t.slope)[i] = y.slope;
            if (t.tangent)
                ((real *)t.tangent)[i] *= y.slope;
        });
}

void activate_backward(ad_stream *stream, const ad_activate_backward_task *t)
{
    const products_of before = {(const real *)t->after, (const real *)t->slope};
    real *out = (real *)t->before;
    launch(
        stream, t->slope ? t->rows * t->width : 0, AT(i) { out[i] = before.a[i] * before.b[i]; });
    if (t->bias_gradient)
        reduce_terms(stream, reduction{1, t->rows, t->width, false},
                     products_of{t->slope ? out : before.a, nullptr}, (real *)t->bias_gradient,
                     true);
}

void softmax(ad_stream *stream, const ad_softmax_task *task)
{
    const ad_softmax_task t = *task;
    launch_rows(
        stream, t.rows, AT(i) { softmax_row(&t, i); });
}

void norm(ad_stream *stream, const ad_norm_task *task)
{
    const ad_norm_task t = *task;
    launch_rows(
        stream, t.rows, AT(i) { norm_forward_row(&t, i); });
}

struct gain_terms {
    ad_norm_task t;

    ON_ANY_DEVICE double operator()(int64_t i) const
    {
        return ((const real *)t.dy)[i] * normalised(measured_row(&t, i / t.width), i % t.width);
    }
};

void norm_backward(ad_stream *stream, const ad_norm_task *task)
{
    const ad_norm_task t = *task;
    if (t.rows > 0 && t.bias.derivative)
        reduce_terms(stream, reduction{t.rows / t.bias.span, t.bias.span, t.width, false},
                     products_of{(const real *)t.dy, nullptr}, (real *)t.bias.derivative, true);
    if (t.rows > 0 && t.gain.derivative)
        reduce_terms(stream, reduction{t.rows / t.gain.span, t.gain.span, t.width, false},
                     gain_terms{t}, (real *)t.gain.derivative, true);
    launch_rows(
        stream, t.dx ? t.rows : 0, AT(i) { norm_backward_row(&t, i); });
}

const ad_kernels *table(bool tf32)
{
#define KERNEL_TABLE(Tf32)                                                                \
    {                                                                                     \
        map, chain, copy, convert, reduce, product<Tf32>, convolve<Tf32>, index, uniform, \
            activate, activate_backward, softmax, norm, norm_backward, dot, adamw         \
    }
    static const ad_kernels tables[] = {KERNEL_TABLE(false), KERNEL_TABLE(true)};
    return &tables[tf32];
}

} // namespace VARIANT
