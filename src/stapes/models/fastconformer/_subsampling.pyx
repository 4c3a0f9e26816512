"""Mel frames of 10 ms to embeddings of 80 ms: three convolutions that each halve time and frequency, and a projection.

A frame of a stage is a plane of [bins, channels]. The first stage's planes come to 3 MB for each second of audio, so
they are made as the next stage needs them and never leave the cache.
"""

cimport cython

from stapes.nn._layers cimport RELU, planned_linear, project
from stapes.nn._matrix cimport clear, copy, dense, divide_up, require, row, some_rows
from stapes.nn._primitives cimport Taps
from stapes.nn._scratch cimport Plan, take
from stapes.nn._team cimport spread

cdef enum:
    KERNEL = 3  # With a stride of 2 and a padding of 1, in both directions.
    FEWEST_FRAMES = 4  # For one thread, which has to compute the frame before them too.


@cython.final
cdef class Stage:
    """A convolution and ReLU. The first is a plain one on the mels; the others are depthwise, then pointwise."""

    def __init__(self, weights, Plan plan not None, Stage previous, Py_ssize_t in_bins):
        self.previous, self.in_bins, self.bins = previous, in_bins, divide_up(in_bins, 2)
        if previous is None:
            self.factor = 2
            self.linear = planned_linear(weights, plan, self.bins, KERNEL * KERNEL)
        else:
            self.factor = 2 * previous.factor
            self.depthwise = Depthwise(weights["depthwise"], previous.channels)
            self.linear = planned_linear(weights["pointwise"], plan, self.bins, previous.channels)
            require(self.depthwise.taps.lines == self.depthwise.taps.per_line == KERNEL, "the subsampling")
            plan.allow(KERNEL, (in_bins + 2) * previous.channels)
        self.channels = self.linear.n_outputs

    cdef Matrix take_window(self, Scratch* scratch) noexcept nogil:
        """The three padded planes of the previous stage that one frame sees."""
        cdef Matrix window = take(scratch, KERNEL, (self.in_bins + 2) * self.previous.channels)
        clear(window)
        return window

    cdef void compute(self, Scratch scratch, Matrix mels, Matrix* windows, Py_ssize_t frame, float* out) noexcept nogil:
        """Frames come in order. `windows` starts with this stage's, and the first frame only serves to fill them."""
        cdef Matrix plane = dense(out, self.bins, self.channels), x
        if not 0 <= frame < divide_up(mels.rows, self.factor):
            clear(plane)
            return
        if self.previous is None:
            x = self._patches(&scratch, mels, frame)
        else:
            x = self._filtered(&scratch, mels, windows, frame)
        project(scratch, self.linear, x, plane, RELU)

    cdef Matrix _patches(self, Scratch* scratch, Matrix mels, Py_ssize_t frame) noexcept nogil:
        """For each bin, the nine mels that it sees."""
        cdef Matrix patches = take(scratch, self.bins, KERNEL * KERNEL)
        cdef Py_ssize_t index, line, tap, time, mel
        cdef bint inside
        for index in range(self.bins):
            for line in range(KERNEL):
                for tap in range(KERNEL):
                    time, mel = 2 * frame + line - 1, 2 * index + tap - 1
                    inside = 0 <= time < mels.rows and 0 <= mel < mels.columns
                    row(patches, index)[line * KERNEL + tap] = row(mels, time)[mel] if inside else 0
        return patches

    cdef Matrix _filtered(self, Scratch* scratch, Matrix mels, Matrix* windows, Py_ssize_t frame) noexcept nogil:
        """Move the window on by two planes, and run the depthwise convolution over it."""
        cdef Py_ssize_t channels = self.previous.channels
        cdef Matrix window = windows[0]
        copy(some_rows(window, 2, 1), some_rows(window, 0, 1))
        self.previous.compute(scratch[0], mels, windows + 1, 2 * frame, row(window, 1) + channels)
        self.previous.compute(scratch[0], mels, windows + 1, 2 * frame + 1, row(window, 2) + channels)
        cdef Matrix filtered = take(scratch, self.bins, channels)
        cdef Taps taps = self.depthwise.taps
        taps.line_stride, taps.step = window.stride, 2 * channels
        scratch.cpu.depthwise(window.data, taps, filtered)
        return filtered


cdef struct Planes:
    void* stage
    Matrix mels, out


@cython.final
cdef class Subsampling:
    def __init__(self, weights, Plan plan not None, Py_ssize_t n_mels, Py_ssize_t longest):
        self.last = Stage(weights["first"], plan, None, n_mels)
        for stage in weights["stages"]:
            self.last = Stage(stage, plan, self.last, self.last.bins)
        require(self.last.factor == FACTOR, "the subsampling")
        self.output = planned_linear(weights["output"], plan, longest, self.last.bins * self.last.channels)

    cdef void apply(self, Scratch scratch, Matrix mels, Matrix out) noexcept nogil:
        cdef Planes planes = Planes(<void*>self.last, mels, take(&scratch, out.rows, self.output.n_inputs))
        spread(scratch, _compute_planes, &planes, out.rows, FEWEST_FRAMES)
        project(scratch, self.output, planes.out, out)


cdef void _compute_planes(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Planes* planes = <Planes*>job
    cdef Py_ssize_t frame
    cdef Matrix[2] windows
    windows[0] = (<Stage>planes.stage).take_window(&scratch)
    windows[1] = (<Stage>planes.stage).previous.take_window(&scratch)
    for frame in range(first - 1, first + count):
        (<Stage>planes.stage).compute(scratch, planes.mels, windows, frame, row(planes.out, max(frame, first)))
