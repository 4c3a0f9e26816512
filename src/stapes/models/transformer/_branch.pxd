cimport cython

from stapes.nn._layers cimport Activation, LayerNorm
from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch


@cython.final
cdef class Branch:
    cdef LayerNorm norm
    cdef Linear into, out
    cdef bint norm_first
    cdef Activation activation

    cdef void open(self, Scratch scratch, Matrix stream, Matrix hidden) noexcept nogil
    cdef void close(self, Scratch scratch, Matrix hidden, Matrix stream) noexcept nogil
    cdef void feed_forward(self, Scratch scratch, Matrix stream) noexcept nogil


cdef void project_rotated(Scratch scratch, Linear linear, Matrix x, Matrix out, Activation activation) noexcept nogil
