"""The convolution module: a gated projection, a depthwise convolution over time, SwooshR and a projection."""

cimport cython

from stapes.nn._layers cimport SWOOSH_R, activate, add_projection, planned_linear, project
from stapes.nn._matrix cimport clear, require, row, some_rows
from stapes.nn._primitives cimport Taps
from stapes.nn._scratch cimport Plan, take
from stapes.models.zipformer._state cimport StateLayout, keep_past, recall_past


@cython.final
cdef class Convolution:
    """Offline there is one centred filter. A stream adds a causal one to a centred one that stops at chunk edges."""

    def __init__(self, weights, Plan plan not None, StateLayout layout not None, Span longest, Py_ssize_t width):
        self.across_chunks = Depthwise(weights["across_chunks"], width)
        cdef Py_ssize_t n_taps = self.across_chunks.taps.per_line
        cdef Py_ssize_t rows = longest.n_chunks * longest.chunk + n_taps
        self.input = planned_linear(weights["in"], plan, rows, width, 2 * width)
        self.output = planned_linear(weights["out"], plan, rows, width, width)
        require(self.across_chunks.taps.lines == 1, "a convolution")
        if "within_chunk" in weights:
            self.within_chunk = Depthwise(weights["within_chunk"], width)
            self.edge_scales = weights["edge_scales"]
            require(self.within_chunk.taps.lines == 1, "a convolution")
            require(weights["edge_scales"].shape == (longest.chunk, width), "a convolution's edge scales")
        self.cache = layout.reserve(n_taps // 2 if self.within_chunk is None else n_taps - 1, width)

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix x) noexcept nogil:
        cdef Py_ssize_t frame, chunk, width = x.columns, n_past = self.cache.rows
        cdef Matrix projected = take(&scratch, x.rows, 2 * width)  # values, gates
        cdef Matrix gated = take(&scratch, x.rows + self.across_chunks.taps.per_line - 1, width)  # past, new, future
        cdef Matrix filtered = take(&scratch, x.rows, width)
        project(scratch, self.input, x, projected)
        recall_past(state, self.cache, gated)
        for frame in range(x.rows):
            values = row(projected, frame)
            scratch.cpu.gate_sigmoid(values, values + width, row(gated, n_past + frame), width)
        keep_past(state, self.cache, some_rows(gated, 0, n_past + x.rows))
        clear(some_rows(gated, n_past + x.rows, gated.rows - n_past - x.rows))
        scratch.cpu.depthwise(gated.data, self.across_chunks.taps, filtered)
        if self.within_chunk is not None:
            for chunk in range(span.n_chunks):
                frame = chunk * span.chunk
                self._add_within_chunk(
                    scratch, some_rows(gated, n_past + frame, span.chunk), some_rows(filtered, frame, span.chunk)
                )
        activate(scratch.cpu, SWOOSH_R, filtered)
        add_projection(scratch, self.output, filtered, x)

    cdef void _add_within_chunk(self, Scratch scratch, Matrix chunk, Matrix out) noexcept nogil:
        """Each frame uses only the taps that fall inside its chunk, which is often shorter than the filter."""
        cdef Taps whole = self.within_chunk.taps, taps = whole
        cdef Py_ssize_t frame, channel, first, centre = whole.per_line // 2
        cdef Matrix filtered = take(&scratch, 1, chunk.columns)
        cdef const float* scales
        for frame in range(chunk.rows):
            first = max(frame - centre, 0)
            taps.weights = whole.weights + (first - frame + centre) * chunk.columns
            taps.per_line = min(frame - centre + whole.per_line, chunk.rows) - first
            scratch.cpu.depthwise(row(chunk, first), taps, filtered)
            scales = &self.edge_scales[frame, 0]
            for channel in range(chunk.columns):
                row(out, frame)[channel] += filtered.data[channel] * scales[channel]
