"""What the transducer searches share, and the greedy one."""

cimport cython
from libc.math cimport isfinite
from libc.string cimport memcpy, memmove

import numpy as np

from stapes.errors import ModelError

from stapes.nn._linear cimport Int8Scratch
from stapes.nn._matrix cimport dense, require, row, some_rows
from stapes.nn._primitives cimport select_primitives
from stapes.search._top_k cimport rank_scores
from stapes.search.transducer._head cimport NO_TOKEN

cdef enum:
    # Between tokens the decoder's output is constant, so this many frames share one reading of the joiner's weights.
    # The scores after a token are wasted, and speech has a token about every five frames.
    LOOKAHEAD = 4


cdef class Search:
    """The state of one stream's search. It holds tokens only until they are committed."""

    def __init__(self, Head head not None, Py_ssize_t n_slots, Py_ssize_t n_rows, *, unknown, blank_penalty):
        """Make room for `n_slots` hypotheses and for scoring `n_rows` at once. `unknown` acts as blank."""
        cdef Int8Scratch quantized = Int8Scratch(head.hidden_width)
        cdef Py_ssize_t slot, place
        self.cpu, self.head, self.arrays = select_primitives(), head, [quantized]
        self.unknown, self.blank_penalty = BLANK if unknown is None else unknown, blank_penalty
        require(0 <= self.unknown < head.n_tokens, "the vocabulary")
        require(0 < n_slots < 2**16 and 0 < n_rows < 2**16, "the search")
        self.n_slots, self.most_symbols = n_slots, 1
        self.scratch = Scratch(<float*>self._allocate(n_rows * head.hidden_width * sizeof(float)), quantized.rows)
        self.logits = dense(<float*>self._allocate(n_rows * head.n_tokens * sizeof(float)), n_rows, head.n_tokens)
        self.hypotheses = <Hypothesis*>self._allocate(n_slots * sizeof(Hypothesis))
        predicted = <float*>self._allocate(n_slots * head.width * sizeof(float))
        for slot in range(n_slots):
            self.hypotheses[slot].predicted = predicted + slot * head.width
        for place in range(head.context_size - 1):
            self.hypotheses[0].context[place] = NO_TOKEN
        head.predict(self.hypotheses[0].context, dense(predicted, 1, head.width), self.scratch)

    def advance(self, const float[:, ::1] encoded not None):
        """Search through more encoder frames."""
        cdef Py_ssize_t n_frames = encoded.shape[0]
        require(encoded.shape[1] == self.head.width, "the encoder's output")
        if n_frames:
            self._make_room(n_frames * self.most_symbols)
            with nogil:
                self._advance(dense(&encoded[0, 0], n_frames, self.head.width))

    def best(self):
        """The best hypothesis since the last commit, as (token, frame, log-probability) triples."""
        cdef Hypothesis* best = self._best()
        cdef Emission* emissions = best.emissions
        return [(emissions[i].token, emissions[i].frame, emissions[i].logprob) for i in range(best.length)]

    def commit(self, Py_ssize_t count):
        """Settle the best hypothesis's first tokens, and stop holding them."""
        require(0 <= count <= self._best().length, "a commit")
        self._forget(self._best(), count)

    cdef int _advance(self, Matrix encoded) except -1 nogil:
        raise NotImplementedError

    cdef Hypothesis* _best(self) noexcept:
        return self.hypotheses

    cdef int _score(self, Matrix encoded, Matrix predicted) except -1 nogil:
        cdef Py_ssize_t index
        self.head.join(encoded, predicted, some_rows(self.logits, 0, encoded.rows), self.scratch)
        for index in range(encoded.rows):
            row(self.logits, index)[BLANK] -= self.blank_penalty
        return 0

    cdef float _rank(self, const float* logits, Ranking* best) except? -1 nogil:
        """Find the best tokens, and return what to subtract from a logit for its log-probability."""
        cdef float normalizer = rank_scores(self.cpu, logits, self.logits.columns, best)
        if not isfinite(normalizer):
            with gil:
                raise ModelError("the model's scores are not numbers; its files may be damaged, so get them again")
        return normalizer

    cdef void _append(self, Hypothesis* hypothesis, int32_t token, float logprob) noexcept nogil:
        cdef Py_ssize_t last = self.head.context_size - 1
        hypothesis.emissions[hypothesis.length] = Emission(self.frame, token, logprob)
        hypothesis.length += 1
        memmove(hypothesis.context, &hypothesis.context[1], last * sizeof(int32_t))
        hypothesis.context[last] = token

    cdef void _forget(self, Hypothesis* hypothesis, Py_ssize_t count) noexcept:
        if count:
            hypothesis.length -= count
            memmove(hypothesis.emissions, hypothesis.emissions + count, hypothesis.length * sizeof(Emission))

    cdef int _make_room(self, Py_ssize_t n_emissions) except -1:
        cdef Py_ssize_t slot, needed = n_emissions + max([self.hypotheses[slot].length for slot in range(self.n_slots)])
        if needed <= self.capacity:
            return 0
        cdef int64_t[:, ::1] array = np.zeros((self.n_slots, 2 * needed * sizeof(Emission) // 8), np.int64)
        for slot in range(self.n_slots):
            hypothesis = &self.hypotheses[slot]
            if hypothesis.length:
                memcpy(&array[slot, 0], hypothesis.emissions, hypothesis.length * sizeof(Emission))
            hypothesis.emissions = <Emission*>&array[slot, 0]
        self.emission_array, self.capacity = array, 2 * needed
        return 0

    cdef void* _allocate(self, Py_ssize_t n_bytes) except NULL:
        """Zeros that last as long as this search."""
        cdef int64_t[::1] array = np.zeros(n_bytes // 8 + 1, np.int64)
        self.arrays.append(array)
        return &array[0]


@cython.final
cdef class GreedySearch(Search):
    def __init__(self, Head head not None, *, unknown=None, blank_penalty=0.0, most_symbols=1):
        super().__init__(head, 1, LOOKAHEAD, unknown=unknown, blank_penalty=blank_penalty)
        require(0 < most_symbols < 2**16, "the symbols per frame")
        self.most_symbols = most_symbols

    cdef int _advance(self, Matrix encoded) except -1 nogil:
        cdef Hypothesis* hypothesis = self.hypotheses
        cdef Py_ssize_t done = 0, n_symbols = 0, count, index, emitted, width = self.head.width
        while done < encoded.rows:
            count = min(encoded.rows - done, <Py_ssize_t>LOOKAHEAD)
            self._score(some_rows(encoded, done, count), Matrix(hypothesis.predicted, count, width, 0))
            for index in range(count):
                emitted = self._emit(row(self.logits, index))
                n_symbols += emitted
                if not emitted or n_symbols == self.most_symbols:
                    done, n_symbols = done + 1, 0
                    self.frame += 1
                if emitted:
                    self.head.predict(hypothesis.context, dense(hypothesis.predicted, 1, width), self.scratch)
                    break
        return 0

    cdef int _emit(self, const float* logits) except -1 nogil:
        """Append the best token unless it is silent, and return how many were appended."""
        cdef float logit
        cdef int32_t token
        cdef Ranking best = Ranking(&logit, &token, 1, 0)
        if logits[BLANK] >= self.cpu.maximum(logits, self.logits.columns):  # Most frames need no softmax.
            return 0
        cdef float normalizer = self._rank(logits, &best)
        if token == self.unknown:
            return 0
        self._append(self.hypotheses, token, logit - normalizer)
        return 1
