"""A layer computes its attention weights once, and three modules apply them."""

cimport cython
from libc.string cimport memset

from stapes.nn._matrix cimport as_weights, copy, dense, divide_up, require, row, some_columns, some_rows
from stapes.nn._primitives cimport PANEL
from stapes.models.zipformer._basics cimport add_projection, planned_linear, project
from stapes.models.zipformer._memory cimport Plan, cached, keep_past, recall_past


@cython.final
cdef class AttentionWeights:
    """Softmax of query times key, plus a term that depends on the query and on the distance to the key."""

    def __init__(self, weights, Plan plan not None, Span longest, Py_ssize_t width):
        cdef Py_ssize_t rows = longest.n_chunks * longest.chunk
        self.projection = planned_linear(weights["in"], plan, rows, width)
        self.positions = weights["positions"]  # [head, dimension, key's offset from the query], padded by a panel
        self.n_heads, self.position_width = self.positions.shape[0], self.positions.shape[1]
        self.longest_chunk = longest.chunk
        require(self.positions.size > 0, "the positions")
        require(self.positions.shape[2] == longest.left + 2 * longest.chunk - 1 + PANEL, "the positions")
        self.query_width = (self.projection.n_outputs // self.n_heads - self.position_width) // 2
        require(self.query_width > 0, "the attention weights")
        self.cache = plan.reserve(self.n_heads * self.query_width, longest.left)
        plan.allow(_whole_lines(longest.left + rows), self.cache.rows)
        plan.n_attention_weights = max(
            plan.n_attention_weights, self.n_heads * rows * _whole_lines(longest.left + longest.chunk)
        )

    cdef void compute(self, Run* run, Span span, Matrix x) noexcept nogil:
        cdef Py_ssize_t head, chunk, first, all_heads = self.cache.rows
        cdef Matrix projected = project(run, self.projection, x, run.projected)  # queries, keys, position queries
        cdef Matrix keys = self._keys(run, span, some_columns(projected, all_heads, all_heads))
        cdef Matrix frames, scores, head_keys
        for head in range(self.n_heads):
            head_keys = some_rows(keys, head * self.query_width, self.query_width)
            for chunk in range(span.n_chunks):
                first = chunk * span.chunk
                frames, scores = some_rows(projected, first, span.chunk), _weights(run, span, head, chunk)
                run.cpu.multiply_float(
                    some_columns(frames, head * self.query_width, self.query_width),
                    as_weights(some_columns(head_keys, first, scores.columns)),
                    scores,
                    False,
                )
                frames = some_columns(frames, 2 * all_heads + head * self.position_width, self.position_width)
                self._normalize(run, scores, frames, head, max(span.left - span.seen - first, 0))

    cdef Matrix _keys(self, Run* run, Span span, Matrix new_keys) noexcept nogil:
        """Past and new keys as [channels, frames], the right-hand side of a product."""
        cdef Py_ssize_t frame, channel, n_frames = span.left + new_keys.rows
        cdef Matrix keys = Matrix(run.context, new_keys.columns, n_frames, _whole_lines(n_frames))
        copy(cached(run, self.cache), some_columns(keys, 0, span.left))
        for channel in range(keys.rows):
            for frame in range(new_keys.rows):
                row(keys, channel)[span.left + frame] = row(new_keys, frame)[channel]
        copy(some_columns(keys, new_keys.rows, span.left), cached(run, self.cache))
        return keys

    cdef void _normalize(
        self, Run* run, Matrix scores, Matrix queries, Py_ssize_t head, Py_ssize_t n_absent
    ) noexcept nogil:
        """Add the position term and take the softmax. The first `n_absent` keys lie before the stream began."""
        cdef Matrix table = dense(&self.positions[head, 0, 0], self.position_width, self.positions.shape[2])
        cdef Py_ssize_t frame
        for frame in range(scores.rows):
            run.cpu.multiply_float(
                some_rows(queries, frame, 1),
                as_weights(some_columns(table, self.longest_chunk - 1 - frame, scores.columns)),
                some_rows(scores, frame, 1),
                True,
            )
        for frame in range(scores.rows):
            if n_absent:
                memset(row(scores, frame), 0, n_absent * sizeof(float))
            run.cpu.softmax(row(scores, frame) + n_absent, scores.columns - n_absent)


@cython.final
cdef class SelfAttention:
    """Each head averages its own values."""

    def __init__(self, weights, Plan plan not None, Span longest, Py_ssize_t width, Py_ssize_t n_heads):
        cdef Py_ssize_t rows = longest.left + longest.n_chunks * longest.chunk
        self.input = planned_linear(weights["in"], plan, rows, width)
        self.output = planned_linear(weights["out"], plan, rows, self.input.n_outputs, width)
        self.n_heads = n_heads
        require(self.input.n_outputs % n_heads == 0, "the values")
        self.cache = plan.reserve(longest.left, self.input.n_outputs)

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil:
        cdef Matrix values = recall_past(run, self.cache, x.rows)
        project(run, self.input, x, row(values, span.left))
        keep_past(run, self.cache, values)
        add_projection(run, self.output, _attend(run, span, values, self.n_heads), x)


@cython.final
cdef class NonlinearAttention:
    """The first head averages values that a tanh has gated, and a third projection scales the result."""

    def __init__(self, weights, Plan plan not None, Span longest, Py_ssize_t width):
        cdef Py_ssize_t rows = longest.left + longest.n_chunks * longest.chunk
        self.input = planned_linear(weights["in"], plan, rows, width)
        self.output = planned_linear(weights["out"], plan, rows, self.input.n_outputs // 3, width)
        self.cache = plan.reserve(longest.left, self.output.n_inputs)

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil:
        cdef Py_ssize_t frame, channel, width = self.output.n_inputs
        cdef Matrix projected = project(run, self.input, x, run.projected)  # gates, values, scales
        cdef Matrix values = recall_past(run, self.cache, x.rows)
        for frame in range(x.rows):
            gates = row(projected, frame)
            run.cpu.gate_tanh(gates + width, gates, row(values, span.left + frame), width)
        keep_past(run, self.cache, values)
        cdef Matrix mixed = _attend(run, span, values, 1)
        for frame in range(x.rows):
            for channel in range(width):
                row(mixed, frame)[channel] *= row(projected, frame)[2 * width + channel]
        add_projection(run, self.output, mixed, x)


cdef Matrix _attend(Run* run, Span span, Matrix values, Py_ssize_t n_heads) noexcept nogil:
    """Share the channels among the first `n_heads` heads, and average each share by its head's weights."""
    cdef Matrix out = dense(run.mixed, span.n_chunks * span.chunk, values.columns), weights
    cdef Py_ssize_t head, chunk, width = values.columns // n_heads
    for head in range(n_heads):
        for chunk in range(span.n_chunks):
            weights = _weights(run, span, head, chunk)
            run.cpu.multiply_float(
                weights,
                as_weights(some_columns(some_rows(values, chunk * span.chunk, weights.columns), head * width, width)),
                some_columns(some_rows(out, chunk * span.chunk, span.chunk), head * width, width),
                False,
            )
    return out


cdef inline Matrix _weights(Run* run, Span span, Py_ssize_t head, Py_ssize_t chunk) noexcept nogil:
    """One head's weights for one chunk, as [queries, keys]."""
    cdef Py_ssize_t n_keys = span.left + span.chunk, stride = _whole_lines(n_keys)
    cdef Py_ssize_t first_row = (head * span.n_chunks + chunk) * span.chunk
    return Matrix(run.attention_weights + first_row * stride, span.chunk, n_keys, stride)


cdef inline Py_ssize_t _whole_lines(Py_ssize_t n_floats) noexcept nogil:
    """An odd number of cache lines: rows then start aligned and fall into different cache sets."""
    return (divide_up(n_floats, PANEL) | 1) * PANEL
