/* A register of float32 lanes, as wide as the variant's instruction set allows. */
#ifndef AD_CPU_VECTOR_H
#define AD_CPU_VECTOR_H

#include <immintrin.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

/* VECTOR(name, ...) calls the intrinsic of that name at this width. load_first and store_first
 * touch only `count` elements, which may be more than the lanes. load_quads takes four elements
 * from each of LANES / 4 places, `step` apart. */

#ifdef __AVX512F__
enum { LANES = 16, REGISTERS = 32 };
typedef __m512 vector;
#define VECTOR(name, ...) _mm512_##name##_ps(__VA_ARGS__)

INLINE __mmask16 first_lanes(int64_t count)
{
    return (__mmask16)(count < LANES ? (1U << count) - 1 : ~0U);
}

INLINE vector load_first(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}

INLINE void store_first(float *to, vector x, int64_t count)
{
    _mm512_mask_storeu_ps(to, first_lanes(count), x);
}

INLINE vector load_quads(const float *from, int64_t step)
{
    vector x = _mm512_castps128_ps512(_mm_loadu_ps(from));
    x = _mm512_insertf32x4(x, _mm_loadu_ps(from + step), 1);
    x = _mm512_insertf32x4(x, _mm_loadu_ps(from + 2 * step), 2);
    return _mm512_insertf32x4(x, _mm_loadu_ps(from + 3 * step), 3);
}
#else
enum { LANES = 8, REGISTERS = 16 };
typedef __m256 vector;
#define VECTOR(name, ...) _mm256_##name##_ps(__VA_ARGS__)

INLINE __m256i first_lanes(int64_t count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE vector load_first(const float *from, int64_t count)
{
    return _mm256_maskload_ps(from, first_lanes(count));
}

/* AMD's masked store of this width is slower than a loop. */
INLINE void store_first(float *to, vector x, int64_t count)
{
    if (count >= LANES)
        _mm256_storeu_ps(to, x);
    else
        for (int64_t i = 0; i < count; i++)
            to[i] = x[i];
}

INLINE vector load_quads(const float *from, int64_t step)
{
    return _mm256_loadu2_m128(from + step, from);
}
#endif

#endif
