#ifndef AD_CPU_SMALL_PRODUCT_H
#define AD_CPU_SMALL_PRODUCT_H

#include "variant.h"

/* One product of the task, whatever its batch. No side is 0. */
void KERNEL(small_product)(const ad_product_task *task);

#endif
