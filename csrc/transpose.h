/* Transposing, in squares of four by four, which every instruction set shuffles in its registers. */
#pragma once

#include "vector.h"

typedef float Four __attribute__((vector_size(16)));

INLINE void transpose_square(const float *x, ptrdiff_t x_stride, float *out, ptrdiff_t out_stride) {
    Four rows[4];
    UNROLL for (int r = 0; r < 4; r++) memcpy(&rows[r], x + r * x_stride, sizeof(Four));
    /* Interleaving the upper rows with the lower ones, twice, is a transposition. */
    UNROLL for (int round = 0; round < 2; round++) {
        Four a = rows[0], b = rows[1], c = rows[2], d = rows[3];
        rows[0] = (Four){a[0], c[0], a[1], c[1]};
        rows[1] = (Four){a[2], c[2], a[3], c[3]};
        rows[2] = (Four){b[0], d[0], b[1], d[1]};
        rows[3] = (Four){b[2], d[2], b[3], d[3]};
    }
    UNROLL for (int r = 0; r < 4; r++) memcpy(out + r * out_stride, &rows[r], sizeof(Four));
}

static void transpose(StapesMatrix x, StapesMatrix out) {
    const ptrdiff_t rows = x.rows / 4 * 4, columns = x.columns / 4 * 4;
    for (ptrdiff_t row = 0; row < rows; row += 4) {
        for (ptrdiff_t column = 0; column < columns; column += 4)
            transpose_square(x.data + row * x.stride + column, x.stride, out.data + column * out.stride + row,
                             out.stride);
    }
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        for (ptrdiff_t column = row < rows ? columns : 0; column < x.columns; column++)
            out.data[column * out.stride + row] = x.data[row * x.stride + column];
    }
}
