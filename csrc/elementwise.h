/* Activations, softmax and reductions, good to a few units of float32's last place. */
#pragma once

#include "vector.h"

#define LN_2 0.69314718f
#define MANTISSA_BITS 23

/* exp(x) for x up to 88, as 2^n * exp(r). It bottoms out at 2e-22, so that no product of results is subnormal. */
INLINE Floats exponential(Floats x) {
    x = larger_of(splat(-50.0f), x);
    Floats rounded = x * (1 / LN_2) + ROUNDER;
    Floats r = x - (rounded - ROUNDER) * LN_2;
    Floats series = 1 + r * (0.9999997f + r * (0.4999915f + r * (0.1666764f + r * (0.04189779f + r * 0.008290315f))));
    return series * (Floats)(((Bits)rounded + 127) << MANTISSA_BITS);
}

/* log((1 + s) / (1 - s)) for |s| up to 1/3. */
INLINE Floats log_ratio(Floats s) {
    Floats square = s * s;
    return s * (2 + square * (0.6666638f + square * (0.4002025f + square * (0.2795748f + square * 0.2817831f))));
}

INLINE Floats sigmoid(Floats x) { return 1 / (1 + exponential(smaller_of(splat(50.0f), -x))); }
INLINE Floats hyperbolic_tangent(Floats x) { return 2 * sigmoid(x + x) - 1; }

/* max(x, 0) + log(1 + exp(-|x|)), which cannot overflow. */
INLINE Floats softplus(Floats x) {
    Floats small = exponential((Floats)((Bits)x | 0x80000000u));
    return larger_of(splat(0), x) + log_ratio(small / (2 + small));
}

static void layer_norm(const float *x, const float *scale, const float *bias, float epsilon, float *out, ptrdiff_t n) {
    const float mean = SUM_OVER_VECTORS(n, *total += load_first(x + at, count, 0)) / n;
    const float squares = SUM_OVER_VECTORS(n, {
        Floats centred = load_first(x + at, count, mean) - mean;
        *total += centred * centred;
    });
    const float inverse = 1 / sqrtf(squares / n + epsilon);
    FOR_EACH_VECTOR(n, {
        Floats standard = (load_first(x + at, count, 0) - mean) * inverse;
        store_first(out + at, standard * load_first(scale + at, count, 0) + load_first(bias + at, count, 0), count);
    });
}

static void relu(float *x, ptrdiff_t n) {
    FOR_EACH_VECTOR(n, store_first(x + at, larger_of(splat(0), load_first(x + at, count, 0)), count));
}

/* max(x, 0) - |x| erfc(|x| / sqrt(2)) / 2, with erfc from Abramowitz and Stegun, 7.1.26. */
static void gelu(float *x, ptrdiff_t n) {
    FOR_EACH_VECTOR(n, {
        Floats value = load_first(x + at, count, 0), size = magnitude(value);
        Floats t = 1 / (1 + 0.23164189f * size);
        Floats tail = t * (0.1274148f + t * (-0.14224837f + t * (0.7107069f + t * (-0.726576f + t * 0.5307027f))));
        store_first(x + at, larger_of(splat(0), value) - size * tail * exponential(-0.5f * value * value), count);
    });
}

static void leaky_softplus(float *x, ptrdiff_t n, float shift, float slope, float offset) {
    FOR_EACH_VECTOR(n, {
        Floats value = load_first(x + at, count, 0);
        store_first(x + at, softplus(value - shift) - (slope * value + offset), count);
    });
}

static void gate_sigmoid(const float *x, const float *gate, float *out, ptrdiff_t n) {
    FOR_EACH_VECTOR(n, {
        store_first(out + at, load_first(x + at, count, 0) * sigmoid(load_first(gate + at, count, 0)), count);
    });
}

static void gate_tanh(const float *x, const float *gate, float *out, ptrdiff_t n) {
    FOR_EACH_VECTOR(n, {
        Floats opening = hyperbolic_tangent(load_first(gate + at, count, 0));
        store_first(out + at, load_first(x + at, count, 0) * opening, count);
    });
}

static void tanh_of_sum(const float *a, const float *b, float *out, ptrdiff_t n) {
    FOR_EACH_VECTOR(n, {
        store_first(out + at, hyperbolic_tangent(load_first(a + at, count, 0) + load_first(b + at, count, 0)), count);
    });
}

static void logarithm(float *x, ptrdiff_t n) {
    const uint32_t root_of_half = 0x3f3504f3;
    FOR_EACH_VECTOR(n, {
        /* Split into 2^exponent * mantissa, with the mantissa between the roots of 1/2 and 2. */
        Bits bits = (Bits)load_first(x + at, count, 1);
        Ints exponent = (Ints)(bits - root_of_half) >> MANTISSA_BITS;
        Floats mantissa = (Floats)(bits - ((Bits)exponent << MANTISSA_BITS));
        store_first(x + at, to_floats(exponent) * LN_2 + log_ratio((mantissa - 1) / (mantissa + 1)), count);
    });
}

static float maximum(const float *x, ptrdiff_t n) {
    Floats highest = splat(-INFINITY);
    FOR_EACH_VECTOR(n, highest = larger_of(load_first(x + at, count, -INFINITY), highest));
    return largest_lane(highest);
}

static float sum_exp(const float *x, ptrdiff_t n, float shift) {
    return SUM_OVER_VECTORS(n, *total += exponential(load_first(x + at, count, -INFINITY) - shift));
}

static void softmax(float *x, ptrdiff_t n) {
    const float highest = maximum(x, n);
    const float scale = 1 / SUM_OVER_VECTORS(n, {
        Floats weight = exponential(load_first(x + at, count, -INFINITY) - highest);
        *total += weight;
        store_first(x + at, weight, count);
    });
    FOR_EACH_VECTOR(n, store_first(x + at, load_first(x + at, count, 0) * scale, count));
}

static float squared_distance(const float *a, const float *b, ptrdiff_t n) {
    return SUM_OVER_VECTORS(n, {
        Floats difference = load_first(a + at, count, 0) - load_first(b + at, count, 0);
        *total += difference * difference;
    });
}
