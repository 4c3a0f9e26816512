/* The compiler's vector types at this instruction set's width, and what every primitive does with them. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(FOR_AVX512_VNNI)
#include <immintrin.h>
#define LANES 16
#elif defined(FOR_AVX2)
#include <immintrin.h>
#define LANES 8
#elif defined(FOR_NEON) || defined(FOR_NEON_DOT)
#include <arm_neon.h>
#define LANES 4
#else
#define LANES 4
#endif

#define VECTORS_PER_PANEL (STAPES_PANEL / LANES)

/* Tiles take their sizes as arguments. Inlining makes those constants, and unrolling puts the tile in registers. */
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float Floats __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));
typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }
INLINE ptrdiff_t divide_up(ptrdiff_t n, ptrdiff_t unit) { return (n + unit - 1) / unit; }

INLINE Floats splat(float value) { return value - (Floats){0}; }
INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
INLINE Floats magnitude(Floats value) { return (Floats)((Bits)value & 0x7fffffffu); }
INLINE Floats choose(Ints mask, Floats yes, Floats no) { return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no)); }

/* Both return b where b is NaN. Compilers make two or three instructions of the generic form. */
#if defined(FOR_AVX512_VNNI)
INLINE Floats larger_of(Floats a, Floats b) { return _mm512_max_ps(a, b); }
INLINE Floats smaller_of(Floats a, Floats b) { return _mm512_min_ps(a, b); }
#elif defined(FOR_AVX2)
INLINE Floats larger_of(Floats a, Floats b) { return _mm256_max_ps(a, b); }
INLINE Floats smaller_of(Floats a, Floats b) { return _mm256_min_ps(a, b); }
#elif defined(FOR_NEON) || defined(FOR_NEON_DOT)
INLINE Floats larger_of(Floats a, Floats b) { return vmaxq_f32(a, b); }
INLINE Floats smaller_of(Floats a, Floats b) { return vminq_f32(a, b); }
#else
INLINE Floats larger_of(Floats a, Floats b) { return choose(a > b, a, b); }
INLINE Floats smaller_of(Floats a, Floats b) { return choose(a < b, a, b); }
#endif

/* Not memcpy, which GCC for ARM takes for a copy of integers, so that it keeps a tile's sums on the stack. */
typedef float Unaligned __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

INLINE Floats load(const float *from) { return *(const Unaligned *)from; }
INLINE void store(float *to, Floats value) { *(Unaligned *)to = value; }

INLINE Ints load_ints(const void *from) {
    Ints value;
    memcpy(&value, from, sizeof value);
    return value;
}

/* Load or store only the first `count` lanes, so that the end of a row runs the same arithmetic as the rest. */
#if defined(FOR_AVX512_VNNI)
INLINE __mmask16 first_lanes(ptrdiff_t count) { return (__mmask16)((1u << count) - 1); }

INLINE Floats load_first(const float *from, ptrdiff_t count, float filler) {
    return count >= LANES ? load(from) : (Floats)_mm512_mask_loadu_ps(splat(filler), first_lanes(count), from);
}

INLINE void store_first(float *to, Floats value, ptrdiff_t count) {
    count >= LANES ? store(to, value) : _mm512_mask_storeu_ps(to, first_lanes(count), value);
}
#else
INLINE Floats load_first(const float *from, ptrdiff_t count, float filler) {
    if (count >= LANES)
        return load(from);
    Floats value = splat(filler);
    UNROLL for (int lane = 0; lane < LANES - 1; lane++) {
        if (lane < count)
            value[lane] = from[lane];
    }
    return value;
}

INLINE void store_first(float *to, Floats value, ptrdiff_t count) {
    if (count >= LANES) {
        store(to, value);
        return;
    }
    UNROLL for (int lane = 0; lane < LANES - 1; lane++) {
        if (lane < count)
            to[lane] = value[lane];
    }
}
#endif

/* GCC compiles the generic form lane by lane. */
INLINE void store_low_bytes(uint8_t *to, Ints value) {
#if defined(FOR_AVX512_VNNI)
    __m128i bytes = _mm512_cvtepi32_epi8((__m512i)value);
#elif defined(FOR_AVX2)
    __m256i packed = _mm256_shuffle_epi8((__m256i)value, _mm256_set1_epi32(0x0c080400));
    __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(packed), _mm256_extracti128_si256(packed, 1));
#elif defined(FOR_NEON) || defined(FOR_NEON_DOT)
    uint8x16_t bytes = vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)vdupq_n_u32(0x0c080400));
#else
    typedef uint8_t Bytes __attribute__((vector_size(LANES)));
    Bytes bytes = __builtin_convertvector(value, Bytes);
#endif
    memcpy(to, &bytes, LANES);
}

/* Run the body with `at` on each vector of n floats. `count` is the constant LANES in all but a last, short one. */
#define FOR_EACH_VECTOR(n, ...)                                                                                       \
    do {                                                                                                              \
        ptrdiff_t at = 0;                                                                                             \
        for (const ptrdiff_t count = LANES; at + count <= (n); at += count) {                                         \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
        if (at < (n)) {                                                                                               \
            const ptrdiff_t count = (n) - at;                                                                         \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
    } while (0)

/* Exchange each lane with the one `distance` away, a power of two. */
INLINE Floats exchange_lanes(Floats value, int distance) {
    Floats exchanged;
    UNROLL for (int lane = 0; lane < LANES; lane++) exchanged[lane] = value[lane ^ distance];
    return exchanged;
}

INLINE float sum_of_lanes(Floats value) {
    UNROLL for (int distance = LANES / 2; distance; distance /= 2) value += exchange_lanes(value, distance);
    return value[0];
}

INLINE float sum_of_panel(Floats *vectors) {
    UNROLL for (int distance = VECTORS_PER_PANEL / 2; distance; distance /= 2) {
        UNROLL for (int v = 0; v < distance; v++) vectors[v] += vectors[v + distance];
    }
    return sum_of_lanes(vectors[0]);
}

/* As FOR_EACH_VECTOR, and its value is the sum of what the body adds to `*total`. There are PANEL running sums whatever
 * the vector's width, so every instruction set rounds alike: after int8 layers, a last bit can change a word. */
#define SUM_OVER_VECTORS(n, ...)                                                                                      \
    ({                                                                                                                \
        Floats totals[VECTORS_PER_PANEL] = {0};                                                                       \
        ptrdiff_t whole = 0;                                                                                          \
        for (; whole + STAPES_PANEL <= (n); whole += STAPES_PANEL) {                                                  \
            UNROLL for (int v = 0; v < VECTORS_PER_PANEL; v++) {                                                      \
                const ptrdiff_t at = whole + v * LANES, count = LANES;                                                \
                Floats *total = &totals[v];                                                                           \
                __VA_ARGS__;                                                                                          \
            }                                                                                                         \
        }                                                                                                             \
        UNROLL for (int v = 0; v < VECTORS_PER_PANEL; v++) {                                                          \
            const ptrdiff_t at = whole + v * LANES, count = (n) - at;                                                 \
            Floats *total = &totals[v];                                                                               \
            if (count > 0) {                                                                                          \
                __VA_ARGS__;                                                                                          \
            }                                                                                                         \
        }                                                                                                             \
        sum_of_panel(totals);                                                                                         \
    })

INLINE float largest_lane(Floats value) {
    UNROLL for (int distance = LANES / 2; distance; distance /= 2) {
        value = larger_of(value, exchange_lanes(value, distance));
    }
    return value[0];
}

/* Added to a small float, this leaves the nearest integer in the low bits. */
#define ROUNDER 12582912.0f
