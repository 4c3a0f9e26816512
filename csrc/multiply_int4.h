/* The product of int8 rows and 4-bit weights, for a matrix so large that reading it is all that takes time. */
#pragma once

#include "multiply_int8.h"

/* Taking bytes apart needs registers too, which only AVX-512 has to spare beside a full tile. */
enum { INT4_ROWS = LANES == 16 || INT8_ROWS < 4 ? INT8_ROWS : 4 };

typedef int8_t SignedBytes __attribute__((vector_size(LANES * 4)));

/* The low or the high half of each byte, less 8. */
INLINE Ints halves(Ints bytes, int high) { return (Ints)((SignedBytes)((Bits)bytes >> 4 * high & 0x0f0f0f0f) - 8); }

INLINE void int4_tile(int rows, int panels, StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights,
                      StapesMatrix out, ptrdiff_t row, ptrdiff_t column) {
    const int vectors = panels * VECTORS_PER_PANEL;
    const ptrdiff_t lines = divide_up(depth, 2 * STAPES_GROUP), stride = stapes_row_bytes(depth);
    const uint8_t *inputs = x.data + row * stride;
    const int8_t *panel = weights.data + column / STAPES_PANEL * lines * GROUP_BYTES;
    uintptr_t next = (uintptr_t)panel + panels * lines * GROUP_BYTES + PREFETCH_BYTES;
    Sums sums[MOST_TILE_ROWS][INT8_PANELS * VECTORS_PER_PANEL];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (Sums){0};
    }
    for (ptrdiff_t line = 0; line < lines; line++, panel += GROUP_BYTES) {
        UNROLL for (int p = 0; p < panels; p++, next += GROUP_BYTES) __builtin_prefetch((const void *)next, 0, 2);
        UNROLL for (int high = 0; high < 2; high++, inputs += STAPES_GROUP) {
            UNROLL for (int v = 0; v < vectors; v++) {
                const int8_t *bytes = panel + v / VECTORS_PER_PANEL * lines * GROUP_BYTES;
                const Ints weight = halves(load_ints(bytes + v % VECTORS_PER_PANEL * LANES * STAPES_GROUP), high);
                UNROLL for (int r = 0; r < rows; r++) {
                    int32_t four_inputs;
                    memcpy(&four_inputs, inputs + r * stride, sizeof four_inputs);
                    sums[r][v] = add_products(sums[r][v], weight, four_inputs);
                }
            }
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        const ptrdiff_t at = column + v * LANES;
        const Columns columns = columns_at(weights, at);
        UNROLL for (int r = 0; r < rows; r++) {
            write_result(out, row + r, at, dequantized(sums[r][v], x, row + r, columns), 0, 0);
        }
    }
}

static void multiply_int4(StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights, StapesMatrix out) {
    ptrdiff_t column = 0;
    for (; column + INT8_PANELS * STAPES_PANEL <= out.columns; column += INT8_PANELS * STAPES_PANEL)
        FOR_EACH_TILE(0, out.rows, INT4_ROWS, int4_tile(rows, INT8_PANELS, x, depth, weights, out, row, column));
    for (; column < out.columns; column += STAPES_PANEL)
        FOR_EACH_TILE(0, out.rows, INT4_ROWS, int4_tile(rows, 1, x, depth, weights, out, row, column));
}
