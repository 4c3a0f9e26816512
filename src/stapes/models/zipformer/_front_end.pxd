cimport cython

from stapes.nn._layers cimport Depthwise, FeedForward
from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch
from stapes.models.zipformer._basics cimport BiasNorm
from stapes.models.zipformer._state cimport Cache

cdef enum:
    RECEPTIVE_FIELD = 9  # Mel frames behind one frame of the three convolutions, which advance by two.
    REACH = 3  # Frames, and bins, that the ConvNeXt block sees on each side.


cdef inline Py_ssize_t convolved_frames(Py_ssize_t n_mel_frames) noexcept nogil:
    return (n_mel_frames - RECEPTIVE_FIELD + 2) // 2


@cython.final
cdef class Convolution2d:
    cdef Linear linear
    cdef Py_ssize_t in_bins, in_channels, out_bins, out_channels, frame_step, bin_step, padding

    cdef Matrix apply(self, Scratch* scratch, Matrix x) noexcept nogil


@cython.final
cdef class FrontEnd:
    cdef Convolution2d first, second, third
    cdef Depthwise depthwise
    cdef FeedForward pointwise
    cdef Linear output
    cdef BiasNorm norm
    cdef Cache cache

    cdef void apply(self, Scratch scratch, float* state, Matrix mels, bint starting, Matrix out) noexcept nogil
    cdef void _convolve(self, Scratch scratch, Matrix mels, Py_ssize_t first, Matrix planes) noexcept nogil
    cdef void _embed(self, Scratch scratch, Matrix planes, Matrix out) noexcept nogil
    cdef Matrix _inside(self, Matrix planes) noexcept nogil
