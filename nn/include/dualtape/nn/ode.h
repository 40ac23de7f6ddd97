/* An adaptive solver of ordinary differential equations. */
#ifndef DUALTAPE_NN_ODE_H
#define DUALTAPE_NN_ODE_H

#include <dualtape/ad.h>

AD_BEGIN_API

typedef struct {
    /* dy / dt, in the shape of y. To carry several things, concatenate them. */
    ad_tensor (*field)(double t, ad_tensor y, const void *context);
    const void *context;

    /* Every element's error in a step is at most absolute + relative |y|. 0 means 1e-6 and 1e-5. */
    double absolute_tolerance, relative_tolerance;
    double largest_step; /* 0 means an eighth of the way */
    int64_t most_steps;  /* 0 means 10,000 */
    int64_t *calls;      /* if not NULL, the field's calls are added to it */
} nn_ode;

/* y at time `to`, from its value at `from`, which may be the later. The method is Dormand and
 * Prince's, of order 5.
 *
 * Derivatives in both modes are those of the steps taken, which are chosen by the values alone. The
 * steps stay on the tape only if y becomes differentiable. It is an error to run out of steps, or
 * to meet a point where the solution is not finite. */
ad_tensor nn_solve_ode(const nn_ode *problem, ad_tensor y, double from, double to);

AD_END_API

#endif
