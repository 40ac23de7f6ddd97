/* Looking at tensors, and finding where a NaN came from. */
#ifndef DUALTAPE_AD_DEBUG_H
#define DUALTAPE_AD_DEBUG_H

#include <dualtape/ad/tensor.h>
#include <stdio.h>

AD_BEGIN_API

/* Prints the name, type, shape and values of x. Of more than 200 values it shows the first and last
 * three along each axis, and the range and mean of all. After an error it prints the error. */
void ad_print(FILE *stream, const char *name, ad_tensor x);

typedef enum {
    AD_TRAP_NOTHING,
    AD_TRAP_NAN,
    /* Also an op that makes an infinity from finite inputs, which may be meant, as log(0) can be.
     */
    AD_TRAP_NAN_AND_OVERFLOW
} ad_trap;

/* From now on, and across resets, the first op whose value, tangent or gradient holds such a number
 * is the tape's error. The error names the op, its scopes and labels, and the mode. Every result is
 * read once more, so the tape is slower. */
void ad_tape_trap(ad_tape *tape, ad_trap trap);

AD_END_API

#endif
