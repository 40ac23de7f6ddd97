/* Scopes: named calls that free, on leaving, whatever nothing can need any more. */
#ifndef DUALTAPE_AD_SCOPE_H
#define DUALTAPE_AD_SCOPE_H

#include <dualtape/ad/derivatives.h>

AD_BEGIN_API

typedef struct {
    const char *name; /* for errors and the profile; it must outlive them, as a literal does */
    int number;       /* if above 0, errors give it after the name, as in "block 3" */
    ad_function function;
    /* It is copied. What it points to must last until the last gradient has been taken, because the
     * function may be called again then, and must do the same. */
    const void *context;
    size_t context_bytes;
    /* Free the inner values even if a gradient will need them, and compute them again when it does.
     * It has no effect on a result that has a tangent on the tape, or was computed from a tangent.
     */
    bool recompute;
} ad_scope;

/* function(inputs, context), with the same values and derivatives as a plain call. There is at
 * least one input. The function may also use parameters, and tensors from its context. Of what it
 * makes, only the result may be used afterwards, because leaving frees:
 *
 * - the inner tangents of an AD_OFF_TAPE perturbation, unless perturbations are nested;
 * - all inner values, if the result is not differentiable, as with frozen weights;
 * - all inner values anyway, under `recompute`. */
ad_tensor ad_run_scope(const ad_scope *scope, const ad_tensor *inputs, int count);

/* A label gives a name to errors, as a scope does, and frees nothing. It covers the ops between the
 * two calls, and their derivatives. The name is copied. Labels nest. */
void ad_label_begin(ad_tape *tape, const char *name);
void ad_label_end(ad_tape *tape);

AD_END_API

#endif
