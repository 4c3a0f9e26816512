"""What attention and feed-forward layers have in common: a norm, a product off the residual stream, and one back."""

cimport cython

from stapes.nn._layers cimport GELU, IDENTITY, RELU, add_projection, planned_linear, project
from stapes.nn._matrix cimport copy, require, some_rows
from stapes.nn._primitives cimport BLOCK_ROWS
from stapes.nn._scratch cimport Plan, take

ACTIVATIONS = {None: IDENTITY, "relu": RELU, "gelu": GELU}


cdef void project_rotated(Scratch scratch, Linear linear, Matrix x, Matrix out, Activation activation) noexcept nogil:
    """For a layer that `weights.pack_rotated` made. It may change `x`."""
    if linear.is_int8:
        scratch.cpu.rotate(x)
    project(scratch, linear, x, out, activation)


@cython.final
cdef class Branch:
    def __init__(self, weights, Plan plan not None, Py_ssize_t width, Py_ssize_t n_hidden=0):
        """An attention states `n_hidden`, the columns that `open` gives. It hands `width` of them to `close`."""
        self.norm, self.norm_first = LayerNorm(weights["norm"], width), weights["norm_first"]
        self.into = planned_linear(weights["in"], plan, BLOCK_ROWS, width, n_hidden)
        self.out = planned_linear(weights["out"], plan, BLOCK_ROWS, width if n_hidden else self.into.n_outputs, width)
        require(weights.get("activation") in ACTIVATIONS, "an activation")
        self.activation = ACTIVATIONS[weights.get("activation")]

    cdef void open(self, Scratch scratch, Matrix stream, Matrix hidden) noexcept nogil:
        cdef Py_ssize_t first = 0
        cdef Matrix inputs = take(&scratch, min(stream.rows, <Py_ssize_t>BLOCK_ROWS), stream.columns)
        while first < stream.rows:
            inputs.rows = min(stream.rows - first, inputs.rows)
            if self.norm_first:
                self.norm.apply(scratch, some_rows(stream, first, inputs.rows), inputs)
            else:
                copy(some_rows(stream, first, inputs.rows), inputs)
            project_rotated(scratch, self.into, inputs, some_rows(hidden, first, inputs.rows), self.activation)
            first += inputs.rows

    cdef void close(self, Scratch scratch, Matrix hidden, Matrix stream) noexcept nogil:
        add_projection(scratch, self.out, hidden, stream)
        if not self.norm_first:
            self.norm.apply(scratch, stream, stream)

    cdef void feed_forward(self, Scratch scratch, Matrix stream) noexcept nogil:
        """A block of rows at a time, so that the wide hidden layer stays in the cache."""
        cdef Py_ssize_t first = 0
        cdef Matrix hidden = take(&scratch, min(stream.rows, <Py_ssize_t>BLOCK_ROWS), self.into.n_outputs)
        while first < stream.rows:
            hidden.rows = min(stream.rows - first, hidden.rows)
            self.open(scratch, some_rows(stream, first, hidden.rows), hidden)
            if self.out.is_int8:
                scratch.cpu.rotate(hidden)
            self.close(scratch, hidden, some_rows(stream, first, hidden.rows))
            first += hidden.rows
