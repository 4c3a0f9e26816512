/* What attention needs to run on the int8 product: keys and values as its weights, and a softmax that gives its rows.
 *
 * As in a layer's weights, each scale leaves room for the sum of two neighbours, so that AVX2 cannot saturate. */
#pragma once

#include "elementwise.h"
#include "multiply_int8.h"

#define LARGEST_PAIR 127.0f /* Rounding may add one. */
#define LN_255 5.5412635f

INLINE Bits nearest_integers(Floats value) { return (Bits)(value + ROUNDER) - (Bits)splat(ROUNDER); }

INLINE void mean_row(StapesMatrix x, float *mean) {
    FOR_EACH_VECTOR(x.columns, {
        Floats total = {0};
        for (ptrdiff_t row = 0; row < x.rows; row++)
            total += load_first(x.data + row * x.stride + at, count, 0);
        store_first(mean + at, total / (float)x.rows, count);
    });
}

INLINE Floats centred(const float *values, const float *mean, ptrdiff_t at, ptrdiff_t count) {
    return load_first(values + at, count, 0) - load_first(mean + at, count, 0);
}

static void pack_keys(StapesMatrix keys, float *mean, StapesInt8Buffers out) {
    const ptrdiff_t panel_bytes = divide_up(keys.columns, STAPES_GROUP) * GROUP_BYTES;
    mean_row(keys, mean);
    for (ptrdiff_t key = 0; key < keys.rows; key++) {
        Floats reach = {0};
        FOR_EACH_VECTOR(keys.columns, {
            Floats value = centred(keys.data + key * keys.stride, mean, at, count);
            reach = larger_of(reach, larger_of(magnitude(value), magnitude(value + exchange_lanes(value, 1))));
        });
        out.scales[key] = largest_lane(reach) / LARGEST_PAIR + 1e-30f;
    }
    for (ptrdiff_t key = 0; key < keys.rows; key++) {
        int8_t *column = out.data + key / STAPES_PANEL * panel_bytes + key % STAPES_PANEL * STAPES_GROUP;
        const float inverse = 1 / out.scales[key];
        Floats total = {0};
        FOR_EACH_VECTOR(keys.columns, {
            Ints rounded = (Ints)nearest_integers(centred(keys.data + key * keys.stride, mean, at, count) * inverse);
            uint8_t bytes[LANES];
            store_low_bytes(bytes, rounded);
            for (ptrdiff_t lane = 0; lane < count; lane += STAPES_GROUP)
                memcpy(column + (at + lane) * STAPES_PANEL, bytes + lane, STAPES_GROUP);
            total += to_floats(rounded);
        });
        out.sums[key] = (int32_t)nearest_integers(splat(sum_of_lanes(total)))[0];
    }
}

/* One vector of channels of a frame's values. Frames that only fill the last group are zeros. */
INLINE Floats centred_frame(StapesMatrix values, const float *mean, ptrdiff_t frame, ptrdiff_t at, ptrdiff_t count) {
    return frame < values.rows ? centred(values.data + frame * values.stride, mean, at, count) : splat(0);
}

INLINE void pack_channels(StapesMatrix values, const float *mean, StapesInt8Buffers out, ptrdiff_t at,
                          ptrdiff_t count) {
    const ptrdiff_t groups = divide_up(values.rows, STAPES_GROUP);
    Floats reach = {0};
    for (ptrdiff_t frame = 0; frame < values.rows; frame += 2) {
        Floats even = centred_frame(values, mean, frame, at, count);
        Floats odd = centred_frame(values, mean, frame + 1, at, count);
        reach = larger_of(reach, larger_of(magnitude(even + odd), larger_of(magnitude(even), magnitude(odd))));
    }
    const Floats scales = reach / LARGEST_PAIR + 1e-30f, inverse = 1 / scales;
    int8_t *panel = out.data + at / STAPES_PANEL * groups * GROUP_BYTES + at % STAPES_PANEL * STAPES_GROUP;
    Bits sums = {0};
    for (ptrdiff_t group = 0; group < groups; group++) {
        Bits bytes = {0};
        UNROLL for (int member = 0; member < STAPES_GROUP; member++) {
            Floats value = centred_frame(values, mean, group * STAPES_GROUP + member, at, count);
            Bits rounded = nearest_integers(value * inverse);
            bytes |= (rounded & 0xff) << 8 * member;
            sums += rounded;
        }
        memcpy(panel + group * GROUP_BYTES, &bytes, sizeof bytes);
    }
    store(out.scales + at, scales);
    memcpy(out.sums + at, &sums, sizeof sums);
}

static void pack_values(StapesMatrix values, float *mean, StapesInt8Buffers out) {
    mean_row(values, mean);
    FOR_EACH_VECTOR(values.columns, pack_channels(values, mean, out, at, count));
}

static void softmax_bytes(StapesMatrix x, StapesInt8Rows out) {
    for (ptrdiff_t row = 0; row < x.rows; row++)
        out.scales[row] = maximum(x.data + row * x.stride, x.columns);
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        const float *scores = x.data + row * x.stride, shift = out.scales[row] - LN_255;
        uint8_t *restrict bytes = out.data + row * stapes_row_bytes(x.columns);
        out.scales[row] = 1 / SUM_OVER_VECTORS(x.columns, {
            Floats weight = exponential(load_first(scores + at, count, -INFINITY) - shift);
            *total += weight;
            store_low_bytes(bytes + at, (Ints)(weight + (ROUNDER + BYTE_OFFSET)));
        });
        out.zero_points[row] = BYTE_OFFSET;
    }
}

static void dot_rows(StapesMatrix x, const float *vector, float *out) {
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        const float *values = x.data + row * x.stride;
        out[row] = SUM_OVER_VECTORS(x.columns, {
            *total += load_first(values + at, count, 0) * load_first(vector + at, count, 0);
        });
    }
}
