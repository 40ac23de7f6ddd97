/* Defining an op. The library's own ops are defined this way. */
#ifndef DUALTAPE_AD_CUSTOM_H
#define DUALTAPE_AD_CUSTOM_H

#include <dualtape/ad/derivatives.h>

AD_BEGIN_API

/* A tensor's contiguous, row-major elements. */
typedef struct {
    void *data;
    ad_dtype dtype;
    ad_shape shape;
} ad_array;

/* Elements of an array in the host's memory, for a value function that serves every type. */
static inline double ad_element(const ad_array *array, int64_t i)
{
    if (array->dtype == AD_I32)
        return ((const int32_t *)array->data)[i];
    return array->dtype == AD_F64 ? ((const double *)array->data)[i]
                                  : ((const float *)array->data)[i];
}

static inline void ad_set_element(const ad_array *array, int64_t i, double value)
{
    if (array->dtype == AD_F64)
        ((double *)array->data)[i] = value;
    else if (array->dtype == AD_I32)
        ((int32_t *)array->data)[i] = (int32_t)value;
    else
        ((float *)array->data)[i] = (float)value;
}

typedef struct ad_op ad_op;

/* One application of an op, as its functions see it. Only `value` and the kernels may read the
 * arrays' elements. */
typedef struct {
    const ad_op *op;
    ad_tape *tape;
    int count;
    const ad_tensor *in;
    ad_tensor out;
    const ad_array *const
        *operand;    /* the arrays of `in`; NULL for an optional one that is left out */
    ad_array result; /* the array of `out` */
    const void *attributes;
    size_t attribute_bytes;
    const ad_array *saved; /* see ad_save; NULL if nothing is */
} ad_call;

/* A derivative rule for one input, written in ops so that it can be differentiated again. As a JVP
 * it maps that input's tangent to its share of the result's tangent. As a VJP it maps the result's
 * cotangent to that input's. The caller adds shares up, and does or undoes any broadcasting.
 * AD_NONE means zero. */
typedef ad_tensor (*ad_rule)(const ad_call *call, int input, ad_tensor d);

/* Where a backward kernel puts one input's cotangent. NULL data is not wanted. */
typedef struct {
    void *data;
    bool accumulate; /* add to what is there; otherwise overwrite it */
} ad_sink;

/* An op gives its value, and its derivatives by rules or by a definition. One with neither is
 * constant. One with rules for only one mode fails when the other reaches it. */
struct ad_op {
    const char *name;
    /* Sets the type and shape of call->result, which start as those of the first input, or returns
     * ad_reject(). NULL requires inputs of one shape. */
    bool (*shape)(ad_call *call);
    /* Fills call->result.data. Without this, `forward` or a definition, the result shares the first
     * input's elements. */
    void (*value)(const ad_call *call);
    /* An element-wise op has a diagonal Jacobian, and gives one function for both. */
    ad_rule jvp, vjp;
    /* The shape rule checks the inputs' types. Otherwise they share a floating-point type. */
    bool any_types;
    /* `value` and the kernels work on the device's memory. Otherwise `value` is given host memory
     * on every device, and the kernels run only on the CPU. */
    bool on_device;
    /* Inputs after the first may be AD_NONE. */
    bool optional_inputs;

    /* In place of `jvp` and `vjp`, rules for all inputs at once, which can share their work.
     * Tangents that are zero are AD_NONE, and the shares start so. */
    ad_tensor (*joint_jvp)(const ad_call *call, const ad_tensor *tangents);
    void (*joint_vjp)(const ad_call *call, ad_tensor d, const bool *wanted, ad_tensor *shares);
    /* In place of any rules: the op written in other ops, with its attributes as the context. */
    ad_function definition;

    /* Fused kernels, for first derivatives that stay off the tape. Anything else goes through the
     * rules or the definition. `forward` fills the result, and `tangent` unless that is NULL; those
     * of `tangents` that are NULL are zero. */
    void (*forward)(const ad_call *call, void *const *tangents, void *tangent);
    void (*backward)(const ad_call *call, void *cotangent, const ad_sink *sinks);

    /* Private: `value` may be given inputs that have not been computed yet. */
    bool defers;
};

/* Applies an op to one input or more. The op must outlive the tape's tensors. The attributes are
 * copied. */
ad_tensor ad_apply(const ad_op *op, const ad_tensor *inputs, int count, const void *attributes,
                   size_t attribute_bytes);
/* For `value` or `forward`, once: memory for what the derivatives will need, which becomes
 * call->saved. NULL after an error. */
void *ad_save(const ad_call *call, ad_dtype dtype, ad_shape shape);
/* For a rule: that array as a tensor. It has no derivative, so a second derivative through it is an
 * error. */
ad_tensor ad_saved(const ad_call *call);
/* For a kernel: `count` elements of the result's type, until it returns. NULL after an error. */
void *ad_scratch(const ad_call *call, int64_t count);
/* Records an error that names the op and its inputs' shapes. Returns false. */
AD_PRINTF(2) bool ad_reject(const ad_call *call, const char *format, ...);
/* The JVP of an op that is linear in each input: the op itself, with d in that input's place. */
ad_tensor ad_linear_rule(const ad_call *call, int input, ad_tensor d);

AD_END_API

#endif
