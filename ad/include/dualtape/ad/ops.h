/* Operations on tensors. Each is differentiable in both modes and to any order.
 *
 * Inputs share one tape and one type, which is floating-point unless the op's header allows int32.
 * Negative axes count from the end. A mismatch is an error on the tape. */
#ifndef DUALTAPE_AD_OPS_H
#define DUALTAPE_AD_OPS_H

#include <dualtape/ad/elementwise.h>
#include <dualtape/ad/images.h>
#include <dualtape/ad/indexing.h>
#include <dualtape/ad/layout.h>
#include <dualtape/ad/linalg.h>
#include <dualtape/ad/network.h>
#include <dualtape/ad/reduce.h>

#endif
