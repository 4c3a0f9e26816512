"""The Zipformer's small parts, which keep no state. Matrices are [frames, channels]."""

cimport cython
from libc.math cimport sqrtf

from stapes.nn._matrix cimport clear, require, row


@cython.final
cdef class BiasNorm:
    """Scales each frame by its RMS distance from a learnt bias."""

    def __init__(self, weights, Py_ssize_t width):
        self.bias, self.gain = weights["bias"], weights["gain"]
        require(len(self.bias) == width, "a norm")

    cdef void apply(self, const Primitives* cpu, Matrix x) noexcept nogil:
        cdef Py_ssize_t frame, channel
        cdef float* values
        cdef float scale
        for frame in range(x.rows):
            values = row(x, frame)
            scale = self.gain / sqrtf(cpu.squared_distance(values, &self.bias[0], x.columns) / x.columns)
            for channel in range(x.columns):
                values[channel] *= scale


@cython.final
cdef class Bypass:
    """Moves each channel a learnt part of the way from a block's input to its output."""

    def __init__(self, scale, Py_ssize_t width):
        self.scale = scale
        require(len(self.scale) == width, "a bypass")

    cdef void apply(self, Matrix original, Matrix x, Py_ssize_t upsampling, Matrix out) noexcept nogil:
        """Each frame of `x` serves `upsampling` frames of the others."""
        cdef Py_ssize_t frame, channel
        cdef const float* scale = &self.scale[0]
        cdef const float* before
        cdef const float* after
        cdef float* result
        for frame in range(out.rows):
            before, after, result = row(original, frame), row(x, frame // upsampling), row(out, frame)
            for channel in range(out.columns):
                result[channel] = before[channel] + (after[channel] - before[channel]) * scale[channel]


@cython.final
cdef class Downsample:
    """A weighted mean of each `factor` frames. The last frame fills an incomplete group."""

    def __init__(self, weights):
        self.weights = weights
        self.factor = len(self.weights)
        require(self.factor > 0, "a downsampling")

    cdef void apply(self, Matrix x, Matrix out) noexcept nogil:
        cdef Py_ssize_t frame, channel
        cdef const float* values
        cdef float* mean
        cdef float weight
        clear(out)
        for frame in range(out.rows * self.factor):
            values, mean = row(x, min(frame, x.rows - 1)), row(out, frame // self.factor)
            weight = self.weights[frame % self.factor]
            for channel in range(x.columns):
                mean[channel] += weight * values[channel]
