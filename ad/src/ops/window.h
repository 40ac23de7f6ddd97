/* Windows that slide over images or signals. */
#ifndef AD_WINDOW_H
#define AD_WINDOW_H

#include "ops.h"

/* A window along one side, with its defaults filled in. */
typedef struct {
    int64_t size, stride, dilation, before, after;
} side;

static inline bool is_in_range(int64_t number, int64_t least)
{
    return number >= least && number <= INT32_MAX;
}

/* False if the window makes no sense. */
static inline bool read_side(side *s, const ad_window *window, int i, int64_t size,
                             int64_t usual_stride)
{
    *s = (side){.size = size,
                .stride = window->stride[i] ? window->stride[i] : usual_stride,
                .dilation = window->dilation[i] ? window->dilation[i] : 1,
                .before = window->padding[i]};
    if (!is_in_range(s->size, 1) || !is_in_range(s->stride, 1) || !is_in_range(s->dilation, 1) ||
        !is_in_range(s->before, 0) || !is_in_range(window->extra[i], INT32_MIN))
        return false;
    s->after = s->before + window->extra[i];
    return true;
}

static inline int64_t reach_of(const side *s)
{
    return s->dilation * (s->size - 1) + 1;
}

/* How many places the window takes along a side of this length; 0 if it does not fit. */
static inline int64_t places_of(const side *s, int64_t length)
{
    const int64_t room = s->before + length + s->after - reach_of(s);
    return room < 0 || length < 1 || s->after < 0 ? 0 : room / s->stride + 1;
}

static const char senseless_window[] =
    "the window needs a size, stride and dilation of at least 1, and no negative padding";
static const char window_too_large[] =
    "the window does not fit in the padded input, or extra takes away more than the padding";

#endif
