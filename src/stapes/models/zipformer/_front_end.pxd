cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.models.zipformer._basics cimport BiasNorm, Depthwise, FeedForward
from stapes.models.zipformer._memory cimport Cache, Run

cdef enum:
    RECEPTIVE_FIELD = 9  # Mel frames behind one frame of the three convolutions, which advance by two.
    REACH = 3  # Frames, and bins, that the ConvNeXt block sees on each side.


cdef inline Py_ssize_t convolved_frames(Py_ssize_t n_mel_frames) noexcept nogil:
    return (n_mel_frames - RECEPTIVE_FIELD + 2) // 2


@cython.final
cdef class Convolution2d:
    cdef Linear linear
    cdef Py_ssize_t in_bins, in_channels, out_bins, out_channels, frame_step, bin_step, padding

    cdef Matrix apply(self, Run* run, Matrix x, float* buffer) noexcept nogil


@cython.final
cdef class FrontEnd:
    cdef Convolution2d first, second, third
    cdef Depthwise depthwise
    cdef FeedForward pointwise
    cdef Linear output
    cdef BiasNorm norm
    cdef Cache cache

    cdef Matrix apply(self, Run* run, Matrix mels, Py_ssize_t n_frames, bint starting) noexcept nogil
    cdef void _convolve(self, Run* run, Matrix mels, Py_ssize_t first, Matrix planes) noexcept nogil
    cdef Matrix _convnext(self, Run* run, Matrix planes) noexcept nogil
    cdef Matrix _inside(self, Matrix planes) noexcept nogil
