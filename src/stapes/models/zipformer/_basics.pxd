cimport cython

from stapes.nn._primitives cimport Matrix, Primitives


@cython.final
cdef class BiasNorm:
    cdef const float[::1] bias
    cdef float gain

    cdef void apply(self, const Primitives* cpu, Matrix x) noexcept nogil


@cython.final
cdef class Bypass:
    cdef const float[::1] scale

    cdef void apply(self, Matrix original, Matrix x, Py_ssize_t upsampling, Matrix out) noexcept nogil


@cython.final
cdef class Downsample:
    cdef const float[::1] weights
    cdef Py_ssize_t factor

    cdef void apply(self, Matrix x, Matrix out) noexcept nogil
