/* Softmax and its logarithm. The attribute says which. */
#include "shape.h"
#include "sinks.h"

static bool shape(ad_call *call)
{
    return call->result.shape.rank > 0 || ad_reject(call, "a scalar has no last axis");
}

static ad_tensor definition(const ad_tensor *in, const void *attributes)
{
    ad_tensor shifted = ad_sub(in[0], ad_max(ad_stop_gradient(in[0]), -1));
    ad_tensor logarithm = ad_sub(shifted, ad_logsumexp(shifted, -1));
    return *(const bool *)attributes ? logarithm : ad_exp(logarithm);
}

static void run(const ad_call *call, const void *x, const void *dx, void *dy)
{
    const ad_array *y = &call->result;
    AD_RUN(call->tape, y->dtype, softmax,
           &(ad_softmax_task){.rows = ad_rows(&y->shape),
                              .width = ad_last(&y->shape),
                              .scale = 1,
                              .x = x,
                              .dx = dx,
                              .y = y->data,
                              .dy = dy,
                              .logarithm = *(const bool *)call->attributes});
}

static void forward(const ad_call *call, void *const *tangents, void *tangent)
{
    run(call, ad_operand(call, 0), tangents[0], tangent);
}

static void backward(const ad_call *call, void *cotangent, const ad_sink *sinks)
{
    void *share = ad_sink_open(call, sinks, 0);
    run(call, NULL, cotangent, share);
    ad_sink_close(call, sinks, 0, share);
}

ad_tensor ad_softmax(ad_tensor x)
{
    static const ad_op op = {.name = "softmax",
                             .shape = shape,
                             .definition = definition,
                             .forward = forward,
                             .backward = backward,
                             .on_device = true};
    return ad_apply(&op, &x, 1, &(bool){false}, sizeof(bool));
}

ad_tensor ad_log_softmax(ad_tensor x)
{
    static const ad_op op = {.name = "log_softmax",
                             .shape = shape,
                             .definition = definition,
                             .forward = forward,
                             .backward = backward,
                             .on_device = true};
    return ad_apply(&op, &x, 1, &(bool){true}, sizeof(bool));
}
