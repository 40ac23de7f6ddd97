/* Layout ops that are short definitions in slices, joins and lookups. */
#include "ops.h"

int ad_find_axis(ad_tensor x, int axis, const char *user)
{
    const ad_node *node = ad_node_of(x, user);
    if (!node)
        return -1;
    const ad_array *array = &node->call.result;
    const int found = ad_axis(&array->shape, axis);
    if (found < 0)
        ad_fail(x.tape, "%s(%s): there is no axis %d", user,
                ad_describe(array->dtype, array->shape).text, axis);
    return found;
}

/* ---- Axes of size 1 ---- */

ad_tensor ad_unsqueeze(ad_tensor x, int axis)
{
    ad_shape shape = ad_shape_of(x);
    const int place = axis < 0 ? axis + shape.rank + 1 : axis;
    if (place < 0 || place > shape.rank || shape.rank == AD_MAX_RANK)
        return ad_fail(x.tape, "unsqueeze(%s): there can be no new axis %d",
                       ad_describe(ad_dtype_of(x), shape).text, axis);
    for (int i = shape.rank++; i > place; i--)
        shape.dims[i] = shape.dims[i - 1];
    shape.dims[place] = 1;
    return ad_reshape(x, shape);
}

ad_tensor ad_squeeze(ad_tensor x, int axis)
{
    const int place = ad_find_axis(x, axis, "squeeze");
    ad_shape shape = ad_shape_of(x);
    if (place < 0 || shape.dims[place] != 1)
        return ad_fail(x.tape, "squeeze(%s): axis %d is not of size 1",
                       ad_describe(ad_dtype_of(x), shape).text, axis);
    shape.rank--;
    for (int i = place; i < shape.rank; i++)
        shape.dims[i] = shape.dims[i + 1];
    return ad_reshape(x, shape);
}

/* ---- Joining and parting ---- */

ad_tensor ad_stack(const ad_tensor *parts, int count, int axis)
{
    ad_tape *tape = count > 0 ? parts[0].tape : NULL;
    ad_tensor *widened = ad_tape_buffer(tape, (size_t)count * sizeof(ad_tensor));
    if (!widened)
        return ad_failed(tape);
    for (int i = 0; i < count; i++) {
        if (ad_is_none(parts[i]) || !ad_shape_equal(ad_shape_of(parts[i]), ad_shape_of(parts[0])))
            return ad_fail(tape, "stack: part %d is not %s, as the first is", i + 1,
                           ad_describe(ad_dtype_of(parts[0]), ad_shape_of(parts[0])).text);
        widened[i] = ad_unsqueeze(parts[i], axis);
    }
    return ad_concat(widened, count, axis);
}

void ad_split(ad_tensor x, int axis, int count, ad_tensor *parts)
{
    const int64_t length = ad_find_axis(x, axis, "split") < 0 ? 0 : ad_dim(x, axis);
    if (count < 1 || length % count != 0)
        ad_fail(x.tape, "split(%s): axis %d has no %d equal parts",
                ad_describe(ad_dtype_of(x), ad_shape_of(x)).text, axis, count);
    for (int i = 0; i < count; i++)
        parts[i] = ad_slice(x, axis, i * (length / count), length / count);
}

/* ---- Reordering one axis. Element i of the result comes from place start + i step / times, which
 * `padding` brings into the axis. ---- */

typedef struct {
    int64_t size, start, step, times;
    ad_padding padding;
} course;

static int64_t modulo(int64_t a, int64_t b)
{
    return (a % b + b) % b;
}

static double place_in_course(int64_t i, const void *context)
{
    const course *c = context;
    const int64_t place = c->start + i * c->step / c->times;
    if (place >= 0 && place < c->size)
        return (double)place;
    if (c->padding == AD_PAD_WRAP)
        return (double)modulo(place, c->size);
    if (c->padding == AD_PAD_EDGE || c->size == 1)
        return place < 0 ? 0 : (double)(c->size - 1);
    const int64_t period = 2 * (c->size - 1), phase = modulo(place, period);
    return (double)(phase < c->size ? phase : period - phase);
}

static ad_tensor follow(ad_tensor x, int axis, int64_t length, course c)
{
    if (c.size > INT32_MAX)
        return ad_fail(x.tape, "axis %d is too long for int32 indices", axis);
    return ad_index_select(x, ad_generate(x.tape, AD_I32, AD_SHAPE(length), place_in_course, &c),
                           axis);
}

/* 0 after an error. */
static int64_t size_of_axis(ad_tensor x, int axis, const char *user)
{
    return ad_find_axis(x, axis, user) < 0 ? 0 : ad_dim(x, axis);
}

ad_tensor ad_slice_step(ad_tensor x, int axis, int64_t start, int64_t length, int64_t step)
{
    const int64_t size = size_of_axis(x, axis, "slice");
    const double last = (double)start + ((double)length - 1) * (double)step;
    if (length < 0 || step == 0 ||
        (length > 0 && (start < 0 || start >= size || last < 0 || last >= (double)size)))
        return ad_fail(x.tape,
                       "slice(%s): axis %d has no %lld elements from %lld on, in steps of %lld",
                       ad_describe(ad_dtype_of(x), ad_shape_of(x)).text, axis, (long long)length,
                       (long long)start, (long long)step);
    return follow(x, axis, length,
                  (course){.size = size, .start = start, .step = step, .times = 1});
}

ad_tensor ad_flip(ad_tensor x, int axis)
{
    const int64_t size = size_of_axis(x, axis, "flip");
    return ad_slice_step(x, axis, size - 1, size, -1);
}

ad_tensor ad_roll(ad_tensor x, int axis, int64_t shift)
{
    const int64_t size = size_of_axis(x, axis, "roll");
    if (size == 0)
        return x;
    const int64_t cut = size - modulo(shift, size);
    return ad_concat((ad_tensor[]){ad_slice(x, axis, cut, size - cut), ad_slice(x, axis, 0, cut)},
                     2, axis);
}

ad_tensor ad_repeat(ad_tensor x, int axis, int64_t times)
{
    const int64_t size = size_of_axis(x, axis, "repeat");
    const int64_t length = ad_shape_count(AD_SHAPE(size, times));
    if (length < 0)
        return ad_fail(x.tape, "repeat: cannot repeat %lld times", (long long)times);
    return times == 1 ? x
                      : follow(x, axis, length, (course){.size = size, .step = 1, .times = times});
}

/* ---- Padding ---- */

static bool check_padding(ad_tensor x, int axis, int64_t before, int64_t after)
{
    if (ad_shape_count(AD_SHAPE(before)) >= 0 && ad_shape_count(AD_SHAPE(after)) >= 0)
        return ad_find_axis(x, axis, "pad") >= 0;
    ad_fail(x.tape, "cannot pad with %lld and %lld elements", (long long)before, (long long)after);
    return false;
}

/* AD_NONE if the length is 0. */
static ad_tensor margin(ad_tensor x, int axis, int64_t length, double value)
{
    ad_shape shape = ad_shape_of(x);
    shape.dims[axis] = length;
    return length > 0 ? ad_full(x.tape, ad_dtype_of(x), shape, value) : AD_NONE;
}

ad_tensor ad_pad_value(ad_tensor x, int axis, int64_t before, int64_t after, double value)
{
    if (!check_padding(x, axis, before, after))
        return ad_failed(x.tape);
    axis = ad_find_axis(x, axis, "pad");
    const ad_tensor parts[] = {margin(x, axis, before, value), x, margin(x, axis, after, value)};
    return ad_concat(parts, 3, axis);
}

ad_tensor ad_pad_with(ad_tensor x, int axis, int64_t before, int64_t after, ad_padding padding)
{
    if (!check_padding(x, axis, before, after))
        return ad_failed(x.tape);
    const int64_t size = ad_dim(x, axis);
    if ((unsigned)padding > AD_PAD_WRAP)
        return ad_fail(x.tape, "pad: there is no padding %d", (int)padding);
    if (size == 0 && before + after > 0)
        return ad_fail(x.tape, "pad: axis %d is empty, so it has nothing to pad with", axis);
    return follow(
        x, axis, before + size + after,
        (course){.size = size, .start = -before, .step = 1, .times = 1, .padding = padding});
}

/* ---- Matrices ---- */

/* How far each element lies above the main diagonal. */
static ad_tensor diagonal_numbers(ad_tensor x, const char *user)
{
    if (ad_find_axis(x, -2, user) < 0)
        return ad_failed(x.tape);
    ad_tensor rows = ad_arange(x.tape, AD_F64, 0, (double)ad_dim(x, -2), 1);
    return ad_sub(ad_arange(x.tape, AD_F64, 0, (double)ad_dim(x, -1), 1), ad_unsqueeze(rows, 1));
}

ad_tensor ad_tril(ad_tensor x, int64_t diagonal)
{
    return ad_masked_fill(x, ad_below(ad_neg(diagonal_numbers(x, "tril")), -(double)diagonal), 0);
}

ad_tensor ad_triu(ad_tensor x, int64_t diagonal)
{
    return ad_masked_fill(x, ad_below(diagonal_numbers(x, "triu"), (double)diagonal), 0);
}

ad_tensor ad_diagonal(ad_tensor x)
{
    if (ad_find_axis(x, -2, "diagonal") < 0)
        return ad_failed(x.tape);
    const int64_t rows = ad_dim(x, -2), columns = ad_dim(x, -1);
    ad_shape flat = ad_batch_of(ad_shape_of(x));
    flat.dims[flat.rank++] = rows * columns;
    return ad_slice_step(ad_reshape(x, flat), -1, 0, rows < columns ? rows : columns, columns + 1);
}

ad_tensor ad_diagonal_matrix(ad_tensor x)
{
    ad_tensor eye = ad_eye(x.tape, ad_dtype_of(x), size_of_axis(x, -1, "diagonal_matrix"));
    return ad_where(eye, ad_unsqueeze(x, -1), ad_scalar_like(x, 0));
}
