/* The CPU kernels are compiled once for each variant: a type, REAL_BITS, and an instruction set.
 * VARIANT keeps their names apart. */
#ifndef AD_CPU_VARIANT_H
#define AD_CPU_VARIANT_H

#include "device.h"
#include "real.h"
#include "spread.h"

#define KERNEL_NAME(variant, name) ad_cpu_##variant##_##name
#define KERNEL_OF(variant, name) KERNEL_NAME(variant, name)
#define KERNEL(name) KERNEL_OF(VARIANT, name)

#define DECLARE_KERNEL(name, task) void KERNEL(name)(ad_stream *, const task *);
AD_KERNELS(DECLARE_KERNEL)

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* The number of parts of `size` that cover `count`. */
static inline int64_t parts_of(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* Calls an inline function with `width` as its last argument: as a constant if it is as small as a
 * manifold's points often are, so that a loop over rows of that width vectorises. */
#define WITH_NARROW(width, function, ...)      \
    ((width) == 2   ? function(__VA_ARGS__, 2) \
     : (width) == 3 ? function(__VA_ARGS__, 3) \
     : (width) == 4 ? function(__VA_ARGS__, 4) \
     : (width) == 5 ? function(__VA_ARGS__, 5) \
     : (width) == 6 ? function(__VA_ARGS__, 6) \
     : (width) == 7 ? function(__VA_ARGS__, 7) \
     : (width) == 8 ? function(__VA_ARGS__, 8) \
                    : function(__VA_ARGS__, width))

#endif
