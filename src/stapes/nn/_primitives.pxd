# The declarations of csrc/primitives.h, which documents them.

from libc.stdint cimport int8_t, int32_t, uint8_t

cdef extern from "primitives.h" nogil:
    enum:
        PANEL "STAPES_PANEL"
        GROUP "STAPES_GROUP"
        BLOCK_ROWS "STAPES_BLOCK_ROWS"

    ctypedef struct Matrix "StapesMatrix":
        float* data
        Py_ssize_t rows
        Py_ssize_t columns
        Py_ssize_t stride

    ctypedef struct FloatWeights "StapesFloatWeights":
        const float* data
        Py_ssize_t row_stride
        Py_ssize_t panel_stride
        const float* bias

    ctypedef struct Int8Weights "StapesInt8Weights":
        const int8_t* data
        const float* scales
        const int32_t* sums
        const float* bias

    ctypedef struct Int8Buffers "StapesInt8Buffers":
        int8_t* data
        float* scales
        int32_t* sums

    ctypedef struct Int8Rows "StapesInt8Rows":
        uint8_t* data
        float* scales
        int32_t* zero_points

    ctypedef struct Taps "StapesTaps":
        const float* weights
        const float* bias
        Py_ssize_t lines
        Py_ssize_t per_line
        Py_ssize_t line_stride
        Py_ssize_t step

    ctypedef struct Primitives "StapesPrimitives":
        const char* name
        void (*multiply_float)(Matrix x, FloatWeights weights, Matrix out, bint accumulate) noexcept nogil
        void (*quantize_rows)(Matrix x, Int8Rows out) noexcept nogil
        void (*multiply_int8)(
            Int8Rows x, Py_ssize_t depth, Int8Weights weights, Matrix out, bint accumulate
        ) noexcept nogil
        void (*multiply_int4)(Int8Rows x, Py_ssize_t depth, Int8Weights weights, Matrix out) noexcept nogil
        void (*dot_rows)(Matrix x, const float* vector, float* out) noexcept nogil
        void (*rotate)(Matrix x) noexcept nogil
        void (*pack_keys)(Matrix keys, float* mean, Int8Buffers out) noexcept nogil
        void (*pack_values)(Matrix values, float* mean, Int8Buffers out) noexcept nogil
        void (*softmax_bytes)(Matrix x, Int8Rows out) noexcept nogil
        void (*depthwise)(const float* x, Taps taps, Matrix out) noexcept nogil
        void (*transpose)(Matrix x, Matrix out) noexcept nogil
        void (*layer_norm)(
            const float* x, const float* scale, const float* bias, float epsilon, float* out, Py_ssize_t n
        ) noexcept nogil
        void (*relu)(float* x, Py_ssize_t n) noexcept nogil
        void (*gelu)(float* x, Py_ssize_t n) noexcept nogil
        void (*leaky_softplus)(float* x, Py_ssize_t n, float shift, float slope, float offset) noexcept nogil
        void (*gate_sigmoid)(const float* x, const float* gate, float* out, Py_ssize_t n) noexcept nogil
        void (*gate_tanh)(const float* x, const float* gate, float* out, Py_ssize_t n) noexcept nogil
        void (*tanh_of_sum)(const float* a, const float* b, float* out, Py_ssize_t n) noexcept nogil
        void (*log)(float* x, Py_ssize_t n) noexcept nogil
        void (*softmax)(float* x, Py_ssize_t n) noexcept nogil
        float (*maximum)(const float* x, Py_ssize_t n) noexcept nogil
        float (*sum_exp)(const float* x, Py_ssize_t n, float shift) noexcept nogil
        float (*squared_distance)(const float* a, const float* b, Py_ssize_t n) noexcept nogil

    Py_ssize_t next_rows "stapes_next_rows"(Py_ssize_t left, Py_ssize_t most)
    Py_ssize_t row_bytes "stapes_row_bytes"(Py_ssize_t columns)
    int stapes_supported_primitives(const Primitives** supported)


cdef const Primitives* select_primitives() except NULL
