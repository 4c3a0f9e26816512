"""A stack of decoder layers, which reads the next tokens of several texts in one pass over its weights.

A row's result depends neither on the other texts of the pass nor on how its own text was divided among passes.
"""

cimport cython
from libc.stdint cimport uintptr_t

import numpy as np

from stapes.nn.pages import reserve

from stapes.models.transformer._branch cimport Branch
from stapes.models.transformer._heads cimport Head, attend, fill_head, head_floats, padded_bias, plan_heads, score
from stapes.nn._layers cimport planned_linear, project
from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport as_weights, copy, dense, item, require, some_columns, some_rows
from stapes.nn._primitives cimport BLOCK_ROWS, PANEL, Matrix
from stapes.nn._scratch cimport Plan, Workspace, take, take_padded
from stapes.nn._team cimport Scratch, spread


@cython.final
cdef class Memory:
    """The keys and values by which each layer attends to one piece of audio."""

    cdef Stack stack
    cdef Head first
    cdef object array

    @property
    def n_frames(self):
        return self.first.n_frames

    cdef inline Head head(self, Py_ssize_t layer, Py_ssize_t index) noexcept nogil:
        cdef Head head = self.first
        head.data += (layer * self.stack.n_heads + index) * head_floats(head)
        return head


@cython.final
cdef class Cache:
    """What the beams of one text have read. `bias` is added to every score for attending to each frame of the audio.

    A position holds each layer's key and value, then the queries of the watched heads. Those are all that it takes to
    give the heads' scores later, and they follow a hypothesis when the search moves it to another beam.
    """

    cdef readonly object array  # As the search wants it: [1, beams, 1, positions, floats].
    cdef Memory memory
    cdef const float[::1] bias
    cdef float* data
    cdef Py_ssize_t n_beams, capacity, n_floats

    def __init__(self, Memory memory not None, Py_ssize_t n_beams, Py_ssize_t capacity, bias=None):
        cdef Stack stack = memory.stack
        require(n_beams > 0 and 0 < capacity <= stack.n_positions, "a decoder's cache")
        self.memory, self.n_beams, self.capacity = memory, n_beams, capacity
        self.bias = padded_bias(bias, memory.n_frames)
        self.n_floats = stack.watched_at + len(stack.watched) * stack.head_width
        cdef Py_ssize_t size = n_beams * capacity * self.n_floats
        floats = reserve((size + PANEL,), np.dtype(np.float32))  # A product reads whole panels.
        self.array, self.data = floats[:size].reshape(1, n_beams, 1, capacity, -1), _address(floats)

    cdef inline Matrix part(self, Py_ssize_t beam, Py_ssize_t first, Py_ssize_t width) noexcept nogil:
        """Some floats of every position."""
        return Matrix(self.data + beam * self.capacity * self.n_floats + first, self.capacity, width, self.n_floats)

    def alignment(self, Py_ssize_t beam, Py_ssize_t n_positions):
        """The watched heads' scores at a beam's first positions, as [heads, positions, frames]."""
        cdef Stack stack = self.memory.stack
        require(0 <= beam < self.n_beams and 0 < n_positions <= self.capacity, "an alignment")
        cdef Py_ssize_t slot, n_frames = self.memory.n_frames
        result = np.empty((len(stack.watched), n_positions, n_frames), np.float32)
        cdef float[:, :, ::1] scores = result
        cdef Matrix queries
        cdef Workspace workspace = stack.plan.borrow(1)
        with workspace:
            for slot, (layer, head) in enumerate(stack.watched):
                queries = self.part(beam, stack.watched_at + slot * stack.head_width, stack.head_width)
                score(
                    workspace.scratch,
                    self.memory.head(layer, head),
                    some_rows(queries, 0, n_positions),
                    &self.bias[0],
                    dense(&scores[slot, 0, 0], n_positions, n_frames),
                )
        return result


# The rows of a pass that belong to one text: `length` tokens for each of its first `n_beams` beams.
cdef struct Run:
    void* cache
    Py_ssize_t first_row, n_beams, length, position


cdef struct Pass:
    void* stack
    Py_ssize_t layer, n_runs
    Run* runs
    Matrix heads  # Queries, keys and values side by side. Attention leaves its result in place of the queries.


cdef void _attend_to_texts(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Pass* step = <Pass*>job
    cdef Py_ssize_t index, beam, n_heads = (<Stack>step.stack).n_heads
    for index in range(first, first + count):
        for beam in range(step.runs[index // n_heads].n_beams):
            _attend_to_text(scratch, step, step.runs[index // n_heads], beam, index % n_heads)


cdef void _attend_to_text(Scratch scratch, Pass* step, Run run, Py_ssize_t beam, Py_ssize_t head) noexcept nogil:
    cdef Py_ssize_t index, width = (<Stack>step.stack).width, size = (<Stack>step.stack).head_width
    cdef Matrix rows = some_rows(step.heads, run.first_row + beam * run.length, run.length), query
    cdef Matrix keys = (<Cache>run.cache).part(beam, 2 * (step.layer * width + head * size), size), values = keys
    cdef Matrix weights = take(&scratch, 1, run.position + run.length)
    values.data += size
    copy(some_columns(rows, width + head * size, size), some_rows(keys, run.position, run.length))
    copy(some_columns(rows, 2 * width + head * size, size), some_rows(values, run.position, run.length))
    for index in range(run.length):
        query = some_columns(some_rows(rows, index, 1), head * size, size)
        keys.rows = weights.columns = run.position + index + 1
        scratch.cpu.dot_rows(keys, query.data, weights.data)
        scratch.cpu.softmax(weights.data, weights.columns)
        scratch.cpu.multiply_float(weights, as_weights(values), query, False)


cdef void _attend_to_audio(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    """All the beams of a text read its keys and values together."""
    cdef Pass* step = <Pass*>job
    cdef Py_ssize_t index, head, n_heads = (<Stack>step.stack).n_heads, size = (<Stack>step.stack).head_width
    cdef Matrix queries
    cdef Run run
    for index in range(first, first + count):
        run, head = step.runs[index // n_heads], index % n_heads
        queries = some_columns(some_rows(step.heads, run.first_row, run.n_beams * run.length), head * size, size)
        if (<Stack>step.stack).slots[step.layer, head] >= 0:
            _keep_queries(step, run, (<Stack>step.stack).slots[step.layer, head], queries)
        attend(scratch, (<Cache>run.cache).memory.head(step.layer, head), queries, &(<Cache>run.cache).bias[0])


cdef inline void _keep_queries(Pass* step, Run run, Py_ssize_t slot, Matrix queries) noexcept nogil:
    cdef Py_ssize_t beam, first = (<Stack>step.stack).watched_at + slot * queries.columns
    cdef Matrix kept
    for beam in range(run.n_beams):
        kept = (<Cache>run.cache).part(beam, first, queries.columns)
        copy(some_rows(queries, beam * run.length, run.length), some_rows(kept, run.position, run.length))


cdef struct Listening:
    void* memory
    Py_ssize_t layer
    Matrix heads  # Keys and values side by side.


cdef void _fill_heads(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Listening* step = <Listening*>job
    cdef Py_ssize_t index, width = step.heads.columns // 2
    cdef Head head
    for index in range(first, first + count):
        head = (<Memory>step.memory).head(step.layer, index)
        fill_head(
            scratch,
            head,
            some_columns(step.heads, index * head.width, head.width),
            some_columns(step.heads, width + index * head.width, head.width),
        )


@cython.final
cdef class Layer:
    cdef Branch attention, cross_attention, feed_forward
    cdef Linear audio

    def __init__(self, weights, Plan plan not None, Py_ssize_t width):
        self.attention = Branch(weights["attention"], plan, width, 3 * width)
        self.cross_attention = Branch(weights["cross_attention"], plan, width, width)
        self.feed_forward = Branch(weights["feed_forward"], plan, width)
        self.audio = planned_linear(weights["audio"], plan, BLOCK_ROWS, width, 2 * width)


@cython.final
cdef class Stack:
    """Any number of threads may use it at once."""

    cdef readonly Py_ssize_t width, n_positions, longest
    cdef Py_ssize_t n_layers, n_heads, head_width, watched_at
    cdef bint int8
    cdef tuple layers, watched
    cdef Py_ssize_t[:, ::1] slots  # Each head's place among the watched, or -1.
    cdef Plan plan

    def __init__(self, weights):
        self.width, self.n_heads = weights["width"], weights["n_heads"]
        self.n_positions, self.longest = weights["n_positions"], weights["longest"]
        require(0 < self.n_heads <= self.width and self.width % self.n_heads == 0, "a decoder's heads")
        require(0 < self.n_positions < 2**20 and 0 < self.longest < 2**20 and weights["layers"], "a decoder")
        self.head_width, self.plan = self.width // self.n_heads, Plan()
        self.layers = tuple([Layer(layer, self.plan, self.width) for layer in weights["layers"]])
        self.n_layers, self.int8 = len(self.layers), (<Layer>self.layers[0]).audio.is_int8
        require({(<Layer>layer).audio.is_int8 for layer in self.layers} == {self.int8}, "a decoder's precision")
        self.watched, self.watched_at = tuple(weights["watched"]), 2 * self.n_layers * self.width
        cdef Py_ssize_t slot, index, head
        self.slots = np.full((self.n_layers, self.n_heads), -1, np.intp)
        for slot, (index, head) in enumerate(self.watched):
            require(0 <= index < self.n_layers and 0 <= head < self.n_heads, "the watched heads")
            self.slots[index, head] = slot
        self.plan.allow_one(self.longest, 2 * self.width)
        self.plan.allow(self.n_positions, self.head_width)
        plan_heads(self.plan, self.longest, self.head_width)

    def listen(self, states, Py_ssize_t threads=1):
        """From the encoder's [frames, width]."""
        cdef float[:, ::1] frames = np.array(states, np.float32, order="C")
        require(0 < len(frames) <= self.longest and frames.shape[1] == self.width, "the encoder's output")
        cdef Memory memory = Memory()
        memory.stack, memory.first = self, Head(NULL, len(frames), self.head_width, self.int8)
        memory.array = _aligned(self.n_layers * self.n_heads * head_floats(memory.first))
        memory.first.data = _address(memory.array)
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            self._listen(workspace.scratch, dense(&frames[0, 0], frames.shape[0], self.width), memory)
        return memory

    cdef void _listen(self, Scratch scratch, Matrix states, Memory memory) noexcept nogil:
        cdef Listening step = Listening(<void*>memory, 0, take_padded(&scratch, states.rows, 2 * self.width))
        if self.int8:
            scratch.cpu.rotate(states)
        while step.layer < self.n_layers:
            project(scratch, (<Layer>item(<void*>self.layers, step.layer)).audio, states, step.heads)
            spread(scratch, _fill_heads, &step, self.n_heads, 1)
            step.layer += 1

    def transform(self, float[:, ::1] stream not None, list texts not None, Py_ssize_t threads=1):
        """Change embeddings in place. `texts` gives for each in turn its cache, beams, length and first position."""
        cdef Py_ssize_t index, n_rows = 0
        cdef Cache cache
        cdef bytearray room = bytearray(len(texts) * sizeof(Run))
        cdef Run* runs = <Run*><char*>room
        cdef Run run
        texts = texts.copy()  # It keeps the caches alive.
        for index, (cache, run.n_beams, run.length, run.position) in enumerate(texts):
            require(cache is not None and cache.memory.stack is self and 0 < run.n_beams <= cache.n_beams, "the beams")
            require(run.length > 0 and 0 <= run.position <= cache.capacity - run.length, "the positions")
            run.cache, run.first_row = <void*>cache, n_rows
            runs[index] = run
            n_rows += run.n_beams * run.length
        require(0 < n_rows == len(stream) and stream.shape[1] == self.width, "a decoder's input")
        heads = _aligned(n_rows * 3 * self.width)
        cdef Pass step = Pass(<void*>self, 0, len(texts), runs, dense(_address(heads), n_rows, 3 * self.width))
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            while step.layer < self.n_layers:
                self._add_layer(
                    workspace.scratch,
                    <Layer>item(<void*>self.layers, step.layer),
                    &step,
                    dense(&stream[0, 0], n_rows, self.width),
                )
                step.layer += 1

    cdef void _add_layer(self, Scratch scratch, Layer layer, Pass* step, Matrix stream) noexcept nogil:
        cdef Matrix queries = some_columns(step.heads, 0, self.width)
        layer.attention.open(scratch, stream, step.heads)
        spread(scratch, _attend_to_texts, step, self.n_heads * step.n_runs, 1)
        layer.attention.close(scratch, queries, stream)
        layer.cross_attention.open(scratch, stream, queries)
        spread(scratch, _attend_to_audio, step, self.n_heads * step.n_runs, 1)
        layer.cross_attention.close(scratch, queries, stream)
        layer.feed_forward.feed_forward(scratch, stream)


cdef _aligned(Py_ssize_t size):
    """Floats that start on a cache line and have a panel to spare."""
    floats = np.empty(size + 2 * PANEL, np.float32)
    return floats[(PANEL - <uintptr_t>_address(floats) // sizeof(float) % PANEL) % PANEL :]


cdef inline float* _address(float[::1] floats) noexcept:
    return &floats[0]
