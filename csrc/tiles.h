/* What the two matrix products share: how rows are split into tiles, and how a tile's results are written. */
#pragma once

#include "vector.h"

/* Run the body with `row` and a constant `rows` on full tiles from `first` to `stop`, then on tiles of 4, 2 and 1. */
#define FOR_EACH_TILE(first, stop, full, ...)                                                                         \
    do {                                                                                                              \
        ptrdiff_t row = (first);                                                                                      \
        for (const int rows = (full); row + rows <= (stop); row += rows) {                                            \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
        for (const int rows = 4; rows < (full) && row + rows <= (stop); row += rows) {                                \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
        for (const int rows = 2; rows < (full) && row + rows <= (stop); row += rows) {                                \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
        for (const int rows = 1; row + rows <= (stop); row += rows) {                                                 \
            __VA_ARGS__;                                                                                              \
        }                                                                                                             \
    } while (0)

/* Write the part of a vector that lies inside the matrix. `whole` promises that all of it does. */
INLINE void write_result(StapesMatrix out, ptrdiff_t row, ptrdiff_t column, Floats value, int accumulate, int whole) {
    ptrdiff_t count = whole ? LANES : out.columns - column;
    if (count <= 0)
        return;
    float *result = out.data + row * out.stride + column;
    store_first(result, accumulate ? value + load_first(result, count, 0) : value, count);
}
