"""The Zipformer's small parts, which keep no state. Matrices are [frames, channels]."""

cimport cython
from libc.math cimport sqrtf

from stapes.nn._matrix cimport clear, dense, divide_up, require, row


cdef Linear planned_linear(weights, Plan plan, Py_ssize_t rows, Py_ssize_t n_inputs, Py_ssize_t n_outputs=0):
    """A layer of the given sizes, or of any output size, with room in the plan for both of its sides."""
    cdef Linear linear = Linear(weights)
    require(linear.n_inputs == n_inputs and n_outputs in (0, linear.n_outputs), "a projection")
    plan.allow(rows, max(n_inputs, linear.n_outputs))
    return linear


@cython.final
cdef class FeedForward:
    def __init__(self, weights, Plan plan not None, Py_ssize_t rows, Py_ssize_t width):
        self.expand = planned_linear(weights["in"], plan, rows, width)
        self.contract = planned_linear(weights["out"], plan, rows, self.expand.n_outputs, width)

    cdef void add(self, Run* run, Matrix x, Matrix residual) noexcept nogil:
        cdef Matrix hidden = project(run, self.expand, x, run.projected)
        swoosh_l(run, hidden)
        add_projection(run, self.contract, hidden, residual)


@cython.final
cdef class BiasNorm:
    """Scales each frame by its RMS distance from a learnt bias."""

    def __init__(self, weights, Py_ssize_t width):
        self.bias, self.gain = weights["bias"], weights["gain"]
        require(len(self.bias) == width, "a norm")

    cdef void apply(self, Run* run, Matrix x) noexcept nogil:
        cdef Py_ssize_t frame, channel
        cdef float* values
        cdef float scale
        for frame in range(x.rows):
            values = row(x, frame)
            scale = self.gain / sqrtf(run.cpu.squared_distance(values, &self.bias[0], x.columns) / x.columns)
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

    cdef Matrix apply(self, Matrix x, float* buffer) noexcept nogil:
        cdef Matrix out = dense(buffer, divide_up(x.rows, self.factor), x.columns)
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
        return out


@cython.final
cdef class Depthwise:
    """The filters of a depthwise convolution, [lines, taps, channels]."""

    def __init__(self, weights, Py_ssize_t width):
        cdef const float[:, :, ::1] filters = weights["filters"]
        cdef const float[::1] bias = weights["bias"]
        require(filters.size > 0 and filters.shape[2] == len(bias) == width, "a depthwise convolution")
        self.arrays = filters, bias
        self.taps = Taps(&filters[0, 0, 0], &bias[0], filters.shape[0], filters.shape[1], 0)
