/* The int8 inner product, the only arithmetic that is written per instruction set.
 *
 * `add_products` takes LANES columns of four weights and one group of four inputs, and adds each column's four
 * products to its sum. x86 multiplies unsigned inputs and ARM signed ones, so a stored byte is offset by BYTE_OFFSET. */
#pragma once

#include "vector.h"

#if defined(FOR_AVX512_VNNI)

/* 16 sums, 2 weights and an input, of 32 registers. That keeps two multipliers of five cycles' latency busy. */
enum { INT8_ROWS = 8, INT8_PANELS = 2, BYTE_OFFSET = 0 };
typedef Ints Sums;

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    return (Sums)_mm512_dpbusd_epi32((__m512i)sums, _mm512_set1_epi32(inputs), (__m512i)weights);
}

INLINE Ints column_sums(Sums sums) { return sums; }

#elif defined(FOR_AVX_VNNI)

/* 12 sums, 2 weights and an input, of 16 registers. */
enum { INT8_ROWS = 6, INT8_PANELS = 1, BYTE_OFFSET = 0 };
typedef Ints Sums;

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    return (Sums)_mm256_dpbusd_avx_epi32((__m256i)sums, _mm256_set1_epi32(inputs), (__m256i)weights);
}

INLINE Ints column_sums(Sums sums) { return sums; }

#elif defined(FOR_AVX2)

/* 8 sums, 2 weights, an input, the ones and 2 products, of 16 registers. */
enum { INT8_ROWS = 4, INT8_PANELS = 1, BYTE_OFFSET = 0 };
typedef Ints Sums;

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi32(inputs), (__m256i)weights);
    sums += (Sums)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums)); /* Without this GCC postpones the additions and runs out of registers. */
    return sums;
}

INLINE Ints column_sums(Sums sums) { return sums; }

#elif defined(FOR_NEON_DOT)

/* 16 sums, 4 weights and 4 inputs, of 32 registers. */
enum { INT8_ROWS = 4, INT8_PANELS = 1, BYTE_OFFSET = -128 };
typedef Ints Sums;

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    return vdotq_lane_s32(sums, (int8x16_t)weights, (int8x8_t)(uint64x1_t){(uint32_t)inputs}, 0);
}

INLINE Ints column_sums(Sums sums) { return sums; }

#elif defined(FOR_NEON)

/* 16 half sums, 4 weights, 2 inputs and the products, of 32 registers. */
enum { INT8_ROWS = 2, INT8_PANELS = 1, BYTE_OFFSET = -128 };
/* Two half sums per column. Widening multiplies and pairwise additions then run on a Cortex-A72's two pipes at once. */
typedef struct {
    int32x4_t low, high;
} Sums;

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    int8x16_t left = (int8x16_t)weights, right = (int8x16_t)vdupq_n_s32(inputs);
    return (Sums){vpadalq_s16(sums.low, vmull_s8(vget_low_s8(left), vget_low_s8(right))),
                  vpadalq_s16(sums.high, vmull_high_s8(left, right))};
}

INLINE Ints column_sums(Sums sums) { return vpaddq_s32(sums.low, sums.high); }

#else

/* 8 sums, which leaves half of SSE2's 16 registers for taking bytes apart. */
enum { INT8_ROWS = 2, INT8_PANELS = 1, BYTE_OFFSET = -128 };
typedef Ints Sums;
typedef int16_t Shorts __attribute__((vector_size(LANES * 4)));
typedef uint16_t UnsignedShorts __attribute__((vector_size(LANES * 4)));

INLINE Shorts low_bytes(Ints bytes) { return (Shorts)((UnsignedShorts)bytes << 8) >> 8; }
INLINE Shorts high_bytes(Ints bytes) { return (Shorts)bytes >> 8; }
INLINE Ints add_halves(Shorts pairs) { return ((Ints)((Bits)pairs << 16) >> 16) + ((Ints)pairs >> 16); }

INLINE Sums add_products(Sums sums, Ints weights, int32_t inputs) {
    Ints repeated = inputs + (Ints){0};
    return sums + add_halves(low_bytes(weights) * low_bytes(repeated)) +
           add_halves(high_bytes(weights) * high_bytes(repeated));
}

INLINE Ints column_sums(Sums sums) { return sums; }

#endif
