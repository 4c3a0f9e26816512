/* Vector primitives: all the C in stapes. They know nothing of models, keep no state and allocate nothing.
 *
 * A row's result never depends on the rows computed with it, so callers may batch their work however they like.
 * Nor does it depend on the instruction set, but for the portable build on x86, which has no fused multiply-add. */
#ifndef STAPES_PRIMITIVES_H
#define STAPES_PRIMITIVES_H

#include <stddef.h>
#include <stdint.h>

/* Weights are stored in panels of this many output columns, and int8 weights in groups of this many inputs. */
#define STAPES_PANEL 16
#define STAPES_GROUP 4
/* Rows that meet all the weights before the next rows do, few enough to stay in the second-level cache. */
#define STAPES_BLOCK_ROWS 128

/* How many rows to take next, up to `most`. The last two lots are made even, for a few rows take as long as many. */
static inline ptrdiff_t stapes_next_rows(ptrdiff_t left, ptrdiff_t most) {
    return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}
/* A rotation mixes this many neighbouring columns. */
#define STAPES_ROTATED 64

typedef struct {
    float *data;
    ptrdiff_t rows, columns;
    ptrdiff_t stride; /* floats from one row to the next; rows that are only read may overlap */
} StapesMatrix;

/* Element (input, column) is data[input * row_stride + column / PANEL * panel_stride + column % PANEL]. That covers
 * packed weights and plain matrices alike. The last panel of data and bias must be readable in full. */
typedef struct {
    const float *data;
    ptrdiff_t row_stride, panel_stride;
    const float *bias; /* may be NULL */
} StapesFloatWeights;

/* data is [panel][group][PANEL][GROUP], padded with zeros. The rest have one value per column, padded to a panel. */
typedef struct {
    const int8_t *data;
    const float *scales;
    const int32_t *sums; /* of each column's weights */
    const float *bias;
} StapesInt8Weights;

/* Room for int8 weights that are made during a pass. */
typedef struct {
    int8_t *data;
    float *scales;
    int32_t *sums;
} StapesInt8Buffers;

/* Rows as scale * (byte - zero_point). They lie `stapes_row_bytes` apart. */
typedef struct {
    uint8_t *data;
    float *scales;
    int32_t *zero_points;
} StapesInt8Rows;

/* Whole panels, and one cache line more where the rows of a tile would otherwise compete for the same cache sets. */
static inline ptrdiff_t stapes_row_bytes(ptrdiff_t columns) {
    const ptrdiff_t bytes = (columns + STAPES_PANEL - 1) / STAPES_PANEL * STAPES_PANEL;
    return bytes % 1024 ? bytes : bytes + 64;
}

/* A filter per channel, of `lines` times `per_line` taps: weights[line][tap][channel]. */
typedef struct {
    const float *weights, *bias;
    ptrdiff_t lines, per_line;
    ptrdiff_t line_stride; /* floats from one line of the input to the next */
    ptrdiff_t step;        /* floats that the filter moves on for each row of the output */
} StapesTaps;

/* An argument without a mark is IN: it is only read. */
typedef struct {
    const char *name;

    /* out = x * weights + bias, plus what out held if `accumulate`. */
    void (*multiply_float)(StapesMatrix x, StapesFloatWeights weights, StapesMatrix out /* IN, OUT */, int accumulate);
    /* Spread each row's own range over the 256 values of a byte. */
    void (*quantize_rows)(StapesMatrix x, StapesInt8Rows out /* OUT */);
    /* As multiply_float, for rows of `depth` columns. The integer sums are exact, but for one case: AVX2 saturates if
     * inputs 2i and 2i + 1 together give more than 32767, which two weights whose sum is within 128 of 0 never do. */
    void (*multiply_int8)(StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights, StapesMatrix out /* IN, OUT */,
                          int accumulate);
    /* As multiply_int8, for weights from -8 to 7. A byte holds one of an even group in its low half, and the same one
     * of the next group in its high half, each plus 8. */
    void (*multiply_int4)(StapesInt8Rows x, ptrdiff_t depth, StapesInt8Weights weights, StapesMatrix out /* OUT */);
    /* out[row] = x[row] . vector */
    void (*dot_rows)(StapesMatrix x, const float *vector, float *out /* OUT */);
    /* Multiply each whole block of ROTATED columns by a Hadamard matrix that keeps lengths and is its own inverse. */
    void (*rotate)(StapesMatrix x /* IN, OUT */);
    /* Store the mean row in `mean`, and the rows less that as weights with a column for each row. */
    void (*pack_keys)(StapesMatrix keys, float *mean /* OUT */, StapesInt8Buffers out /* OUT */);
    /* The same, as weights with an input for each row. */
    void (*pack_values)(StapesMatrix values, float *mean /* OUT */, StapesInt8Buffers out /* OUT */);
    /* The softmax of each row, with its largest value at the top of a byte. */
    void (*softmax_bytes)(StapesMatrix x, StapesInt8Rows out /* OUT */);
    /* out[row][c] = bias[c] + the sum of weights[line][tap][c] * x[line][row * step + tap * channels + c] */
    void (*depthwise)(const float *x, StapesTaps taps, StapesMatrix out /* OUT */);
    /* out[column][row] = x[row][column] */
    void (*transpose)(StapesMatrix x, StapesMatrix out /* OUT */);

    /* out = (x - mean) / sqrt(variance + epsilon) * scale + bias; out may be x */
    void (*layer_norm)(const float *x, const float *scale, const float *bias, float epsilon, float *out /* OUT */,
                       ptrdiff_t n);
    /* x = max(x, 0) */
    void (*relu)(float *x /* IN, OUT */, ptrdiff_t n);
    /* x = x * (1 + erf(x / sqrt(2))) / 2 */
    void (*gelu)(float *x /* IN, OUT */, ptrdiff_t n);
    /* x = log(1 + exp(x - shift)) - slope * x - offset */
    void (*leaky_softplus)(float *x /* IN, OUT */, ptrdiff_t n, float shift, float slope, float offset);
    /* out = x * sigmoid(gate), which is SiLU if all three are the same */
    void (*gate_sigmoid)(const float *x, const float *gate, float *out /* OUT */, ptrdiff_t n);
    /* out = x * tanh(gate) */
    void (*gate_tanh)(const float *x, const float *gate, float *out /* OUT */, ptrdiff_t n);
    /* out = tanh(a + b) */
    void (*tanh_of_sum)(const float *a, const float *b, float *out /* OUT */, ptrdiff_t n);
    /* x = log(x), for positive normal numbers */
    void (*log)(float *x /* IN, OUT */, ptrdiff_t n);
    void (*softmax)(float *x /* IN, OUT */, ptrdiff_t n);

    float (*maximum)(const float *x, ptrdiff_t n);
    /* The sum of exp(x - shift), for x up to shift. NaN if any x is. */
    float (*sum_exp)(const float *x, ptrdiff_t n, float shift);
    float (*squared_distance)(const float *a, const float *b, ptrdiff_t n);
} StapesPrimitives;

/* List the builds that this CPU runs, fastest first, and return their number: from one to four. */
int stapes_supported_primitives(const StapesPrimitives **supported);

#endif
