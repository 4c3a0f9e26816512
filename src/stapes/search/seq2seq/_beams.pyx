"""The hypotheses of a beam search, scored as NeMo scores them.

A hypothesis lives in a row, which is also its row of the decoder's cache. It stays there for as long as it survives,
so only the second and later children of one parent move, and they take the rows of hypotheses that were dropped.
"""

cimport cython
from libc.math cimport pow
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

from stapes.errors import ArgumentError, ModelError

from stapes.search.seq2seq._scorer cimport Scorer
from stapes.search._top_k cimport Ranking, offer

cdef enum:
    LOOP_COPIES = 3  # A loop is at least this many copies of something, and this many tokens in all.
    LOOP_TOKENS = 16
    NOBODY = -1

cdef enum State:
    LIVE
    ENDED
    LOOPED

cdef packed struct Beam:
    double score  # The sum of its gated log-probabilities.
    float end_logprob
    int32_t length
    int32_t state

BEAM = np.dtype([("score", "f8"), ("end_logprob", "f4"), ("length", "i4"), ("state", "i4")])


@cython.final
cdef class Beams:
    cdef readonly object next_tokens
    cdef readonly bint forked
    cdef Scorer scorer
    cdef Py_ssize_t width, count, n_steps, prompt_length, max_tokens, usual_tokens
    cdef double length_penalty
    cdef int32_t[::1] order  # The rows of the `count` hypotheses, best first.
    # By row:
    cdef Beam[::1] beams
    cdef int32_t[:, ::1] texts
    cdef float[:, ::1] logprobs
    cdef int32_t[:, ::1] fed  # What the cache has read. Unlike `texts`, it goes on after a hypothesis ends.
    cdef int32_t[::1] cache_source
    cdef int64_t[::1] next_view
    cdef uint8_t[::1] taken
    # By candidate, which is its parent's row * width + its rank among the parent's children:
    cdef int32_t[::1] candidate_tokens
    cdef float[::1] candidate_gains, candidate_logprobs
    # By rank among the candidates that survive:
    cdef int32_t[::1] chosen
    cdef float[::1] chosen_keys

    def __init__(
        self,
        Py_ssize_t width,
        Scorer scorer not None,
        Py_ssize_t prompt_length,
        Py_ssize_t max_tokens,
        Py_ssize_t usual_tokens,
        double length_penalty,
    ):
        if width < 1 or max_tokens < 1 or not 0 <= prompt_length < 2**31:
            raise ValueError("a search needs at least one beam and room for one token")
        self.scorer, self.width, self.count = scorer, width, 1
        self.prompt_length, self.max_tokens, self.usual_tokens = prompt_length, max_tokens, usual_tokens
        self.length_penalty = length_penalty
        self.beams = np.zeros(width, BEAM)
        self.order, self.cache_source, self.chosen = np.zeros((3, width), np.int32)
        self.texts, self.fed = np.zeros((2, width, max_tokens), np.int32)
        self.logprobs = np.zeros((width, max_tokens), np.float32)
        self.next_view = self.next_tokens = np.zeros(width, np.int64)
        self.taken = np.zeros(width, np.uint8)
        self.candidate_tokens = np.zeros(width * width, np.int32)
        self.candidate_gains, self.candidate_logprobs = np.zeros((2, width * width), np.float32)
        self.chosen_keys = np.zeros(width, np.float32)

    def extend(self, float[:, ::1] scores not None):
        """Choose the next tokens from `[width, vocabulary]` logits, or one row at first. Return whether to go on."""
        cdef Py_ssize_t n_rows = self.width if self.n_steps else 1
        if scores.shape[0] != n_rows or scores.shape[1] != self.scorer.n_vocabulary:
            raise ModelError(f"the decoder gave {scores.shape[0]} rows of {scores.shape[1]} scores; use other files")
        if self.n_steps == self.max_tokens:
            return False
        cdef bint goes_on
        with nogil:
            self._choose(&scores[0, 0])
            self._assign_rows()
            self._grow()
            self._plan_step()
            goes_on = self.n_steps < self.max_tokens and self._outcome_is_open()
        return goes_on

    def copy_forks(self, uint8_t[:, :, :, :, ::1] cache not None):
        """Give each moved hypothesis its parent's rows of a `[planes, width, heads, positions, bytes]` cache."""
        cdef Py_ssize_t n_fed = self.n_steps - 1, filled = self.prompt_length + n_fed
        if not self.forked:
            return
        if cache.shape[1] != self.width or cache.shape[3] < filled or cache.shape[4] == 0:
            raise ModelError(f"the decoder's cache does not hold {self.width} beams of {filled} tokens")
        cdef Py_ssize_t row, source, shared, start, plane, head
        with nogil:
            for row in range(self.width):
                source = self.cache_source[row]
                if source == row:
                    continue
                # Beams differ mostly in their last few tokens, and what the row knew before those still holds.
                shared = 0
                while shared < n_fed and self.fed[row, shared] == self.fed[source, shared]:
                    shared += 1
                start = self.prompt_length + shared if n_fed else 0
                if start == filled:
                    continue
                memcpy(&self.fed[row, 0], &self.fed[source, 0], n_fed * sizeof(int32_t))
                for plane in range(cache.shape[0]):
                    for head in range(cache.shape[2]):
                        memcpy(
                            &cache[plane, row, head, start, 0],
                            &cache[plane, source, head, start, 0],
                            (filled - start) * cache.shape[4],
                        )

    def best(self):
        """The winner's tokens, their log-probabilities and its end's, whether it looped or was capped, and its row."""
        cdef Py_ssize_t row = self.order[0], rank
        for rank in range(1, self.count):
            if self._key(self.order[rank], 0) > self._key(row, 0):
                row = self.order[rank]
        cdef Beam beam = self.beams[row]
        cdef Py_ssize_t length = beam.length
        cdef Py_ssize_t kept = _before_loop(&self.texts[row, 0], length) if beam.state != ENDED else length
        return (
            tuple(np.asarray(self.texts[row])[:kept].tolist()),
            tuple(np.asarray(self.logprobs[row])[:kept].tolist()),
            beam.end_logprob,
            kept < length,
            beam.state == LIVE,
            row,
        )

    cdef inline double _length_term(self, Py_ssize_t length) noexcept nogil:
        return pow((6.0 + self.prompt_length + length) / 6, self.length_penalty)

    cdef inline double _key(self, Py_ssize_t row, float gain) noexcept nogil:
        return (self.beams[row].score + gain) / self._length_term(self.beams[row].length)

    cdef int _choose(self, float* scores) except -1 nogil:
        """Rank every live hypothesis's best children together with the hypotheses that have ended."""
        cdef Ranking survivors = Ranking(&self.chosen_keys[0], &self.chosen[0], self.width, 0), children
        cdef Py_ssize_t rank, row, first, candidate
        for rank in range(self.count):
            row = self.order[rank]
            first = row * self.width
            if self.beams[row].state != LIVE:
                offer(&survivors, <float>self._key(row, 0), <int32_t>first)
                continue
            children = Ranking(&self.candidate_gains[first], &self.candidate_tokens[first], self.width, 0)
            self.scorer.rank(
                scores + row * self.scorer.n_vocabulary,
                &self.texts[row, 0],
                self.n_steps,
                &children,
                &self.candidate_logprobs[first],
            )
            for candidate in range(first, first + children.count):
                offer(&survivors, <float>self._key(row, self.candidate_gains[candidate]), <int32_t>candidate)
        if survivors.count == 0:
            with gil:
                raise ArgumentError("the options forbid every token; relax them, so that the text can end")
        self.count = survivors.count
        return 0

    cdef void _assign_rows(self) noexcept nogil:
        """Fill `order`, and copy each parent to the rows of its further children."""
        cdef Py_ssize_t rank, parent, row
        for row in range(self.width):
            self.taken[row] = False
            self.order[row] = NOBODY
            self.cache_source[row] = <int32_t>row if self.n_steps else 0  # Only the first row has read the prompt.
        for rank in range(self.count):
            parent = self.chosen[rank] // self.width
            if not self.taken[parent]:
                self.taken[parent] = True
                self.order[rank] = <int32_t>parent
        self.forked = self.width > 1 and self.n_steps == 0
        row = 0
        for rank in range(self.count):
            if self.order[rank] != NOBODY:
                continue
            while self.taken[row]:
                row += 1
            parent = self.chosen[rank] // self.width
            self.taken[row] = True
            self.order[rank] = <int32_t>row
            self.beams[row] = self.beams[parent]
            memcpy(&self.texts[row, 0], &self.texts[parent, 0], self.n_steps * sizeof(int32_t))
            memcpy(&self.logprobs[row, 0], &self.logprobs[parent, 0], self.n_steps * sizeof(float))
            self.cache_source[row] = <int32_t>parent
            self.forked = True

    cdef void _grow(self) noexcept nogil:
        cdef Py_ssize_t rank, row, candidate
        cdef Beam* beam
        for rank in range(self.count):
            row, candidate = self.order[rank], self.chosen[rank]
            beam = &self.beams[row]
            if beam.state != LIVE:
                continue
            beam.score += self.candidate_gains[candidate]
            if self.candidate_tokens[candidate] == self.scorer.end_token:
                beam.end_logprob = self.candidate_logprobs[candidate]
                beam.state = ENDED
                continue
            self.texts[row, beam.length] = self.candidate_tokens[candidate]
            self.logprobs[row, beam.length] = self.candidate_logprobs[candidate]
            beam.length += 1
            if beam.length > self.usual_tokens and _before_loop(&self.texts[row, 0], beam.length) < beam.length:
                beam.state = LOOPED
        self.n_steps += 1

    cdef bint _outcome_is_open(self) noexcept nogil:
        """Whether a live hypothesis could still win, were it certain of every token up to the cap."""
        cdef Py_ssize_t rank, leader = self.order[0]
        if self.beams[leader].state == LIVE:
            return True
        cdef Beam* beam
        for rank in range(1, self.count):
            beam = &self.beams[self.order[rank]]
            if beam.state == LIVE and (
                self.scorer.score_filter != NULL  # It may raise scores.
                or beam.score / self._length_term(self.max_tokens) > self._key(leader, 0)
            ):
                return True
        return False

    cdef void _plan_step(self) noexcept nogil:
        """Set the tokens to feed. A row with no live hypothesis repeats its last token, and nobody reads its scores."""
        cdef Py_ssize_t rank, row
        if self.n_steps > 1:
            for row in range(self.width):
                self.fed[row, self.n_steps - 2] = <int32_t>self.next_view[row]
        for rank in range(self.count):
            row = self.order[rank]
            if self.beams[row].state == LIVE:
                self.next_view[row] = self.texts[row, self.n_steps - 1]


cdef Py_ssize_t _before_loop(const int32_t* text, Py_ssize_t length) noexcept nogil:
    """If `text` ends in a loop, its length up to the end of the first copy; otherwise all of it."""
    cdef Py_ssize_t period, first_repeat, span
    for period in range(1, length // LOOP_COPIES + 1):
        first_repeat = length
        while first_repeat > period and text[first_repeat - 1] == text[first_repeat - 1 - period]:
            first_repeat -= 1
        span = length - first_repeat + period
        if span >= LOOP_COPIES * period and span >= LOOP_TOKENS:
            return first_repeat
    return length
