/* A Hadamard rotation, which spreads a large value evenly over its block, so that it does not set a row's int8 scale. */
#pragma once

#include "vector.h"

#define BLOCK_VECTORS (STAPES_ROTATED / LANES)

/* Add to each value the one `distance` away, a power of two. */
INLINE void add_partners(const Floats *values, int distance, Floats *sums) {
    UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) {
        sums[v] = values[v] + (distance < LANES ? exchange_lanes(values[v], distance) : values[v ^ distance / LANES]);
    }
}

/* In each of three rounds, a value becomes half the sum of four, less itself. */
static void rotate(StapesMatrix x) {
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        for (ptrdiff_t at = 0; at + STAPES_ROTATED <= x.columns; at += STAPES_ROTATED) {
            float *block = x.data + row * x.stride + at;
            Floats values[BLOCK_VECTORS], twos[BLOCK_VECTORS], fours[BLOCK_VECTORS];
            UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) values[v] = load(block + v * LANES);
            UNROLL for (int round = 0; round < 3; round++) {
                add_partners(values, 1 << 2 * round, twos);
                add_partners(twos, 2 << 2 * round, fours);
                UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) values[v] = fours[v] * 0.5f - values[v];
            }
            UNROLL for (int v = 0; v < BLOCK_VECTORS; v++) store(block + v * LANES, values[v]);
        }
    }
}
