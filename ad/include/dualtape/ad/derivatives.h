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

/* Brackets one perturbation. Nesting is an error. Afterwards no tensor carries a tangent. */
ad_jvp ad_jvp_begin(ad_tape *tape, ad_recording recording);
void ad_jvp_end(ad_jvp jvp);
/* x, moving along `tangent`, which has the shape and type of x. Neither may be moving already. */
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

/* ---- Checking ---- */

typedef ad_tensor (*ad_function)(const ad_tensor *inputs, const void *context);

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
 * second derivatives by every composition of modes. False, naming the comparison, at the first
 * disagreement. Works on the inputs' tape and releases what it made. */
bool ad_check_gradients(const ad_check *check, ad_error *error);

AD_END_API

#endif
