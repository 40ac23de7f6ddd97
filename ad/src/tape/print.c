/* Printing a tensor, laid out as NumPy would. */
#include "tape.h"

#include <math.h>

enum { SHOWN_WHOLE = 200, SHOWN_AT_EACH_END = 3 };

typedef struct {
    FILE *stream;
    ad_shape shape;
    int digits;
    bool is_cut;
} printer;

static void print_part(const printer *p, const double *values, int axis)
{
    if (axis == p->shape.rank) {
        fprintf(p->stream, "%.*g", p->digits, *values);
        return;
    }
    const int64_t size = p->shape.dims[axis], stride = ad_span(&p->shape, axis + 1, p->shape.rank);
    fputc('[', p->stream);
    for (int64_t i = 0; i < size; i++) {
        if (i > 0 && axis == p->shape.rank - 1)
            fputs(", ", p->stream);
        else if (i > 0)
            fprintf(p->stream, ",\n%*s", axis + 1, "");
        if (p->is_cut && i == SHOWN_AT_EACH_END && size > 2 * i + 1) {
            fputs("...", p->stream);
            i = size - SHOWN_AT_EACH_END - 1;
        } else {
            print_part(p, values + i * stride, axis + 1);
        }
    }
    fputc(']', p->stream);
}

static void print_summary(FILE *stream, const double *values, int64_t count)
{
    double low = NAN, high = NAN, sum = 0;
    int64_t nans = 0;
    for (int64_t i = 0; i < count; i++) {
        low = fmin(low, values[i]);
        high = fmax(high, values[i]);
        if (isnan(values[i]))
            nans++;
        else
            sum += values[i];
    }
    fprintf(stream, ", from %g to %g, mean %g", low, high, sum / (double)(count - nans));
    if (nans > 0)
        fprintf(stream, ", and %lld NaN", (long long)nans);
}

void ad_print(FILE *stream, const char *name, ad_tensor x)
{
    if (ad_is_none(x)) {
        fprintf(stream, "%s: none\n", name);
        return;
    }
    const int64_t count = ad_count(x);
    const size_t position = x.tape->host.position;
    double *values = ad_tape_buffer(x.tape, (size_t)count * sizeof(double));
    if (!values || !ad_read(x, AD_F64, values, count)) {
        fprintf(stream, "%s: error: %s\n", name, ad_tape_error(x.tape));
        return;
    }
    const printer p = {.stream = stream,
                       .shape = count > 0 ? ad_shape_of(x) : AD_SHAPE(0),
                       .digits = ad_dtype_of(x) == AD_F32 ? 6 : 10,
                       .is_cut = count > SHOWN_WHOLE};
    fprintf(stream, "%s: %s", name, ad_describe(ad_dtype_of(x), ad_shape_of(x)).text);
    if (p.is_cut)
        print_summary(stream, values, count);
    fputc(p.shape.rank > 1 || p.is_cut ? '\n' : ' ', stream);
    print_part(&p, values, 0);
    fputc('\n', stream);
    ad_arena_rewind(&x.tape->host, position);
}
