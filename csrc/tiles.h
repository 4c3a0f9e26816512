/* What the two matrix products share: how rows are split into tiles, and how a tile's results are written. */
#pragma once

#include "vector.h"

/* A tile is as many rows and panels as keep their sums in registers, beside one group of weights and one input. */
#define MOST_TILE_ROWS 8

#define TILE_IF(height, n, full, ...)                                                                                 \
    if (n <= (full) && height == n) {                                                                                 \
        const int rows = n;                                                                                           \
        __VA_ARGS__;                                                                                                  \
    }

/* Run the body with `row` and a constant `rows` on each tile from `first` to `stop`. */
#define FOR_EACH_TILE(first, stop, full, ...)                                                                         \
    for (ptrdiff_t row = (first), height; row < (stop); row += height) {                                              \
        height = stapes_next_rows((stop) - row, full);                                                                \
        TILE_IF(height, 8, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 7, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 6, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 5, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 4, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 3, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 2, full, __VA_ARGS__)                                                                         \
        TILE_IF(height, 1, full, __VA_ARGS__)                                                                         \
    }

/* Write the part of a vector that lies inside the matrix. `whole` promises that all of it does. */
INLINE void write_result(StapesMatrix out, ptrdiff_t row, ptrdiff_t column, Floats value, int accumulate, int whole) {
    ptrdiff_t count = whole ? LANES : out.columns - column;
    if (count <= 0)
        return;
    float *result = out.data + row * out.stride + column;
    store_first(result, accumulate ? value + load_first(result, count, 0) : value, count);
}
