"""The FastConformer encoder (Rekesh et al., 2023): Conformer blocks (Gulati et al., 2020) at 80 ms a frame.

Matrices are [frames, channels]. Constant factors and the batch norm are already in the weights, as `prepare` says.
"""

cimport cython

import numpy as np

from stapes.nn._attention cimport Attention
from stapes.nn._layers cimport (
    SILU, Depthwise, FeedForward, LayerNorm, activate, add_projection, planned_linear, project
)
from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport as_matrix, clear, copy, divide_up, item, require, row, some_columns, some_rows
from stapes.nn._primitives cimport Matrix, Taps
from stapes.nn._scratch cimport Plan, Workspace, take, take_padded
from stapes.nn._team cimport FEWEST_ROWS, Scratch, spread
from stapes.models.fastconformer._subsampling cimport FACTOR, Subsampling

cdef enum:
    LARGEST_SIZE = 1 << 16


@cython.final
cdef class SelfAttention:
    cdef Linear input, output
    cdef Attention attention

    def __init__(self, weights, Plan plan not None, Py_ssize_t longest, Py_ssize_t width):
        cdef Py_ssize_t n_heads = len(weights["positions"])
        require(n_heads > 0 and width % n_heads == 0, "an attention")
        self.input = planned_linear(weights["in"], plan, longest, width, 3 * width)
        self.attention = Attention(plan, n_heads, width // n_heads, longest, weights["positions"])
        self.output = planned_linear(weights["out"], plan, longest, width, width)

    cdef void add(self, Scratch scratch, Matrix x, Matrix residual) noexcept nogil:
        cdef Py_ssize_t width = x.columns
        cdef Matrix projected = take_padded(&scratch, x.rows, 3 * width), attended = take(&scratch, x.rows, width)
        cdef Matrix queries = some_columns(projected, 0, width), keys = some_columns(projected, width, width)
        project(scratch, self.input, x, projected)
        self.attention.apply(scratch, queries, keys, some_columns(projected, 2 * width, width), NULL, attended)
        add_projection(scratch, self.output, attended, residual)


cdef struct Filtering:
    Taps taps
    Matrix projected  # values, gates
    Matrix gated  # with half a filter of zeros on either side
    Matrix filtered


@cython.final
cdef class Convolution:
    """A gated projection, a depthwise convolution over time, SiLU and a projection."""

    cdef Linear input, output
    cdef Depthwise depthwise

    def __init__(self, weights, Plan plan not None, Py_ssize_t longest, Py_ssize_t width):
        self.input = planned_linear(weights["in"], plan, longest, width, 2 * width)
        self.depthwise = Depthwise(weights["depthwise"], width)
        self.output = planned_linear(weights["out"], plan, longest + self.depthwise.taps.per_line, width, width)
        require(self.depthwise.taps.lines == 1 and self.depthwise.taps.per_line % 2 == 1, "a convolution")

    cdef void add(self, Scratch scratch, Matrix x, Matrix residual) noexcept nogil:
        cdef Py_ssize_t reach = self.depthwise.taps.per_line // 2
        cdef Matrix projected = take_padded(&scratch, x.rows, 2 * x.columns)
        cdef Matrix gated = take(&scratch, x.rows + 2 * reach, x.columns), filtered = take(&scratch, x.rows, x.columns)
        cdef Filtering job = Filtering(self.depthwise.taps, projected, gated, filtered)
        project(scratch, self.input, x, projected)
        clear(some_rows(gated, 0, reach))
        clear(some_rows(gated, reach + x.rows, reach))
        spread(scratch, _gate_rows, &job, x.rows, FEWEST_ROWS)
        spread(scratch, _filter_rows, &job, x.rows, FEWEST_ROWS)
        add_projection(scratch, self.output, filtered, residual)


cdef void _gate_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Filtering* rows = <Filtering*>job
    cdef Py_ssize_t frame, width = rows.gated.columns
    for frame in range(first, first + count):
        values = row(rows.projected, frame)
        scratch.cpu.gate_sigmoid(values, values + width, row(rows.gated, frame + rows.taps.per_line // 2), width)


cdef void _filter_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Filtering* rows = <Filtering*>job
    scratch.cpu.depthwise(row(rows.gated, first), rows.taps, some_rows(rows.filtered, first, count))
    activate(scratch.cpu, SILU, some_rows(rows.filtered, first, count))


@cython.final
cdef class Block:
    cdef LayerNorm before_feed_forward1, before_attention, before_convolution, before_feed_forward2, norm
    cdef FeedForward feed_forward1, feed_forward2
    cdef SelfAttention attention
    cdef Convolution convolution

    def __init__(self, weights, Plan plan not None, Py_ssize_t longest, Py_ssize_t width):
        self.before_feed_forward1 = LayerNorm(weights["feed_forward1"]["norm"], width)
        self.feed_forward1 = FeedForward(weights["feed_forward1"], plan, longest, width, SILU)
        self.before_attention = LayerNorm(weights["attention"]["norm"], width)
        self.attention = SelfAttention(weights["attention"], plan, longest, width)
        self.before_convolution = LayerNorm(weights["convolution"]["norm"], width)
        self.convolution = Convolution(weights["convolution"], plan, longest, width)
        self.before_feed_forward2 = LayerNorm(weights["feed_forward2"]["norm"], width)
        self.feed_forward2 = FeedForward(weights["feed_forward2"], plan, longest, width, SILU)
        self.norm = LayerNorm(weights["norm"], width)

    cdef void apply(self, Scratch scratch, Matrix x) noexcept nogil:
        cdef Matrix normalized = take(&scratch, x.rows, x.columns)
        self.before_feed_forward1.apply(scratch, x, normalized)
        self.feed_forward1.add(scratch, normalized, x)
        self.before_attention.apply(scratch, x, normalized)
        self.attention.add(scratch, normalized, x)
        self.before_convolution.apply(scratch, x, normalized)
        self.convolution.add(scratch, normalized, x)
        self.before_feed_forward2.apply(scratch, x, normalized)
        self.feed_forward2.add(scratch, normalized, x)
        self.norm.apply(scratch, x, x)


@cython.final
cdef class Encoder:
    """Holds only weights, so threads may share it. Its results do not depend on `threads`."""

    cdef readonly Py_ssize_t n_mels, width, n_outputs
    cdef readonly Py_ssize_t longest  # The most frames that it takes.
    cdef Plan plan
    cdef Subsampling subsampling
    cdef float input_scale
    cdef tuple blocks
    cdef Linear output  # May be None.

    def __init__(self, weights):
        self.n_mels, self.longest, self.input_scale = weights["n_mels"], weights["longest"], weights["input_scale"]
        require(0 < self.n_mels <= LARGEST_SIZE and 0 < self.longest <= LARGEST_SIZE, "the encoder")
        self.plan = Plan()
        self.subsampling = Subsampling(weights["subsampling"], self.plan, self.n_mels, self.longest)
        self.width = self.n_outputs = self.subsampling.output.n_outputs
        self.blocks = tuple([Block(block, self.plan, self.longest, self.width) for block in weights["blocks"]])
        if weights["output"] is not None:
            self.output = planned_linear(weights["output"], self.plan, self.longest, self.width)
            self.n_outputs = self.output.n_outputs

    def encode(self, mels, Py_ssize_t threads=1):
        """[mel frames, n_mels] to [frames, n_outputs]."""
        return self.transform(self.subsample(mels, threads), threads)

    def subsample(self, const float[:, ::1] mels not None, Py_ssize_t threads=1):
        """[mel frames, n_mels] to embeddings of [frames, width], before the input scale."""
        require(0 < len(mels) <= FACTOR * self.longest and mels.shape[1] == self.n_mels, "the encoder's input")
        result = np.empty((divide_up(len(mels), FACTOR), self.width), np.float32)
        cdef float[:, ::1] out = result
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            self.subsampling.apply(workspace.scratch, as_matrix(mels), as_matrix(out))
        return result

    def transform(self, const float[:, ::1] embeddings not None, Py_ssize_t threads=1):
        """[frames, width] to [frames, n_outputs]."""
        require(0 < len(embeddings) <= self.longest and embeddings.shape[1] == self.width, "the encoder's input")
        result = np.empty((len(embeddings), self.n_outputs), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t n_blocks = len(self.blocks)
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            self._transform(workspace.scratch, as_matrix(embeddings), n_blocks, as_matrix(out))
        return result

    cdef void _transform(self, Scratch scratch, Matrix embeddings, Py_ssize_t n_blocks, Matrix out) noexcept nogil:
        cdef Matrix x = take_padded(&scratch, embeddings.rows, self.width)
        cdef Py_ssize_t frame, channel, index
        for frame in range(x.rows):
            for channel in range(x.columns):
                row(x, frame)[channel] = row(embeddings, frame)[channel] * self.input_scale
        for index in range(n_blocks):
            (<Block>item(<void*>self.blocks, index)).apply(scratch, x)
        if self.output is None:
            copy(x, out)
        else:
            project(scratch, self.output, x, out)
