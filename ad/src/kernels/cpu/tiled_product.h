#ifndef AD_CPU_TILED_PRODUCT_H
#define AD_CPU_TILED_PRODUCT_H

#include "variant.h"

/* One float32 product with m, n, k > 0, in the variants that have vectors. */
void KERNEL(tiled_product)(ad_stream *stream, const ad_product_task *task);

#endif
