"""A stack of transformer layers in which every frame sees every other."""

cimport cython

import numpy as np

from stapes.models.transformer._branch cimport Branch
from stapes.models.transformer._heads cimport Head, attend, fill_head, head_floats, padded_bias, plan_heads
from stapes.nn._layers cimport LayerNorm
from stapes.nn._matrix cimport dense, item, require, some_columns, some_rows
from stapes.nn._primitives cimport Matrix
from stapes.nn._scratch cimport Plan, Workspace, take, take_padded
from stapes.nn._team cimport Scratch, spread

cdef enum:
    FEWEST_ROWS = 8  # That are worth handing to another thread.


cdef struct Pass:
    void* layer
    Matrix stream
    Matrix heads  # Queries, keys and values side by side. Attention leaves its result in place of the queries.
    const float* bias


@cython.final
cdef class Layer:
    cdef Branch attention, feed_forward
    cdef Py_ssize_t n_heads

    def __init__(self, weights, Plan plan not None, Py_ssize_t width, Py_ssize_t n_heads):
        self.attention = Branch(weights["attention"], plan, width, 3 * width)
        self.feed_forward = Branch(weights["feed_forward"], plan, width)
        self.n_heads = n_heads


cdef void _project_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Pass* run = <Pass*>job
    (<Layer>run.layer).attention.open(scratch, some_rows(run.stream, first, count), some_rows(run.heads, first, count))


cdef void _attend_with_heads(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Pass* run = <Pass*>job
    cdef Py_ssize_t index, at, width = run.stream.columns
    cdef Head head = Head(
        NULL, run.stream.rows, width // (<Layer>run.layer).n_heads, (<Layer>run.layer).attention.into.is_int8
    )
    head.data = take(&scratch, 1, head_floats(head)).data
    for index in range(first, first + count):
        at = index * head.width
        fill_head(
            scratch,
            head,
            some_columns(run.heads, width + at, head.width),
            some_columns(run.heads, 2 * width + at, head.width),
        )
        attend(scratch, head, some_columns(run.heads, at, head.width), run.bias)


cdef void _finish_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Pass* run = <Pass*>job
    cdef Matrix stream = some_rows(run.stream, first, count)
    cdef Matrix attended = some_columns(some_rows(run.heads, first, count), 0, stream.columns)
    (<Layer>run.layer).attention.close(scratch, attended, stream)
    (<Layer>run.layer).feed_forward.feed_forward(scratch, stream)


@cython.final
cdef class Encoder:
    """Made from the tree of `prepare.write_encoder`. Any number of threads may use it at once."""

    cdef readonly Py_ssize_t width, longest
    cdef tuple layers
    cdef LayerNorm norm
    cdef Plan plan

    def __init__(self, weights):
        cdef Py_ssize_t n_heads = weights["n_heads"]
        self.width, self.longest, self.plan = weights["width"], weights["longest"], Plan()
        require(0 < n_heads <= self.width and self.width % n_heads == 0 and 0 < self.longest < 2**20, "an encoder")
        self.layers = tuple([Layer(layer, self.plan, self.width, n_heads) for layer in weights["layers"]])
        self.norm = LayerNorm(weights["norm"], self.width) if weights.get("norm") else None
        self.plan.allow_one(self.longest, 3 * self.width)
        plan_heads(self.plan, self.longest, self.width // n_heads)

    def transform(self, frames, bias=None, Py_ssize_t threads=1):
        """From [frames, width] to the same. `bias` is added to every score for attending to each frame."""
        result = np.array(frames, np.float32, order="C")
        cdef float[:, ::1] stream = result
        require(0 < len(stream) <= self.longest and stream.shape[1] == self.width, "an encoder's input")
        cdef const float[::1] padded = padded_bias(bias, len(stream))
        cdef Py_ssize_t n_layers = len(self.layers)
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            self._run(workspace.scratch, dense(&stream[0, 0], stream.shape[0], self.width), &padded[0], n_layers)
        return result

    cdef void _run(self, Scratch scratch, Matrix stream, const float* bias, Py_ssize_t n_layers) noexcept nogil:
        cdef Pass run = Pass(NULL, stream, take_padded(&scratch, stream.rows, 3 * self.width), bias)
        cdef Py_ssize_t index
        for index in range(n_layers):
            run.layer = item(<void*>self.layers, index)
            spread(scratch, _project_rows, &run, stream.rows, FEWEST_ROWS)
            spread(scratch, _attend_with_heads, &run, (<Layer>run.layer).n_heads, 1)
            spread(scratch, _finish_rows, &run, stream.rows, FEWEST_ROWS)
        if self.norm is not None:
            self.norm.apply(scratch, stream, stream)
