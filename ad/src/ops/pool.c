/* Pooling. A signal is an image of one row. */
#include "window.h"

#include <math.h>
#include <string.h>

typedef struct {
    side down, across;
    ad_shape images, result; /* both of four axes */
} pooling;

static bool plan(pooling *p, const char *name, ad_tensor x, ad_shape size, const ad_window *window)
{
    const ad_shape given = ad_shape_of(x);
    const bool is_signal = given.rank == 3;
    const char *fault = NULL;
    p->down = (side){.size = 1, .stride = 1, .dilation = 1};
    if ((!is_signal && given.rank != 4) || size.rank != given.rank - 2 || ad_dtype_of(x) == AD_I32)
        fault =
            "it needs floating-point images and a size of two sides, or signals and a size of one";
    else if ((!is_signal && !read_side(&p->down, window, 0, size.dims[0], size.dims[0])) ||
             !read_side(&p->across, window, !is_signal, ad_last(&size), ad_last(&size)))
        fault = senseless_window;
    else if (ad_span(&given, 1, given.rank) >= INT32_MAX)
        fault = "an image is too large for int32 indices";
    if (!fault) {
        p->result = p->images =
            is_signal ? AD_SHAPE(given.dims[0], 1, given.dims[1], given.dims[2]) : given;
        p->result.dims[1] = places_of(&p->down, p->images.dims[1]);
        p->result.dims[2] = places_of(&p->across, p->images.dims[2]);
        fault = p->result.dims[1] < 1 || p->result.dims[2] < 1 ? window_too_large : NULL;
    }
    if (fault)
        ad_fail(x.tape, "%s(%s): %s", name, ad_describe(ad_dtype_of(x), given).text, fault);
    return !fault;
}

static ad_tensor shaped_like(ad_tensor y, ad_tensor x)
{
    return ad_shape_of(x).rank == 3 ? ad_squeeze(y, 1) : y;
}

/* It may lie in the padding. */
static int64_t place_of_tap(const side *s, int64_t place, int64_t tap)
{
    return place * s->stride + tap * s->dilation - s->before;
}

/* ---- Averages, one side after the other ---- */

typedef struct {
    side side;
    int64_t length;
} averaging;

static double place_inside(int64_t i, const void *context)
{
    const averaging *a = context;
    const int64_t place = place_of_tap(&a->side, i / a->side.size, i % a->side.size);
    return fmin(fmax((double)place, 0), (double)a->length - 1);
}

static double weight_of(int64_t i, const void *context)
{
    const averaging *a = context;
    const int64_t place = place_of_tap(&a->side, i / a->side.size, i % a->side.size);
    return place >= 0 && place < a->length ? 1 / (double)a->side.size : 0;
}

static ad_tensor average_side(ad_tensor x, int axis, side s, int64_t places)
{
    const averaging a = {s, ad_dim(x, axis)};
    const ad_shape taps = AD_SHAPE(places, s.size);
    return ad_blend(x, ad_generate(x.tape, AD_I32, taps, place_inside, &a),
                    ad_generate(x.tape, ad_dtype_of(x), taps, weight_of, &a), axis);
}

ad_tensor ad_average_pool(ad_tensor x, ad_shape size, ad_window window)
{
    pooling p;
    if (!plan(&p, "average_pool", x, size, &window))
        return ad_failed(x.tape);
    if (size.rank == 1)
        return average_side(x, 1, p.across, p.result.dims[2]);
    return average_side(average_side(x, 1, p.down, p.result.dims[1]), 2, p.across,
                        p.result.dims[2]);
}

/* ---- Maxima: the host finds each one's place in its image, or -1 if the window holds only padding
 * ---- */

/* Takes a pixel's channels where they beat the best so far. A NaN wins. */
#define DEFINE_CHALLENGE(type)                                                                     \
    static void challenge_##type(void *best_values, int32_t *restrict places, const void *pixel,   \
                                 int32_t first, int64_t channels)                                  \
    {                                                                                              \
        typedef type number;                                                                       \
        number *restrict best = best_values;                                                       \
        const number *restrict x = pixel;                                                          \
        for (int32_t c = 0; c < (int32_t)channels; c++) {                                          \
            const int32_t wins = -((places[c] < 0) | ((best[c] == best[c]) & !(x[c] <= best[c]))); \
            const number value = x[c], kept = best[c];                                             \
            best[c] = wins ? value : kept;                                                         \
            places[c] = ((first + c) & wins) | (places[c] & ~wins);                                \
        }                                                                                          \
    }
DEFINE_CHALLENGE(float)
DEFINE_CHALLENGE(double)

/* An item is a row of the result. */
static void find_in_rows(ad_stream *stream, const void *context, int64_t first, int64_t end)
{
    const ad_call *call = context;
    const pooling *p = call->attributes;
    const ad_array *x = call->operand[0];
    const int64_t height = p->images.dims[1], width = p->images.dims[2],
                  channels = p->images.dims[3];
    const int64_t rows = p->result.dims[1], columns = p->result.dims[2];
    const size_t scratch = stream->scratch->position, size = ad_dtype_size(x->dtype);
    void *best = ad_arena_take(stream->scratch, (size_t)channels * size);
    if (!best) {
        stream->failure = "out of memory";
        return;
    }
    memset(best, 0, (size_t)channels * size);
    int32_t *places = (int32_t *)call->result.data + first * columns * channels;
    memset(places, -1, (size_t)((end - first) * columns * channels) * sizeof(int32_t));
    for (int64_t item = first; item < end; item++) {
        const char *image =
            (const char *)x->data + (size_t)(item / rows * height * width * channels) * size;
        for (int64_t column = 0; column < columns; column++, places += channels) {
            for (int64_t i = 0; i < p->down.size; i++) {
                const int64_t y = place_of_tap(&p->down, item % rows, i);
                for (int64_t j = 0; y >= 0 && y < height && j < p->across.size; j++) {
                    const int64_t across = place_of_tap(&p->across, column, j),
                                  at = (y * width + across) * channels;
                    if (across >= 0 && across < width)
                        (x->dtype == AD_F64 ? challenge_double : challenge_float)(
                            best, places, image + (size_t)at * size, (int32_t)at, channels);
                }
            }
        }
    }
    ad_arena_rewind(stream->scratch, scratch);
}

static bool places_shape(ad_call *call)
{
    const ad_shape *result = &((const pooling *)call->attributes)->result;
    call->result =
        (ad_array){.dtype = AD_I32, .shape = AD_SHAPE(result->dims[0], ad_span(result, 1, 4))};
    return true;
}

static void find_places(const ad_call *call)
{
    const pooling *p = call->attributes;
    ad_spread_on_host(call, find_in_rows, ad_span(&p->result, 0, 2),
                      4 * (double)ad_elements(&p->result) *
                          (double)(p->down.size * p->across.size));
}

static bool may_miss(const side *s)
{
    return s->before + s->after > 0 &&
           (s->dilation > 1 || s->before >= s->size || s->after >= s->size);
}

ad_tensor ad_max_pool(ad_tensor x, ad_shape size, ad_window window)
{
    static const ad_op op = {.name = "max_pool", .shape = places_shape, .value = find_places};
    pooling p;
    if (!plan(&p, op.name, x, size, &window))
        return ad_failed(x.tape);
    ad_tensor places = ad_apply(&op, &x, 1, &p, sizeof p);
    ad_tensor flat = ad_reshape(x, AD_SHAPE(p.images.dims[0], ad_span(&p.images, 1, 4)));
    if (may_miss(&p.down) || may_miss(&p.across)) {
        flat = ad_pad_value(flat, 1, 1, 0, -INFINITY);
        places = ad_shift(places, 1);
    }
    return shaped_like(ad_reshape(ad_take_along(flat, places, 1), p.result), x);
}
