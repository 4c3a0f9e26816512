"""What the transducer searches share, and the greedy one.

A step scores one frame for one hypothesis. A token is emitted and read by the predictor, and then the hypothesis moves
on by the step's duration, which only TDT predicts. It moves by at least one frame after a blank, and after as many
tokens as one frame may have.
"""

cimport cython
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy, memmove

import numpy as np

from stapes.errors import ModelError

from stapes.nn._linear cimport Int8Scratch
from stapes.nn._matrix cimport dense, require, row, some_rows
from stapes.nn._primitives cimport select_primitives
from stapes.search._top_k cimport rank_scores

cdef enum:
    # Between tokens the predictor's output is constant, so this many frames share one reading of the joiner's weights.
    # The scores after a token are wasted, and speech has a token about every five frames. TDT skips those by itself.
    LOOKAHEAD = 4


cdef class Search:
    """The state of one stream's search. It holds tokens only until they are committed."""

    def __init__(
        self,
        Head head not None,
        Py_ssize_t n_slots,
        Py_ssize_t n_rows,
        *,
        unknown=None,
        blank_penalty=0.0,
        most_symbols=1,
        HotwordGraph hotwords=None,
        suppressed=(),
    ):
        """Make room for `n_slots` hypotheses and for scoring `n_rows` at once. `unknown` acts as blank."""
        cdef Int8Scratch quantized = Int8Scratch(head.hidden_width)
        cdef Py_ssize_t slot, n_logits = head.n_tokens + head.n_durations
        self.cpu, self.head, self.hotwords, self.arrays = select_primitives(), head, hotwords, [quantized]
        self.unknown, self.blank_penalty = head.blank if unknown is None else unknown, blank_penalty
        self.suppressed = np.array(suppressed, np.int32)
        self.n_slots, self.most_symbols = n_slots, 1 if head.merges_repeats else most_symbols
        require(0 <= self.unknown < head.n_tokens, "the vocabulary")
        require(0 <= np.min(suppressed, initial=0) and np.max(suppressed, initial=0) < head.n_tokens, "the vocabulary")
        require(hotwords is None or hotwords.n_tokens == head.n_tokens, "the hotwords")
        require(0 < n_slots < 2**16 and 0 < n_rows < 2**16 and 0 < self.most_symbols < 2**16, "the search")
        self.scratch = HeadScratch(<float*>self._allocate(n_rows * head.hidden_width * sizeof(float)), quantized.rows)
        self.logits = dense(<float*>self._allocate(n_rows * n_logits * sizeof(float)), n_rows, n_logits)
        self.boosted = <float*>self._allocate(head.n_tokens * sizeof(float))
        self.hypotheses = <Hypothesis*>self._allocate(n_slots * sizeof(Hypothesis))
        states = <float*>self._allocate(n_slots * head.state_width * sizeof(float))
        for slot in range(n_slots):
            self.hypotheses[slot].state = states + slot * head.state_width
        self.hypotheses.last = head.blank
        head.predict(&head.blank, dense(states, 1, head.state_width), self.scratch)

    def advance(self, const float[:, ::1] encoded not None):
        """Search through more encoder frames."""
        cdef Py_ssize_t n_frames = encoded.shape[0]
        cdef const float[:, ::1] frames
        require(encoded.shape[1] == self.head.width, "the encoder's output")
        if n_frames:
            frames = self.head.project(encoded)
            self._make_room((n_frames + 1) * self.most_symbols)
            with nogil:
                self._advance(dense(&frames[0, 0], n_frames, frames.shape[1]))
            self.frame += n_frames

    def best(self):
        """The best hypothesis since the last commit, as (token, frame, duration, log-probability)."""
        cdef Hypothesis* best = self._best()
        cdef Emission* found = best.emissions
        return [(found[i].token, found[i].frame, found[i].duration, found[i].logprob) for i in range(best.length)]

    def commit(self, Py_ssize_t count):
        """Settle the best hypothesis's first tokens, and stop holding them."""
        require(0 <= count <= self._best().length, "a commit")
        self._forget(self._best(), count)

    cdef int _advance(self, Matrix frames) except -1 nogil:
        """Take every hypothesis past these frames, of which the first is `self.frame`."""
        raise NotImplementedError

    cdef Hypothesis* _best(self) noexcept:
        return self.hypotheses

    cdef int _score(self, Matrix frames, Matrix states) except -1 nogil:
        cdef Py_ssize_t index
        self.head.join(frames, states, some_rows(self.logits, 0, frames.rows), self.scratch)
        for index in range(frames.rows):
            row(self.logits, index)[self.head.blank] -= self.blank_penalty
            if self.suppressed.shape[0]:
                self._suppress(row(self.logits, index))
        return 0

    cdef void _suppress(self, float* logits) noexcept nogil:
        """The blank loses what the best token loses, so that a word is spelt otherwise and not left out."""
        cdef float blank = logits[self.head.blank]
        cdef Py_ssize_t index
        logits[self.head.blank] = -INFINITY
        cdef float before = self.cpu.maximum(logits, self.head.n_tokens)
        for index in range(self.suppressed.shape[0]):
            logits[self.suppressed[index]] = -INFINITY
        logits[self.head.blank] = blank - (before - self.cpu.maximum(logits, self.head.n_tokens))

    cdef float _rank(self, const float* logits, Py_ssize_t n, Ranking* best) except? -1 nogil:
        """Find the best of `n` logits, and return what to subtract from one for its log-probability."""
        cdef float normalizer = rank_scores(self.cpu, logits, n, best)
        if not isfinite(normalizer):
            with gil:
                raise ModelError("the model's scores are not numbers; its files may be damaged, so get them again")
        return normalizer

    cdef bint _is_new(self, const Hypothesis* hypothesis, int32_t token) noexcept nogil:
        """Whether a step to this token emits it."""
        if token == self.head.blank or token == self.unknown:
            return False
        return not (self.head.merges_repeats and token == hypothesis.last)

    cdef void _emit(self, Hypothesis* hypothesis, int32_t token, float logprob, int32_t duration) noexcept nogil:
        hypothesis.emissions[hypothesis.length] = Emission(hypothesis.frame, token, max(duration, 1), logprob)
        hypothesis.length += 1
        hypothesis.n_symbols += 1
        hypothesis.last = token
        if self.hotwords is not None:
            hypothesis.hotword_state = self.hotwords.follow(hypothesis.hotword_state, token)
        if duration or hypothesis.n_symbols == self.most_symbols:
            _move_on(hypothesis, duration)

    cdef void _skip(self, Hypothesis* hypothesis, int32_t token, int32_t duration) noexcept nogil:
        """Take a step that emits nothing: a blank, or a repeat, which makes the last token longer."""
        if hypothesis.length and token != self.head.blank and token != self.unknown:
            hypothesis.emissions[hypothesis.length - 1].duration += 1
        hypothesis.last = token
        _move_on(hypothesis, duration)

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


cdef inline void _move_on(Hypothesis* hypothesis, int32_t duration) noexcept nogil:
    hypothesis.frame += max(duration, 1)
    hypothesis.n_symbols = 0


@cython.final
cdef class GreedySearch(Search):
    def __init__(self, Head head not None, **rules):
        super().__init__(head, 1, 1 if head.n_durations else LOOKAHEAD, **rules)

    cdef int _advance(self, Matrix frames) except -1 nogil:
        cdef Hypothesis* hypothesis = self.hypotheses
        cdef Py_ssize_t count, state_width = self.head.state_width
        cdef int64_t first, end = self.frame + frames.rows
        cdef int32_t token
        while hypothesis.frame < end:
            first = hypothesis.frame
            count = min(end - first, self.logits.rows)
            self._score(some_rows(frames, first - self.frame, count), Matrix(hypothesis.state, count, state_width, 0))
            while hypothesis.frame < first + count:
                if self._step(row(self.logits, hypothesis.frame - first)):
                    token = hypothesis.emissions[hypothesis.length - 1].token
                    self.head.predict(&token, dense(hypothesis.state, 1, state_width), self.scratch)
                    break
        return 0

    cdef int _step(self, const float* logits) except -1 nogil:
        """Take the best token and duration, and return whether the token was emitted."""
        cdef int32_t heard = self.head.blank, duration = self._best_duration(logits + self.head.n_tokens)
        cdef float logit, normalizer = 0
        cdef Ranking best = Ranking(&logit, &heard, 1, 0)
        if not logits[heard] >= self.cpu.maximum(logits, self.head.n_tokens):  # A blank needs no softmax.
            normalizer = self._rank(logits, self.head.n_tokens, &best)
        if not self._is_new(self.hypotheses, heard):
            self._skip(self.hypotheses, heard, duration)
            return False
        cdef int32_t token = heard if self.hotwords is None else self._best_boosted(logits)
        self._emit(self.hypotheses, token, logits[token] - normalizer, duration)
        self.hypotheses.last = heard  # CTC repeats what it heard, not what a hotword put in its place.
        return True

    cdef int32_t _best_duration(self, const float* logits) noexcept nogil:
        cdef Py_ssize_t index, best = 0
        for index in range(self.head.n_durations):
            if logits[index] > logits[best]:
                best = index
        return self.head.durations[best]

    cdef int32_t _best_boosted(self, const float* logits) noexcept nogil:
        """Hotwords only choose among tokens. Against the blank they would put phrases into silence for good."""
        cdef float value
        cdef int32_t token = self.head.blank
        cdef Ranking best = Ranking(&value, &token, 1, 0)
        self.hotwords.boost(self.hypotheses.hotword_state, logits, self.boosted)
        self.boosted[self.head.blank] = self.boosted[self.unknown] = -INFINITY
        rank_scores(self.cpu, self.boosted, self.head.n_tokens, &best)
        return token
