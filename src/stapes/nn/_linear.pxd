cimport cython

from stapes.nn._primitives cimport FloatWeights, Int8Rows, Int8Weights, Matrix, Primitives


@cython.final
cdef class Linear:
    cdef readonly Py_ssize_t n_inputs, n_outputs
    cdef bint is_int8
    cdef const Primitives* cpu
    cdef FloatWeights floats
    cdef Int8Weights bytes
    cdef object arrays

    cdef void apply(self, Matrix x, Matrix out, Int8Rows scratch, bint accumulate) noexcept nogil
    cdef void multiply(self, Matrix x, Int8Rows quantized, Py_ssize_t first, Matrix out, bint accumulate) noexcept nogil


@cython.final
cdef class Int8Scratch:
    cdef Int8Rows rows
    cdef object arrays
