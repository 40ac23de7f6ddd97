/* activation(x weight + bias), fused. The saved slope serves both the tangent and the gradient. */
#include "shape.h"
#include "sinks.h"

enum { X, WEIGHT, BIAS };

static ad_activation activation_of(const ad_call *call)
{
    return *(const ad_activation *)call->attributes;
}

static bool shape(ad_call *call)
{
    const ad_array *x = call->operand[X], *weight = call->operand[WEIGHT],
                   *bias = call->operand[BIAS];
    if (x->shape.rank < 1 || !weight || weight->shape.rank != 2 ||
        weight->shape.dims[0] != ad_last(&x->shape) ||
        (bias && !ad_shape_equal(bias->shape, AD_SHAPE(weight->shape.dims[1]))))
        return ad_reject(call, "the shapes must be [..., in], [in, out] and [out]");
    if ((unsigned)activation_of(call) > AD_GELU_ERF)
        return ad_reject(call, "there is no activation %d", (int)activation_of(call));
    call->result.shape.dims[x->shape.rank - 1] = weight->shape.dims[1];
    return true;
}

static ad_tensor affine_definition(const ad_tensor *in, const void *attributes)
{
    (void)attributes;
    ad_tensor y = ad_matmul(in[X], in[WEIGHT]);
    return ad_is_none(in[BIAS]) ? y : ad_add(y, in[BIAS]);
}

static ad_tensor definition(const ad_tensor *in, const void *attributes)
{
    return ad_activate(ad_linear(in[X], in[WEIGHT], in[BIAS], AD_IDENTITY),
                       *(const ad_activation *)attributes);
}

/* A tangent on the tape is made of linear layers too, so that its gradient runs their kernels. */
static ad_tensor affine_jvp(const ad_call *call, int input, ad_tensor d)
{
    if (input == BIAS)
        return d;
    return ad_linear(input == X ? d : call->in[X], input == X ? call->in[WEIGHT] : d, AD_NONE,
                     AD_IDENTITY);
}

/* out = x weight, or out += x weight. */
static void multiply(const ad_call *call, void *out, void *x, void *weight, bool accumulate)
{
    int64_t in = ad_last(&call->operand[X]->shape), width = ad_last(&call->result.shape);
    AD_RUN(call->tape, call->result.dtype, product,
           &(ad_product_task){1,
                              1,
                              ad_rows(&call->result.shape),
                              width,
                              in,
                              {x, .stride = in},
                              {weight, .stride = width},
                              {out, .stride = width},
                              accumulate});
}

static void forward(const ad_call *call, void *const *tangents, void *tangent)
{
    ad_tape *tape = call->tape;
    ad_dtype dtype = call->result.dtype;
    int64_t rows = ad_rows(&call->result.shape), width = ad_last(&call->result.shape);
    multiply(call, call->result.data, ad_operand(call, X), ad_operand(call, WEIGHT), false);
    if (tangents[X])
        multiply(call, tangent, tangents[X], ad_operand(call, WEIGHT), false);
    else if (tangent)
        ad_map_flat(tape, dtype, rows * width, tangent, AD_FORMULA_FILL, NULL, NULL, 0, 0);
    if (tangents[WEIGHT])
        multiply(call, tangent, ad_operand(call, X), tangents[WEIGHT], true);
    if (tangents[BIAS])
        AD_RUN(tape, dtype, activate,
               &(ad_activate_task){AD_IDENTITY, rows, width, tangents[BIAS], .value = tangent});

    bool needs_slope =
        activation_of(call) != AD_IDENTITY && (tangent || ad_is_differentiable(call->out));
    void *slope = needs_slope ? ad_save(call, call->result.dtype, AD_SHAPE(rows * width)) : NULL;
    if (activation_of(call) != AD_IDENTITY || call->operand[BIAS])
        AD_RUN(tape, dtype, activate,
               &(ad_activate_task){activation_of(call), rows, width, ad_operand(call, BIAS),
                                   call->result.data, tangent, slope});
}

static void backward(const ad_call *call, void *cotangent, const ad_sink *sinks)
{
    ad_tape *tape = call->tape;
    ad_dtype dtype = call->result.dtype;
    int64_t rows = ad_rows(&call->result.shape), width = ad_last(&call->result.shape);
    int64_t in = ad_last(&call->operand[X]->shape);
    void *before = ad_saved_data(call) ? ad_scratch(call, rows * width) : cotangent;
    void *bias_gradient = ad_sink_to_add(call, sinks, BIAS);
    AD_RUN(tape, dtype, activate_backward,
           &(ad_activate_backward_task){rows, width, cotangent, ad_saved_data(call), before,
                                        bias_gradient});
    if (sinks[WEIGHT].data)
        AD_RUN(tape, dtype, product,
               &(ad_product_task){1,
                                  1,
                                  in,
                                  width,
                                  rows,
                                  {ad_operand(call, X), in, .transposed = true},
                                  {before, .stride = width},
                                  {sinks[WEIGHT].data, .stride = width},
                                  sinks[WEIGHT].accumulate});
    if (sinks[X].data)
        AD_RUN(tape, dtype, product,
               &(ad_product_task){1,
                                  1,
                                  rows,
                                  in,
                                  width,
                                  {before, .stride = width},
                                  {ad_operand(call, WEIGHT), width, .transposed = true},
                                  {sinks[X].data, .stride = in},
                                  sinks[X].accumulate});
}

ad_tensor ad_linear(ad_tensor x, ad_tensor weight, ad_tensor bias, ad_activation activation)
{
#define LINEAR_OP(...)                                                              \
    {                                                                               \
        .name = "linear", .shape = shape, .forward = forward, .backward = backward, \
        .on_device = true, .optional_inputs = true, __VA_ARGS__                     \
    }
    static const ad_op affine = LINEAR_OP(.definition = affine_definition, .jvp = affine_jvp);
    static const ad_op activated = LINEAR_OP(.definition = definition);
    return ad_apply(activation == AD_IDENTITY ? &affine : &activated,
                    (ad_tensor[]){x, weight, bias}, 3, &activation, sizeof activation);
}
