"""Both ends of a decoder: from tokens to vectors, and from vectors to logits."""

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from stapes.models.transformer._branch cimport project_rotated
from stapes.nn._layers cimport IDENTITY, LayerNorm
from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport copy, dense, divide_up, require, row, some_columns
from stapes.nn._primitives cimport BLOCK_ROWS, GROUP, PANEL, Int8Rows, Int8Weights, Matrix
from stapes.nn._scratch cimport Plan, Workspace, take, take_quantized
from stapes.nn._team cimport Scratch, spread
from stapes.search._top_k cimport Ranking, rank_scores

cdef enum:
    RESCORED = 32


@cython.final
cdef class Table:
    """A vector for each token: float32, or 16-bit integers with a scale."""

    cdef readonly Py_ssize_t n_tokens, width
    cdef const float[:, ::1] floats
    cdef const int16_t[:, ::1] integers
    cdef const float[::1] scales
    cdef bint scaled

    def __init__(self, weights):
        self.n_tokens, self.width = weights["rows"].shape
        self.scaled = "scales" in weights
        if self.scaled:
            self.integers, self.scales = weights["rows"], weights["scales"]
            require(len(self.scales) == self.n_tokens, "a table of tokens")
        else:
            self.floats = weights["rows"]

    cdef void look_up(self, Py_ssize_t token, float* out) noexcept nogil:
        cdef Py_ssize_t index
        if not self.scaled:
            memcpy(out, &self.floats[token, 0], self.width * sizeof(float))
            return
        cdef const int16_t* integers = &self.integers[token, 0]
        cdef float scale = self.scales[token]
        for index in range(self.width):
            out[index] = integers[index] * scale


@cython.final
cdef class Embedding:
    cdef Table table
    cdef const float[:, ::1] positions
    cdef LayerNorm norm
    cdef Plan plan

    def __init__(self, weights):
        self.table, self.positions, self.plan = Table(weights["table"]), weights["positions"], Plan()
        require(self.positions.shape[1] == self.table.width > 0, "the embeddings")
        self.norm = LayerNorm(weights["norm"], self.table.width) if weights["norm"] else None

    def __call__(self, const int64_t[:, ::1] tokens not None, Py_ssize_t position):
        """From [beams, length] to [beams * length, width]."""
        cdef Py_ssize_t index, channel, token, length = tokens.shape[1], width = self.table.width
        require(tokens.size > 0 and 0 <= position <= len(self.positions) - length, "the positions")
        result = np.empty((tokens.shape[0] * length, width), np.float32)
        cdef float[:, ::1] out = result
        for index in range(len(out)):
            token = tokens[index // length, index % length]
            require(0 <= token < self.table.n_tokens, "the tokens")
            self.table.look_up(token, &out[index, 0])
            for channel in range(width):
                out[index, channel] += self.positions[position + index % length, channel]
        cdef Matrix stream = dense(&out[0, 0], len(out), width)
        cdef Workspace workspace
        if self.norm is not None:
            workspace = self.plan.borrow(1)
            with workspace:
                self.norm.apply(workspace.scratch, stream, stream)
        return result


cdef struct Scoring:
    void* shortlist
    Matrix x, logits
    Int8Rows quantized


@cython.final
cdef class Shortlist:
    """Reading a large vocabulary is most of a step. So a 4-bit copy ranks it, and only the best are scored exactly."""

    cdef Table table
    cdef Int8Weights rough
    cdef object arrays

    def __init__(self, weights):
        cdef const int8_t[:, :, :, ::1] halves = weights["weights"]
        cdef const float[::1] scales = weights["scales"], bias = weights["bias"]
        cdef const int32_t[::1] sums = weights["sums"]
        self.table, self.arrays = Table(weights["table"]), dict(weights)
        cdef Py_ssize_t panels = divide_up(self.table.n_tokens, PANEL)
        shape = (panels, divide_up(self.table.width, 2 * GROUP), PANEL, GROUP)
        require(weights["weights"].shape == shape and halves.size > 0, "a 4-bit layer")
        require(len(scales) == len(sums) == len(bias) == panels * PANEL, "a 4-bit layer")
        self.rough = Int8Weights(&halves[0, 0, 0, 0], &scales[0], &sums[0], &bias[0])

    cdef void apply(self, Scratch scratch, Matrix x, Matrix logits) noexcept nogil:
        cdef Matrix rotated = take(&scratch, x.rows, x.columns)
        cdef Scoring job = Scoring(<void*>self, x, logits, take_quantized(&scratch, x.rows, x.columns))
        copy(x, rotated)
        scratch.cpu.rotate(rotated)
        scratch.cpu.quantize_rows(rotated, job.quantized)
        spread(scratch, _score_roughly, &job, logits.columns, 4 * PANEL)
        spread(scratch, _rescore_best, &job, logits.rows, 1)


cdef void _score_roughly(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Scoring* scoring = <Scoring*>job
    cdef Int8Weights rough = (<Shortlist>scoring.shortlist).rough
    rough.data += first * divide_up(scoring.x.columns, 2 * GROUP) * GROUP
    rough.scales, rough.sums, rough.bias = rough.scales + first, rough.sums + first, rough.bias + first
    scratch.cpu.multiply_int4(scoring.quantized, scoring.x.columns, rough, some_columns(scoring.logits, first, count))


cdef void _rescore_best(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Scoring* scoring = <Scoring*>job
    cdef float[RESCORED] values
    cdef int32_t[RESCORED] tokens
    cdef Ranking best = Ranking(&values[0], &tokens[0], RESCORED, 0)
    cdef Matrix vector = take(&scratch, 1, scoring.x.columns)
    cdef Py_ssize_t index, rank
    cdef float* logits
    for index in range(first, first + count):
        logits = row(scoring.logits, index)
        rank_scores(scratch.cpu, logits, scoring.logits.columns, &best)
        for rank in range(best.count):
            (<Shortlist>scoring.shortlist).table.look_up(tokens[rank], vector.data)
            scratch.cpu.dot_rows(vector, row(scoring.x, index), logits + tokens[rank])


@cython.final
cdef class Output:
    """The final norm, and a linear layer or a shortlist."""

    cdef readonly Py_ssize_t n_tokens
    cdef Py_ssize_t width
    cdef LayerNorm norm
    cdef Linear linear
    cdef Shortlist shortlist
    cdef Plan plan

    def __init__(self, weights):
        if "shortlist" in weights:
            self.shortlist = Shortlist(weights["shortlist"])
            self.width, self.n_tokens = self.shortlist.table.width, self.shortlist.table.n_tokens
        else:
            self.linear = Linear(weights["linear"])
            self.width, self.n_tokens = self.linear.n_inputs, self.linear.n_outputs
        self.norm, self.plan = LayerNorm(weights["norm"], self.width), Plan()
        self.plan.allow(BLOCK_ROWS, self.width)

    def __call__(self, const float[:, ::1] stream not None, Py_ssize_t threads=1):
        """From [rows, width] to [rows, tokens]."""
        require(stream.shape[1] == self.width, "a decoder's output")
        result = np.empty((len(stream), self.n_tokens), np.float32)
        cdef float[:, ::1] logits = result
        cdef Py_ssize_t first = 0, count
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            while first < stream.shape[0]:
                count = min(stream.shape[0] - first, <Py_ssize_t>BLOCK_ROWS)
                self._score(
                    workspace.scratch,
                    dense(&stream[first, 0], count, self.width),
                    dense(&logits[first, 0], count, self.n_tokens),
                )
                first += count
        return result

    cdef void _score(self, Scratch scratch, Matrix stream, Matrix logits) noexcept nogil:
        cdef Matrix normalized = take(&scratch, stream.rows, stream.columns)
        self.norm.apply(scratch, stream, normalized)
        if self.shortlist is None:
            project_rotated(scratch, self.linear, normalized, logits, IDENTITY)
        else:
            self.shortlist.apply(scratch, normalized, logits)
