/* Convolution with one filter per channel, over rows whose channels are contiguous. */
#pragma once

#include "vector.h"

/* Neighbouring rows share each weight load, and their sums are independent enough to fill the pipeline. */
INLINE void depthwise_tile(int rows, int vectors, const float *x, StapesTaps taps, StapesMatrix out, ptrdiff_t row,
                           ptrdiff_t channel, ptrdiff_t lanes) {
    const ptrdiff_t channels = out.columns;
    const float *weights = taps.weights + channel;
    Floats sums[4][4];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = load_first(taps.bias + channel + v * LANES, lanes, 0);
    }
    for (ptrdiff_t line = 0; line < taps.lines; line++) {
        const float *input = x + line * taps.line_stride + row * taps.step + channel;
        for (ptrdiff_t tap = 0; tap < taps.per_line; tap++, input += channels, weights += channels) {
            UNROLL for (int v = 0; v < vectors; v++) {
                Floats weight = load_first(weights + v * LANES, lanes, 0);
                UNROLL for (int r = 0; r < rows; r++) {
                    sums[r][v] += weight * load_first(input + r * taps.step + v * LANES, lanes, 0);
                }
            }
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        float *result = out.data + (row + r) * out.stride + channel;
        UNROLL for (int v = 0; v < vectors; v++) store_first(result + v * LANES, sums[r][v], lanes);
    }
}

INLINE void depthwise_rows(int rows, int vectors, const float *x, StapesTaps taps, StapesMatrix out, ptrdiff_t row) {
    ptrdiff_t channel = 0;
    for (; channel + vectors * LANES <= out.columns; channel += vectors * LANES)
        depthwise_tile(rows, vectors, x, taps, out, row, channel, LANES);
    for (; channel < out.columns; channel += LANES)
        depthwise_tile(rows, 1, x, taps, out, row, channel, out.columns - channel);
}

static void depthwise(const float *x, StapesTaps taps, StapesMatrix out) {
    ptrdiff_t row = 0;
    for (; row + 4 <= out.rows; row += 4)
        depthwise_rows(4, 2, x, taps, out, row);
    for (; row < out.rows; row++)
        depthwise_rows(1, 4, x, taps, out, row);
}
