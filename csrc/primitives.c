/* One build of the primitives. CMake compiles this file once per instruction set. */
#include "primitives.h"

#include "attention_int8.h"
#include "depthwise.h"
#include "elementwise.h"
#include "multiply_float.h"
#include "multiply_int4.h"
#include "multiply_int8.h"
#include "rotate.h"
#include "transpose.h"

#define DEFINE_BUILD(set)                                                                                             \
    const StapesPrimitives stapes_##set = {                                                                           \
        .name = #set,                                                                                                 \
        .multiply_float = multiply_float,                                                                             \
        .quantize_rows = quantize_rows,                                                                               \
        .multiply_int8 = multiply_int8,                                                                               \
        .multiply_int4 = multiply_int4,                                                                               \
        .dot_rows = dot_rows,                                                                                         \
        .rotate = rotate,                                                                                             \
        .pack_keys = pack_keys,                                                                                       \
        .pack_values = pack_values,                                                                                   \
        .softmax_bytes = softmax_bytes,                                                                               \
        .depthwise = depthwise,                                                                                       \
        .transpose = transpose,                                                                                       \
        .layer_norm = layer_norm,                                                                                     \
        .relu = relu,                                                                                                 \
        .gelu = gelu,                                                                                                 \
        .leaky_softplus = leaky_softplus,                                                                             \
        .gate_sigmoid = gate_sigmoid,                                                                                 \
        .gate_tanh = gate_tanh,                                                                                       \
        .tanh_of_sum = tanh_of_sum,                                                                                   \
        .log = logarithm,                                                                                             \
        .softmax = softmax,                                                                                           \
        .maximum = maximum,                                                                                           \
        .sum_exp = sum_exp,                                                                                           \
        .squared_distance = squared_distance,                                                                         \
    }
#define EXPAND_AND_DEFINE_BUILD(set) DEFINE_BUILD(set)

EXPAND_AND_DEFINE_BUILD(INSTRUCTION_SET);
