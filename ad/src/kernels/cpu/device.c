/* The CPU as a device, with the kernels that suit the processor at hand. */
#include "device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

extern const ad_kernels ad_cpu_f64_table, ad_cpu_f32_table, ad_cpu_avx2_table, ad_cpu_avx512_table;

/* Huge pages spare large arrays most of their page faults and TLB misses. The kernel may decline.
 */
static void *allocate(size_t bytes)
{
    const size_t huge_page = (size_t)2 << 20,
                 alignment = bytes < huge_page ? AD_ALIGNMENT : huge_page;
    void *memory = NULL;
    if (posix_memalign(&memory, alignment, bytes + !bytes) != 0)
        return NULL;
    if (alignment == huge_page)
        madvise(memory, bytes / huge_page * huge_page, MADV_HUGEPAGE);
    return memory;
}

static const char *move(void *to, const void *from, size_t bytes)
{
    if (bytes > 0)
        memcpy(to, from, bytes);
    return NULL;
}

/* Smaller arrays stay in the cache anyway. */
enum { LEAST_DEFERRED = 1 << 13 };

#define CPU_DEVICE(f32_table, has_bfloat16)                                          \
    {                                                                                \
        "cpu", true, allocate, free, move, move, &(f32_table), &ad_cpu_f64_table, 1, \
            LEAST_DEFERRED, has_bfloat16                                             \
    }

const ad_device *ad_cpu_with(ad_instructions instructions)
{
    static const ad_device plain = CPU_DEVICE(ad_cpu_f32_table, false);
#ifdef __x86_64__
    static const ad_device avx2 = CPU_DEVICE(ad_cpu_avx2_table, false),
                           avx512 = CPU_DEVICE(ad_cpu_avx512_table, false),
                           with_bfloat16 = CPU_DEVICE(ad_cpu_avx512_table, true);
    if (instructions >= AD_AVX512 && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        return __builtin_cpu_supports("avx512bf16") ? &with_bfloat16 : &avx512;
    if (instructions >= AD_AVX2 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &avx2;
#endif
    (void)instructions;
    return &plain;
}

const ad_device *ad_cpu(void)
{
    return ad_cpu_with(AD_AVX512);
}
