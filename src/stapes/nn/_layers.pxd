# Of a layer's matrices, `out` is OUT, `residual` is IN and OUT, and the others are IN. `activate` works in place.

cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix, Primitives, Taps
from stapes.nn._scratch cimport Plan
from stapes.nn._team cimport Scratch


cdef enum Activation:
    IDENTITY
    RELU
    SILU
    GELU
    SWOOSH_L  # Zipformer's two
    SWOOSH_R


cdef void activate(const Primitives* cpu, Activation activation, Matrix x) noexcept nogil
cdef Linear planned_linear(weights, Plan plan, Py_ssize_t rows, Py_ssize_t n_inputs, Py_ssize_t n_outputs=*)
cdef void project(Scratch scratch, Linear linear, Matrix x, Matrix out, Activation activation=*) noexcept nogil
cdef void add_projection(Scratch scratch, Linear linear, Matrix x, Matrix residual) noexcept nogil


@cython.final
cdef class FeedForward:
    cdef Linear expand, contract
    cdef Activation activation

    cdef void add(self, Scratch scratch, Matrix x, Matrix residual) noexcept nogil


@cython.final
cdef class LayerNorm:
    cdef const float[::1] scale, bias
    cdef float epsilon

    cdef void apply(self, Scratch scratch, Matrix x, Matrix out) noexcept nogil


@cython.final
cdef class Depthwise:
    cdef Taps taps
    cdef object arrays
