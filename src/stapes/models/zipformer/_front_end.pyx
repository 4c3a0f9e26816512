"""Mel frames at 100 Hz to embeddings at 50 Hz: three convolutions, a ConvNeXt block and a projection.

Here a row of a matrix is one frame's plane of [bins, channels].
"""

cimport cython

from stapes.nn._layers cimport SWOOSH_L, SWOOSH_R, activate, planned_linear, project
from stapes.nn._matrix cimport clear, copy, dense, require, row, some_columns, some_rows
from stapes.nn._primitives cimport Taps
from stapes.nn._scratch cimport Plan, take
from stapes.models.zipformer._state cimport StateLayout, cached, keep_past, recall_past

cdef enum:
    KERNEL = 3
    TILE = 16  # Frames that go through the whole front end together, so that their planes stay in the cache.


@cython.final
cdef class Convolution2d:
    """A 3 by 3 convolution and SwooshR, as one matrix product per frame."""

    def __init__(self, weights, Plan plan not None, in_bins, in_channels, *, frame_step, bin_step, padding):
        self.in_bins, self.in_channels = in_bins, in_channels
        self.frame_step, self.bin_step, self.padding = frame_step, bin_step, padding
        require(in_bins + 2 * padding >= KERNEL, "the front end")
        self.out_bins = (in_bins + 2 * padding - KERNEL) // bin_step + 1
        self.linear = planned_linear(weights, plan, in_bins + 2 * padding, KERNEL * KERNEL * in_channels)
        self.out_channels = self.linear.n_outputs
        plan.allow((2 * TILE + RECEPTIVE_FIELD) * self.out_bins, self.out_channels)

    cdef Matrix apply(self, Scratch* scratch, Matrix x) noexcept nogil:
        """The result is taken from the caller's scratch memory."""
        cdef Matrix out = take(scratch, (x.rows - KERNEL) // self.frame_step + 1, self.out_bins * self.out_channels)
        # With three frames interleaved bin by bin, each output's patch is contiguous and overlaps the next one's.
        cdef Matrix strip = take(scratch, self.in_bins + 2 * self.padding, KERNEL * self.in_channels)
        cdef Matrix patches = Matrix(strip.data, self.out_bins, KERNEL * strip.columns, self.bin_step * strip.columns)
        cdef Py_ssize_t frame, line, index
        cdef Matrix unpadded = some_rows(strip, self.padding, self.in_bins), source, target
        clear(dense(strip.data, 1, strip.rows * strip.columns))
        for frame in range(out.rows):
            for line in range(KERNEL):
                source = dense(row(x, frame * self.frame_step + line), self.in_bins, self.in_channels)
                target = some_columns(unpadded, line * source.columns, source.columns)
                if self.in_channels == 1:
                    for index in range(self.in_bins):
                        target.data[index * KERNEL] = source.data[index]
                else:
                    copy(source, target)
            project(scratch[0], self.linear, patches, dense(row(out, frame), self.out_bins, self.out_channels))
        activate(scratch.cpu, SWOOSH_R, out)
        return out


@cython.final
cdef class FrontEnd:
    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Py_ssize_t n_mels):
        first, second, third = weights["convolutions"]
        self.first = Convolution2d(first, plan, n_mels, 1, frame_step=1, bin_step=1, padding=1)
        self.second = Convolution2d(
            second, plan, self.first.out_bins, self.first.out_channels, frame_step=2, bin_step=2, padding=0
        )
        self.third = Convolution2d(
            third, plan, self.second.out_bins, self.second.out_channels, frame_step=1, bin_step=2, padding=0
        )
        cdef Py_ssize_t bins = self.third.out_bins, channels = self.third.out_channels
        self.depthwise = Depthwise(weights["depthwise"], channels)
        require(self.depthwise.taps.lines == self.depthwise.taps.per_line == 2 * REACH + 1, "the ConvNeXt block")
        self.pointwise = FeedForward(weights["pointwise"], plan, TILE * bins, channels, SWOOSH_L)
        self.output = planned_linear(weights["output"], plan, TILE, bins * channels)
        self.norm = BiasNorm(weights["norm"], self.output.n_outputs)
        self.cache = layout.reserve(2 * REACH, (bins + 2 * REACH) * channels)
        plan.allow(TILE + 2 * REACH, self.cache.columns)

    cdef void apply(self, Scratch scratch, float* state, Matrix mels, bint starting, Matrix out) noexcept nogil:
        """The state holds the planes on either side of the first frame, so none is made twice."""
        cdef Matrix planes = take(&scratch, TILE + 2 * REACH, self.cache.columns)
        cdef Py_ssize_t first = 0, count
        if starting:
            self._convolve(scratch, mels, 0, some_rows(cached(state, self.cache), REACH, REACH))
        while first < out.rows:
            count = min(out.rows - first, <Py_ssize_t>TILE)
            planes.rows = count + 2 * REACH
            recall_past(state, self.cache, planes)
            self._convolve(scratch, mels, first + REACH, some_rows(planes, 2 * REACH, count))
            keep_past(state, self.cache, planes)
            self._embed(scratch, planes, some_rows(out, first, count))
            first += count
        self.norm.apply(scratch.cpu, out)

    cdef void _convolve(self, Scratch scratch, Matrix mels, Py_ssize_t first, Matrix planes) noexcept nogil:
        """Fill the planes from frame `first` on, with zeros in their margins and after the end of the input."""
        cdef Py_ssize_t count = min(planes.rows, convolved_frames(mels.rows) - first)
        clear(planes)
        if count <= 0:
            return
        cdef Matrix x = some_rows(mels, 2 * first, 2 * (count - 1) + RECEPTIVE_FIELD)
        x = self.third.apply(&scratch, self.second.apply(&scratch, self.first.apply(&scratch, x)))
        copy(x, self._inside(some_rows(planes, 0, count)))

    cdef void _embed(self, Scratch scratch, Matrix planes, Matrix out) noexcept nogil:
        """The ConvNeXt block and the projection."""
        cdef Py_ssize_t frame, count = out.rows
        cdef Py_ssize_t bins = self.third.out_bins, channels = self.third.out_channels
        cdef Matrix filtered = take(&scratch, count * bins, channels), residual = take(&scratch, count, bins * channels)
        cdef Taps taps = self.depthwise.taps
        taps.line_stride = planes.stride
        for frame in range(count):
            scratch.cpu.depthwise(row(planes, frame), taps, some_rows(filtered, frame * bins, bins))
        copy(self._inside(some_rows(planes, REACH, count)), residual)
        self.pointwise.add(scratch, filtered, dense(residual.data, count * bins, channels))
        project(scratch, self.output, residual, out)

    cdef Matrix _inside(self, Matrix planes) noexcept nogil:
        """The planes without their margins."""
        return some_columns(planes, REACH * self.third.out_channels, self.output.n_inputs)
