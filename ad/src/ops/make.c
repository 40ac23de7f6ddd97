/* Constants that follow a pattern. */
#include "ops.h"

#include <math.h>

ad_tensor ad_generate(ad_tape *tape, ad_dtype dtype, ad_shape shape, ad_generator number,
                      const void *context)
{
    ad_node *node = ad_leaf(tape, dtype, shape);
    if (!node)
        return ad_failed(tape);
    const size_t position = tape->host.position;
    ad_array values = node->call.result;
    values.data = ad_tape_buffer(tape, ad_bytes(&values));
    if (!values.data)
        return ad_failed(tape);
    for (int64_t i = 0, count = ad_elements(&shape); i < count; i++)
        ad_set_element(&values, i, number(i, context));
    ad_report(tape, "writing",
              tape->device->upload(node->call.result.data, values.data, ad_bytes(&values)));
    ad_arena_rewind(&tape->host, position);
    return node->call.out;
}

typedef struct {
    double first, step, last;
    int64_t count;
} progression;

static double in_progression(int64_t i, const void *context)
{
    const progression *p = context;
    return i > 0 && i == p->count - 1 ? p->last : p->first + (double)i * p->step;
}

static bool fits(ad_dtype dtype, double number)
{
    return dtype == AD_I32 ? ad_is_int32(number) : isfinite(number);
}

ad_tensor ad_arange(ad_tape *tape, ad_dtype dtype, double start, double stop, double step)
{
    const double count = fmax(ceil((stop - start) / step), 0);
    const double last = start + fmax(count - 1, 0) * step;
    if (!isfinite((stop - start) / step) || count > 0x1p40 || !fits(dtype, start) ||
        !fits(dtype, last) || (dtype == AD_I32 && step != floor(step)))
        return ad_fail(tape, "arange: %s cannot count from %g to %g in steps of %g",
                       ad_describe(dtype, AD_SCALAR).text, start, stop, step);
    const progression p = {.first = start, .step = step, .last = last, .count = (int64_t)count};
    return ad_generate(tape, dtype, AD_SHAPE(p.count), in_progression, &p);
}

ad_tensor ad_linspace(ad_tape *tape, ad_dtype dtype, double first, double last, int64_t count)
{
    if (!fits(dtype, first) || !fits(dtype, last))
        return ad_fail(tape, "linspace: %s cannot go from %g to %g",
                       ad_describe(dtype, AD_SCALAR).text, first, last);
    const progression p = {.first = first,
                           .step = count > 1 ? (last - first) / (double)(count - 1) : 0,
                           .last = last,
                           .count = count};
    return ad_generate(tape, dtype, AD_SHAPE(count), in_progression, &p);
}

ad_tensor ad_one_hot(ad_tensor indices, int64_t classes, ad_dtype dtype)
{
    if (ad_dtype_of(indices) != AD_I32 || classes < 0)
        return ad_fail(
            indices.tape, "one_hot(%s, %lld): it needs int32 indices and a count of classes",
            ad_describe(ad_dtype_of(indices), ad_shape_of(indices)).text, (long long)classes);
    ad_tensor all = ad_arange(indices.tape, AD_I32, 0, (double)classes, 1);
    return ad_cast(ad_equal(ad_unsqueeze(indices, -1), all), dtype);
}

ad_tensor ad_eye(ad_tape *tape, ad_dtype dtype, int64_t size)
{
    if (size < 0)
        return ad_fail(tape, "eye: a matrix cannot have %lld rows", (long long)size);
    return ad_one_hot(ad_arange(tape, AD_I32, 0, (double)size, 1), size, dtype);
}
