/* Forward mode, reverse mode, and a checker for both. */
#ifndef DUALTAPE_AD_DERIVATIVES_H
#define DUALTAPE_AD_DERIVATIVES_H

#include <dualtape/ad/tensor.h>

AD_BEGIN_API

/* Whether a derivative will itself be differentiated in reverse mode. AD_OFF_TAPE lets fused
 * kernels run; a gradient that reaches such a derivative, other than through ad_stop_gradient, is
 * an error. */
typedef enum { AD_OFF_TAPE, AD_ON_TAPE } ad_recording;

/* The value of x, constant in both modes. */
ad_tensor ad_stop_gradient(ad_tensor x);

/* Whether x, or its tangent, was computed from a variable or parameter. */
bool ad_is_differentiable(ad_tensor x);

/* ---- Forward mode ---- */

typedef struct {
    ad_tape *tape;
    uint32_t perturbation;
} ad_jvp;

enum { AD_MAX_PERTURBATIONS = 8 };

/* Brackets one perturbation. Afterwards no tensor carries a tangent of it.
 *
 * Brackets nest, up to AD_MAX_PERTURBATIONS deep and on or off the tape. ad_dual and ad_tangent
 * belong to the innermost one, and a tangent of that one moves in the outer ones. A gradient can
 * pass through a second tangent only if both were AD_ON_TAPE. */
ad_jvp ad_jvp_begin(ad_tape *tape, ad_recording recording);
void ad_jvp_end(ad_jvp jvp);
/* x, moving along `tangent`, which has the shape and type of x. Neither may be moving already in
 * the innermost perturbation. */
ad_tensor ad_dual(ad_tensor x, ad_tensor tangent);
/* The tangent of y: zeros if no dual reaches it. It stays valid after ad_jvp_end. */
ad_tensor ad_tangent(ad_tensor y);

/* ---- Reverse mode. A tape can be walked backward any number of times. ---- */

/* x, as something to differentiate by. Compute with the result: a gradient by it is an error if the
 * output used x instead. */
ad_tensor ad_variable(ad_tensor x);
/* Sets gradients[i] to cotangent' (dy / d inputs[i]), in the shape of inputs[i]. The cotangent has
 * the shape of y. Each input is a variable or parameter, or was computed from one. Inside a
 * perturbation the gradients carry tangents. */
void ad_vjp(ad_tensor y, ad_tensor cotangent, const ad_tensor *inputs, int count,
            ad_recording recording, ad_tensor *gradients);
/* The gradient of a one-element y. */
ad_tensor ad_grad(ad_tensor y, ad_tensor x, ad_recording recording);

/* ---- Whole derivatives of y = function(&x, context) ---- */

typedef ad_tensor (*ad_function)(const ad_tensor *inputs, const void *context);

/* The first `batch_axes` axes of x and y count samples, which the function must treat each on its
 * own. Below, x is [batch..., in...] and y is [batch..., out...]. With 0 there is one sample.
 *
 * The function is called many times, and must do the same each time. x need not be a variable. With
 * AD_ON_TAPE a gradient can be taken through the result, as a loss needs; with AD_OFF_TAPE the
 * memory of each pass is freed. Either way the result moves in any open perturbation. */

/* [batch..., out..., in...], by one pass for each element of `in` or of `out`, whichever has fewer.
 */
ad_tensor ad_jacobian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                      ad_recording recording);
/* [batch..., out..., in..., in...] */
ad_tensor ad_hessian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                     ad_recording recording);
/* The trace of the Jacobian, [batch...], for a y of the shape of x. It takes one JVP for each
 * element of `in`. */
ad_tensor ad_divergence(ad_function function, const void *context, ad_tensor x, int batch_axes,
                        ad_recording recording);
/* The trace of the Hessian, in the shape of y. It takes one nested JVP for each element of `in`. */
ad_tensor ad_laplacian(ad_function function, const void *context, ad_tensor x, int batch_axes,
                       ad_recording recording);

/* ---- A function with a derivative rule of its own ---- */

/* Give one rule or both. A missing one is found by transposing the other, which must then be linear
 * in its tangents or cotangent. Rules are written in ops, so they can be differentiated again. */
typedef struct {
    const char *name; /* for errors */
    /* Its own ops are never differentiated. It must get every variable, parameter and moving tensor
     * that it uses as an input; to read one from the context is an error. */
    ad_function function;
    /* The tangent of the output. Inputs that do not move have tangents of zeros, and int32 inputs
     * have AD_NONE. */
    ad_tensor (*jvp)(const ad_tensor *inputs, ad_tensor output, const ad_tensor *tangents,
                     const void *context);
    /* Sets the gradient by each input. They start as AD_NONE, which means zero. */
    void (*vjp)(const ad_tensor *inputs, ad_tensor output, ad_tensor cotangent, const void *context,
                ad_tensor *gradients);
    /* This many bytes of it are copied. The rest must last until the last gradient has been taken.
     */
    const void *context;
    size_t context_bytes;
} ad_custom_rule;

/* function(inputs, context), with the rule's derivatives. The inputs share a tape. */
ad_tensor ad_with_rule(const ad_custom_rule *rule, const ad_tensor *inputs, int count);

/* ---- Checking ---- */

enum { AD_CHECK_MAX_INPUTS = 8 };

typedef struct {
    ad_function function;
    const void *context;
    const ad_tensor *inputs; /* float64; int32 inputs are passed through unperturbed */
    int count;
    bool first_order_only;
    double step;      /* of the central differences; 0 means 1e-5 */
    double tolerance; /* relative to the derivative's size; 0 means 1e-6 */
} ad_check;

/* For every subset of the inputs, along seeded random directions: compares forward and reverse
 * mode, on and off the tape, with finite differences and with each other. Then does the same for
 * second derivatives by every composition of modes, forward over forward included. False, naming
 * the comparison, at the first disagreement. Works on the inputs' tape and releases what it made.
 */
bool ad_check_gradients(const ad_check *check, ad_error *error);

AD_END_API

#endif
