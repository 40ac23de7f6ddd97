/* LAPACK's routines as ops on each matrix of a batch. They give values only; solve.c and factor.c
 * add the derivatives. */
#ifndef AD_LAPACK_H
#define AD_LAPACK_H

#include "ops.h"

/* For a [m, n], with k the lesser of the two, the result is one matrix that holds: */
typedef enum {
    AD_SOLVE,       /* x [n, columns], for a second input b of that shape */
    AD_SOLVE_LOWER, /* the same */
    AD_SOLVE_UPPER, /* the same */
    AD_SLOGDET,     /* [1, 2]: the logarithm and the sign */
    AD_CHOLESKY,    /* l [n, n] */
    AD_EIGH,        /* the values [1, n] above the vectors [n, n] */
    AD_QR,          /* q [m, n] above r [n, n], for m >= n */
    AD_SVD          /* s [1, k] above u [m, k] above v [n, k] */
} ad_routine;

/* The shape rule and the value of an op whose attribute is an ad_routine. */
bool ad_lapack_shape(ad_call *call);
void ad_lapack_value(const ad_call *call);

/* Whether a has two axes or more, and if asked is square; an error that names `user` if not. */
bool ad_check_matrices(ad_tensor a, bool square, const char *user);

static inline ad_tensor ad_transposed(ad_tensor x)
{
    return ad_transpose(x, -1, -2);
}

#endif
