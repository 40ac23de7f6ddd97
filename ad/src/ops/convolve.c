/* Convolution. <result, images * filters> is linear in all three, so one op that computes any of
 * them from the other two is its own derivative in both modes. */
#include "window.h"

static ad_tensor convolve(ad_convolve_task task, const ad_tensor three[3]);

/* Which of the three an input is. */
static int role_of(const ad_convolve_task *task, int input)
{
    return input + (input >= (int)task->wanted);
}

static bool convolve_shape(ad_call *call)
{
    const ad_convolve_task *t = call->attributes;
    const ad_shape shapes[] = {AD_SHAPE(t->batch, t->height, t->width, t->in),
                               AD_SHAPE(t->size[0], t->size[1], t->in / t->groups, t->out),
                               AD_SHAPE(t->batch, t->out_height, t->out_width, t->out)};
    call->result.shape = shapes[t->wanted];
    return true;
}

static void convolve_value(const ad_call *call)
{
    ad_convolve_task task = *(const ad_convolve_task *)call->attributes;
    void **arrays[] = {&task.images, &task.filters, &task.result};
    *arrays[task.wanted] = call->result.data;
    for (int i = 0; i < 2; i++)
        *arrays[role_of(&task, i)] = call->operand[i]->data;
    AD_RUN(call->tape, call->result.dtype, convolve, &task);
}

static ad_tensor convolve_vjp(const ad_call *call, int input, ad_tensor d)
{
    ad_convolve_task task = *(const ad_convolve_task *)call->attributes;
    ad_tensor three[3] = {d, d, d};
    three[role_of(&task, 1 - input)] = call->in[1 - input];
    task.wanted = role_of(&task, input);
    return convolve(task, three);
}

static ad_tensor convolve(ad_convolve_task task, const ad_tensor three[3])
{
    static const ad_op op = {"convolve",     convolve_shape, convolve_value,
                             ad_linear_rule, convolve_vjp,   .on_device = true};
    return ad_apply(&op, (ad_tensor[]){three[role_of(&task, 0)], three[role_of(&task, 1)]}, 2,
                    &task, sizeof task);
}

/* Fills in one side of the task from that of the input. Returns what is wrong, or NULL. */
static const char *plan_side(ad_convolve_task *task, int i, side s, int64_t length)
{
    int64_t wide = length, narrow = places_of(&s, length); /* before the convolution, and after */
    if (task->wanted == AD_CONVOLVE_IMAGES) {
        const int64_t extra = s.after - s.before;
        if (extra >= s.stride + s.before)
            return "extra must be less than stride + padding";
        narrow = length;
        wide = (length - 1) * s.stride + reach_of(&s) - 2 * s.before + extra;
        s.after = s.before > extra ? s.before - extra : 0;
    }
    *(i == 0 ? &task->height : &task->width) = wide;
    *(i == 0 ? &task->out_height : &task->out_width) = narrow;
    task->size[i] = s.size;
    task->stride[i] = s.stride;
    task->dilation[i] = s.dilation;
    task->before[i] = s.before;
    task->after[i] = s.after;
    return wide < 1 || narrow < 1 ? window_too_large : NULL;
}

/* For images. Returns what is wrong, or NULL. */
static const char *plan(ad_convolve_task *task, ad_shape x, ad_shape filters,
                        const ad_window *window)
{
    if (x.rank != 4 || filters.rank != 4)
        return "it needs [batch, height, width, channels] and filters of 4 axes, or "
               "[batch, length, channels] and filters of 3";
    if (!is_in_range(task->groups, 1) || ad_elements(&filters) == 0 ||
        filters.dims[3] % task->groups != 0)
        return "the filters must not be empty, and their last axis must split into the groups";
    task->batch = x.dims[0];
    task->in = filters.dims[2] * task->groups;
    task->out = filters.dims[3];
    if (task->wanted == AD_CONVOLVE_RESULT && x.dims[3] != task->in)
        return "the filters must be [..., in / groups, out] for an input of `in` channels";
    if (task->wanted == AD_CONVOLVE_IMAGES && x.dims[3] != task->out)
        return "the filters must be [..., out / groups, in] for an input of `in` channels";
    const char *fault = NULL;
    for (int i = 0; i < 2 && !fault; i++) {
        side s;
        fault = read_side(&s, window, i, filters.dims[i], 1) && x.dims[1 + i] <= INT32_MAX
                    ? plan_side(task, i, s, x.dims[1 + i])
                    : senseless_window;
    }
    return fault;
}

/* A signal is an image of one row. */
static ad_tensor convolve_any(const char *name, ad_convolve_task task, ad_tensor x,
                              ad_tensor filters, ad_window w)
{
    const ad_shape given = ad_shape_of(x), given_filters = ad_shape_of(filters);
    const bool is_signal = given.rank == 3 && given_filters.rank == 3;
    if (is_signal) {
        x = ad_unsqueeze(x, 1);
        filters = ad_unsqueeze(filters, 0);
        w = (ad_window){.stride = {1, w.stride[0]},
                        .dilation = {1, w.dilation[0]},
                        .padding = {0, w.padding[0]},
                        .extra = {0, w.extra[0]}};
    }
    const char *fault = plan(&task, ad_shape_of(x), ad_shape_of(filters), &w);
    if (fault)
        return ad_fail(x.tape ? x.tape : filters.tape, "%s(%s, %s): %s", name,
                       ad_describe(ad_dtype_of(x), given).text,
                       ad_describe(ad_dtype_of(filters), given_filters).text, fault);
    ad_tensor y = convolve(task, (ad_tensor[]){x, filters, x});
    return is_signal ? ad_squeeze(y, 1) : y;
}

ad_tensor ad_convolve_with(ad_tensor x, ad_tensor filters, ad_window window, int64_t groups)
{
    const ad_convolve_task task = {.wanted = AD_CONVOLVE_RESULT, .groups = groups};
    return convolve_any("convolve", task, x, filters, window);
}

ad_tensor ad_convolve(ad_tensor x, ad_tensor filters, int64_t stride, int64_t padding)
{
    if (stride < 1)
        return ad_fail(x.tape, "convolve: the stride cannot be %lld", (long long)stride);
    return ad_convolve_with(
        x, filters, (ad_window){.stride = {stride, stride}, .padding = {padding, padding}}, 1);
}

ad_tensor ad_convolve_transposed(ad_tensor x, ad_tensor filters, ad_window window, int64_t groups)
{
    const ad_convolve_task task = {.wanted = AD_CONVOLVE_IMAGES, .groups = groups};
    return convolve_any("convolve_transposed", task, x, filters, window);
}
