/* The int8 matrix product, and the quantisation of its inputs. */
#pragma once

#include "inner_product.h"
#include "tiles.h"

#define GROUP_BYTES (STAPES_PANEL * STAPES_GROUP) /* one cache line */
#define PREFETCH_BYTES 4096

static void quantize_rows(StapesMatrix x, StapesInt8Rows out) {
    /* All the ranges first: each ends in a long chain of dependent steps, which then overlap. */
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        const float *values = x.data + row * x.stride;
        Floats low = {0}, high = {0};
        FOR_EACH_VECTOR(x.columns, {
            Floats value = load_first(values + at, count, 0);
            low = smaller_of(value, low);
            high = larger_of(value, high);
        });
        float below = largest_lane(-low), scale = (below + largest_lane(high)) / 255 + 1e-30f;
        out.scales[row] = scale;
        out.zero_points[row] = (scale < INFINITY ? (int32_t)(below / scale + 0.5f) : 0) + BYTE_OFFSET;
    }
    for (ptrdiff_t row = 0; row < x.rows; row++) {
        const float *values = x.data + row * x.stride;
        uint8_t *restrict bytes = out.data + row * stapes_row_bytes(x.columns);
        const float inverse = 1 / out.scales[row], zero = ROUNDER + out.zero_points[row];
        const Floats lowest = splat(ROUNDER + BYTE_OFFSET), highest = lowest + 255;
        FOR_EACH_VECTOR(x.columns, {
            Floats rounded = load_first(values + at, count, 0) * inverse + zero;
            store_low_bytes(bytes + at, (Ints)smaller_of(highest, larger_of(lowest, rounded)));
        });
    }
}

/* A live stream is bound by reading weights, which lie in the order of use. Each tile therefore fetches its share of
 * those that come next, `step` bytes per group, so that memory is busy all the time. */
typedef struct {
    uintptr_t next;
    ptrdiff_t step;
} Prefetch;

/* What turns a vector of integer sums into results. */
typedef struct {
    Bits weight_sums; /* unsigned, for damaged ones may overflow */
    Floats scales, bias;
} Columns;

INLINE Columns columns_at(StapesInt8Weights weights, ptrdiff_t at) {
    return (Columns){(Bits)load_ints(weights.sums + at), load(weights.scales + at), load(weights.bias + at)};
}

INLINE Floats dequantized(Sums sums, StapesInt8Rows x, ptrdiff_t row, Columns columns) {
    Ints exact = (Ints)((Bits)column_sums(sums) - (uint32_t)x.zero_points[row] * columns.weight_sums);
    return to_floats(exact) * (columns.scales * x.scales[row]) + columns.bias;
}

INLINE void int8_tile(int rows, int panels, int whole, StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights,
                      StapesMatrix out, ptrdiff_t row, ptrdiff_t column, int accumulate, Prefetch *prefetch) {
    const int vectors = panels * VECTORS_PER_PANEL;
    const ptrdiff_t groups = divide_up(depth, STAPES_GROUP), stride = stapes_row_bytes(depth);
    const uint8_t *inputs = x.data + row * stride;
    const int8_t *panel = weights.data + column / STAPES_PANEL * groups * GROUP_BYTES;
    Sums sums[MOST_TILE_ROWS][INT8_PANELS * VECTORS_PER_PANEL];
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = (Sums){0};
    }
    for (ptrdiff_t group = 0; group < groups; group++, inputs += STAPES_GROUP, panel += GROUP_BYTES) {
        UNROLL for (int p = 0; p < panels; p++, prefetch->next += prefetch->step) {
            __builtin_prefetch((const void *)prefetch->next, 0, 2);
        }
        Ints weight[INT8_PANELS * VECTORS_PER_PANEL];
        UNROLL for (int v = 0; v < vectors; v++) {
            weight[v] = load_ints(panel + v / VECTORS_PER_PANEL * groups * GROUP_BYTES +
                                  v % VECTORS_PER_PANEL * LANES * STAPES_GROUP);
        }
        UNROLL for (int r = 0; r < rows; r++) {
            int32_t four_inputs;
            memcpy(&four_inputs, inputs + r * stride, sizeof four_inputs);
            UNROLL for (int v = 0; v < vectors; v++) sums[r][v] = add_products(sums[r][v], weight[v], four_inputs);
        }
    }
    UNROLL for (int v = 0; v < vectors; v++) {
        const ptrdiff_t at = column + v * LANES;
        const Columns columns = columns_at(weights, at);
        UNROLL for (int r = 0; r < rows; r++) {
            write_result(out, row + r, at, dequantized(sums[r][v], x, row + r, columns), accumulate, whole);
        }
    }
}

INLINE void int8_columns(int panels, int whole, StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights,
                         StapesMatrix out, ptrdiff_t first, ptrdiff_t stop, ptrdiff_t column, int accumulate) {
    const ptrdiff_t panel_bytes = divide_up(depth, STAPES_GROUP) * GROUP_BYTES;
    Prefetch prefetch = {(uintptr_t)weights.data + (column / STAPES_PANEL + panels) * panel_bytes + PREFETCH_BYTES,
                         divide_up(GROUP_BYTES, divide_up(stop - first, INT8_ROWS))};
    FOR_EACH_TILE(first, stop, INT8_ROWS,
                  int8_tile(rows, panels, whole, x, depth, weights, out, row, column, accumulate, &prefetch));
}

static void multiply_int8(StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights, StapesMatrix out,
                          int accumulate) {
    for (ptrdiff_t first = 0, stop; first < out.rows; first = stop) {
        ptrdiff_t column = 0;
        stop = first + stapes_next_rows(out.rows - first, STAPES_BLOCK_ROWS);
        for (; column + INT8_PANELS * STAPES_PANEL <= out.columns; column += INT8_PANELS * STAPES_PANEL)
            int8_columns(INT8_PANELS, 1, x, depth, weights, out, first, stop, column, accumulate);
        for (; column < out.columns; column += STAPES_PANEL)
            int8_columns(1, 0, x, depth, weights, out, first, stop, column, accumulate);
    }
}
