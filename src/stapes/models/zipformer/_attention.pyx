"""A layer computes its attention weights once, and three modules apply them."""

cimport cython
from libc.string cimport memset

from stapes.nn._layers cimport add_projection, planned_linear, project
from stapes.nn._matrix cimport as_weights, copy, dense, require, row, some_columns, some_rows
from stapes.nn._primitives cimport PANEL
from stapes.nn._scratch cimport Plan, take, take_padded
from stapes.models.zipformer._state cimport StateLayout, cached, keep_past, recall_past


@cython.final
cdef class AttentionWeights:
    """Softmax of query times key, plus a term that depends on the query and on the distance to the key."""

    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Span longest, Py_ssize_t width):
        cdef Py_ssize_t rows = longest.n_chunks * longest.chunk
        self.projection = planned_linear(weights["in"], plan, rows, width)
        self.positions = weights["positions"]  # [head, dimension, key's offset from the query], padded by a panel
        self.n_heads, self.position_width = self.positions.shape[0], self.positions.shape[1]
        self.longest_chunk = longest.chunk
        require(self.positions.size > 0, "the positions")
        require(self.positions.shape[2] == longest.left + 2 * longest.chunk - 1 + PANEL, "the positions")
        self.query_width = (self.projection.n_outputs // self.n_heads - self.position_width) // 2
        require(self.query_width > 0, "the attention weights")
        self.cache = layout.reserve(self.n_heads * self.query_width, longest.left)
        plan.allow(self.cache.rows, longest.left + rows)
        plan.allow_one(self.n_heads * rows, longest.left + longest.chunk)

    cdef void compute(self, Scratch scratch, float* state, Span span, Matrix x, Matrix weights) noexcept nogil:
        """`weights` is [heads * frames, keys of a chunk]."""
        cdef Py_ssize_t head, chunk, first, all_heads = self.cache.rows
        cdef Matrix projected = take(&scratch, x.rows, self.projection.n_outputs)  # queries, keys, position queries
        cdef Matrix keys = take_padded(&scratch, all_heads, span.left + x.rows)
        project(scratch, self.projection, x, projected)
        self._join_keys(scratch, state, some_columns(projected, all_heads, all_heads), keys)
        cdef Matrix frames, scores, head_keys
        for head in range(self.n_heads):
            head_keys = some_rows(keys, head * self.query_width, self.query_width)
            for chunk in range(span.n_chunks):
                first = chunk * span.chunk
                frames, scores = some_rows(projected, first, span.chunk), _of_chunk(weights, span, head, chunk)
                scratch.cpu.multiply_float(
                    some_columns(frames, head * self.query_width, self.query_width),
                    as_weights(some_columns(head_keys, first, scores.columns)),
                    scores,
                    False,
                )
                frames = some_columns(frames, 2 * all_heads + head * self.position_width, self.position_width)
                self._normalize(scratch, scores, frames, head, max(span.left - span.seen - first, 0))

    cdef void _join_keys(self, Scratch scratch, float* state, Matrix new_keys, Matrix keys) noexcept nogil:
        """Past and new keys as [channels, frames], the right-hand side of a product."""
        cdef Matrix past = cached(state, self.cache)
        copy(past, some_columns(keys, 0, past.columns))
        scratch.cpu.transpose(new_keys, some_columns(keys, past.columns, new_keys.rows))
        copy(some_columns(keys, new_keys.rows, past.columns), past)

    cdef void _normalize(
        self, Scratch scratch, Matrix scores, Matrix queries, Py_ssize_t head, Py_ssize_t n_absent
    ) noexcept nogil:
        """Add the position term and take the softmax. The first `n_absent` keys lie before the stream began."""
        cdef Matrix table = dense(&self.positions[head, 0, 0], self.position_width, self.positions.shape[2])
        cdef Py_ssize_t frame
        for frame in range(scores.rows):
            scratch.cpu.multiply_float(
                some_rows(queries, frame, 1),
                as_weights(some_columns(table, self.longest_chunk - 1 - frame, scores.columns)),
                some_rows(scores, frame, 1),
                True,
            )
        for frame in range(scores.rows):
            if n_absent:
                memset(row(scores, frame), 0, n_absent * sizeof(float))
            scratch.cpu.softmax(row(scores, frame) + n_absent, scores.columns - n_absent)


@cython.final
cdef class SelfAttention:
    """Each head averages its own values."""

    def __init__(
        self,
        weights,
        Plan plan not None,
        StateLayout layout not None,
        Span longest,
        Py_ssize_t width,
        Py_ssize_t n_heads,
    ):
        cdef Py_ssize_t rows = longest.left + longest.n_chunks * longest.chunk
        self.input = planned_linear(weights["in"], plan, rows, width)
        self.output = planned_linear(weights["out"], plan, rows, self.input.n_outputs, width)
        self.n_heads = n_heads
        require(self.input.n_outputs % n_heads == 0, "the values")
        self.cache = layout.reserve(longest.left, self.input.n_outputs)

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix weights, Matrix x) noexcept nogil:
        cdef Matrix values = take(&scratch, span.left + x.rows, self.input.n_outputs)
        cdef Matrix attended = take(&scratch, x.rows, values.columns)
        recall_past(state, self.cache, values)
        project(scratch, self.input, x, some_rows(values, span.left, x.rows))
        keep_past(state, self.cache, values)
        _attend(scratch, span, weights, values, self.n_heads, attended)
        add_projection(scratch, self.output, attended, x)


@cython.final
cdef class NonlinearAttention:
    """The first head averages values that a tanh has gated, and a third projection scales the result."""

    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Span longest, Py_ssize_t width):
        cdef Py_ssize_t rows = longest.left + longest.n_chunks * longest.chunk
        self.input = planned_linear(weights["in"], plan, rows, width)
        self.output = planned_linear(weights["out"], plan, rows, self.input.n_outputs // 3, width)
        self.cache = layout.reserve(longest.left, self.output.n_inputs)

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix weights, Matrix x) noexcept nogil:
        cdef Py_ssize_t frame, channel, width = self.output.n_inputs
        cdef Matrix projected = take(&scratch, x.rows, self.input.n_outputs)  # gates, values, scales
        cdef Matrix values = take(&scratch, span.left + x.rows, width), attended = take(&scratch, x.rows, width)
        project(scratch, self.input, x, projected)
        recall_past(state, self.cache, values)
        for frame in range(x.rows):
            gates = row(projected, frame)
            scratch.cpu.gate_tanh(gates + width, gates, row(values, span.left + frame), width)
        keep_past(state, self.cache, values)
        _attend(scratch, span, weights, values, 1, attended)
        for frame in range(x.rows):
            for channel in range(width):
                row(attended, frame)[channel] *= row(projected, frame)[2 * width + channel]
        add_projection(scratch, self.output, attended, x)


cdef void _attend(
    Scratch scratch, Span span, Matrix weights, Matrix values, Py_ssize_t n_heads, Matrix out
) noexcept nogil:
    """Share the channels among the first `n_heads` heads, and average each share by its head's weights."""
    cdef Py_ssize_t head, chunk, width = values.columns // n_heads
    for head in range(n_heads):
        for chunk in range(span.n_chunks):
            scratch.cpu.multiply_float(
                _of_chunk(weights, span, head, chunk),
                as_weights(some_columns(some_rows(values, chunk * span.chunk, weights.columns), head * width, width)),
                some_columns(some_rows(out, chunk * span.chunk, span.chunk), head * width, width),
                False,
            )


cdef inline Matrix _of_chunk(Matrix weights, Span span, Py_ssize_t head, Py_ssize_t chunk) noexcept nogil:
    """One head's weights for one chunk, as [queries, keys]."""
    return some_rows(weights, (head * span.n_chunks + chunk) * span.chunk, span.chunk)
