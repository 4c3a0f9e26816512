cimport cython

from stapes.nn._layers cimport Depthwise
from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch

cdef enum:
    FACTOR = 8  # Mel frames to a frame.


@cython.final
cdef class Stage:
    cdef Stage previous
    cdef Depthwise depthwise
    cdef Linear linear
    cdef Py_ssize_t factor, in_bins, bins, channels

    cdef Matrix take_window(self, Scratch* scratch) noexcept nogil
    cdef void compute(self, Scratch scratch, Matrix mels, Matrix* windows, Py_ssize_t frame, float* out) noexcept nogil
    cdef Matrix _patches(self, Scratch* scratch, Matrix mels, Py_ssize_t frame) noexcept nogil
    cdef Matrix _filtered(self, Scratch* scratch, Matrix mels, Matrix* windows, Py_ssize_t frame) noexcept nogil


@cython.final
cdef class Subsampling:
    cdef Stage last
    cdef Linear output

    cdef void apply(self, Scratch scratch, Matrix mels, Matrix out) noexcept nogil
