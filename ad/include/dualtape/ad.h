/* Automatic differentiation: a tape for reverse mode, dual numbers for forward mode.
 *
 * Errors. The first error sticks to the tape, and later ops pass it along, so check
 * ad_tape_error() once after a whole computation. Calls without a tape fill an ad_error.
 *
 * Threads. There is no global state. A tape and its tensors belong to one thread at a time. */
#ifndef DUALTAPE_AD_H
#define DUALTAPE_AD_H

#include <dualtape/ad/adamw.h>
#include <dualtape/ad/block.h>
#include <dualtape/ad/custom.h>
#include <dualtape/ad/debug.h>
#include <dualtape/ad/derivatives.h>
#include <dualtape/ad/ops.h>
#include <dualtape/ad/profile.h>
#include <dualtape/ad/random.h>
#include <dualtape/ad/scope.h>
#include <dualtape/ad/tensor.h>
#include <dualtape/ad/threads.h>

#endif
