/* The float32 matrix product. */
#pragma once

#include "tiles.h"

#if defined(FOR_AVX512_VNNI)
enum { FLOAT_ROWS = 8, FLOAT_PANELS = 2 }; /* 16 sums, 2 weights and an input, of 32 registers; more is no faster */
#elif defined(FOR_AVX2)
enum { FLOAT_ROWS = 6, FLOAT_PANELS = 1 }; /* 12 sums, 2 weights and an input, of 16 registers */
#elif defined(FOR_NEON) || defined(FOR_NEON_DOT)
enum { FLOAT_ROWS = 4, FLOAT_PANELS = 1 }; /* 16 sums, 4 weights and 4 inputs, of 32 registers */
#else
enum { FLOAT_ROWS = 2, FLOAT_PANELS = 1 }; /* 8 sums, 4 weights, an input and a product, of SSE2's 16 registers */
#endif

INLINE void float_tile(int rows, int panels, int whole, StapesMatrix x, StapesFloatWeights weights, StapesMatrix out,
                       ptrdiff_t row, ptrdiff_t column, int accumulate) {
    const int vectors = panels * VECTORS_PER_PANEL;
    const float *inputs = x.data + row * x.stride;
    const float *panel = weights.data + column / STAPES_PANEL * weights.panel_stride;
    Floats sums[MOST_TILE_ROWS][FLOAT_PANELS * VECTORS_PER_PANEL];
    UNROLL for (int v = 0; v < vectors; v++) {
        Floats bias = weights.bias ? load(weights.bias + column + v * LANES) : splat(0);
        UNROLL for (int r = 0; r < rows; r++) sums[r][v] = bias;
    }
    for (ptrdiff_t input = 0; input < x.columns; input++) {
        Floats weight[FLOAT_PANELS * VECTORS_PER_PANEL];
        UNROLL for (int v = 0; v < vectors; v++) {
            weight[v] = load(panel + input * weights.row_stride + v / VECTORS_PER_PANEL * weights.panel_stride +
                             v % VECTORS_PER_PANEL * LANES);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] += inputs[r * x.stride + input] * weight[v];
        }
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            write_result(out, row + r, column + v * LANES, sums[r][v], accumulate, whole);
        }
    }
}

static void multiply_float(StapesMatrix x, StapesFloatWeights weights, StapesMatrix out, int accumulate) {
    for (ptrdiff_t first = 0, stop; first < out.rows; first = stop) {
        ptrdiff_t column = 0;
        stop = first + stapes_next_rows(out.rows - first, STAPES_BLOCK_ROWS);
        for (; column + FLOAT_PANELS * STAPES_PANEL <= out.columns; column += FLOAT_PANELS * STAPES_PANEL)
            FOR_EACH_TILE(first, stop, FLOAT_ROWS,
                          float_tile(rows, FLOAT_PANELS, 1, x, weights, out, row, column, accumulate));
        for (; column < out.columns; column += STAPES_PANEL)
            FOR_EACH_TILE(first, stop, FLOAT_ROWS, float_tile(rows, 1, 0, x, weights, out, row, column, accumulate));
    }
}
