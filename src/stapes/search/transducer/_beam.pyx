"""Modified beam search (Kang et al., "Fast and parallel decoding for transducer", 2022), with hotwords.

Each frame adds at most one token to each hypothesis. Hypotheses that then spell the same tokens merge.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from stapes.nn._matrix cimport dense, require, row
from stapes.nn._primitives cimport Matrix
from stapes.search._top_k cimport Ranking, offer, rank_scores
from stapes.search.transducer._head cimport Head
from stapes.search._hotwords cimport HotwordGraph
from stapes.search.transducer._search cimport BLANK, Emission, Hypothesis, Search

cdef enum:
    WIDEST = 64


@cython.final
cdef class BeamSearch(Search):
    cdef HotwordGraph hotwords
    cdef Hypothesis* beam  # These two halves of the slots take turns.
    cdef Hypothesis* successors
    cdef Py_ssize_t width, n_alive
    cdef int64_t n_committed
    cdef float normalizers[WIDEST]
    cdef float* boosted
    cdef float* new_predictions
    cdef int32_t* new_contexts

    widest = WIDEST

    def __init__(self, Head head not None, width, *, unknown=None, blank_penalty=0.0, HotwordGraph hotwords=None):
        require(0 < width <= WIDEST and width * head.n_tokens < 2**31, "the beam")
        require(hotwords is None or hotwords.n_tokens == head.n_tokens, "the hotwords")
        super().__init__(head, 2 * width, width, unknown=unknown, blank_penalty=blank_penalty)
        self.hotwords, self.width, self.n_alive = hotwords, width, 1
        self.beam, self.successors = self.hypotheses, self.hypotheses + self.width
        self.boosted = <float*>self._allocate(head.n_tokens * sizeof(float))
        self.new_predictions = <float*>self._allocate(self.width * head.width * sizeof(float))
        self.new_contexts = <int32_t*>self._allocate(self.width * head.context_size * sizeof(int32_t))

    def commit(self, Py_ssize_t count):
        """Settle the best hypothesis's first tokens. Hypotheses that begin otherwise leave the beam."""
        cdef Hypothesis* best = self._best()
        cdef Py_ssize_t index, n_kept = 0
        require(0 <= count <= best.length, "a commit")
        for index in range(self.n_alive):
            if self.beam[index].length >= count and _same_start(&self.beam[index], best, count):
                self._inherit(&self.successors[n_kept], &self.beam[index])
                self._forget(&self.successors[n_kept], count)
                n_kept += 1
        self.beam, self.successors, self.n_alive = self.successors, self.beam, n_kept
        self.n_committed += count

    cdef Hypothesis* _best(self) noexcept:
        """The highest score per token, without the bonus of a hotword that is not complete."""
        cdef Hypothesis* best = self.beam
        cdef double highest = -INFINITY, score
        for index in range(self.n_alive):
            score = self.beam[index].score - self._provisional_bonus(&self.beam[index])
            score /= self.head.context_size + self.n_committed + self.beam[index].length
            if score > highest:
                best, highest = &self.beam[index], score
        return best

    cdef int _advance(self, Matrix encoded) except -1 nogil:
        cdef float scores[WIDEST]
        cdef int32_t ids[WIDEST]
        cdef Ranking candidates = Ranking(&scores[0], &ids[0], self.width, 0)
        cdef Py_ssize_t frame, index
        for frame in range(encoded.rows):
            self._score(
                Matrix(row(encoded, frame), self.n_alive, encoded.columns, 0),
                dense(self.beam.predicted, self.n_alive, encoded.columns),
            )
            candidates.count = 0
            for index in range(self.n_alive):
                self._propose(index, &candidates)
            self._extend(&candidates)
            self.frame += 1
        return 0

    cdef int _propose(self, Py_ssize_t index, Ranking* candidates) except -1 nogil:
        """Offer a hypothesis's best tokens, scored against the beam's first so that float32 stays precise."""
        cdef Hypothesis* hypothesis = &self.beam[index]
        cdef const float* logits = row(self.logits, index)
        cdef Py_ssize_t place, n_tokens = self.logits.columns
        cdef float values[WIDEST]
        cdef int32_t tokens[WIDEST]
        cdef Ranking best = Ranking(&values[0], &tokens[0], self.width, 0)
        self.normalizers[index] = self._rank(logits, &best)
        cdef float base = <float>(hypothesis.score - self.beam.score) - self.normalizers[index]
        cdef float provisional = self._provisional_bonus(hypothesis)
        if self.hotwords is not None:
            # The bonus comes before pruning, so it can rescue a token that sounds unlikely.
            self.hotwords.boost(hypothesis.hotword_state, logits, self.boosted)
            self.boosted[BLANK] = logits[BLANK] + provisional
            self.boosted[self.unknown] = logits[self.unknown] + provisional
            rank_scores(self.cpu, self.boosted, n_tokens, &best)
        for place in range(best.count):
            offer(candidates, base - provisional + values[place], <int32_t>(index * n_tokens + tokens[place]))
        return 0

    cdef int _extend(self, const Ranking* candidates) except -1 nogil:
        cdef Py_ssize_t place, parent, n_successors = 0, n_new = 0
        cdef Py_ssize_t with_new_token[WIDEST]
        cdef Hypothesis* successor
        cdef int32_t token
        cdef bint silent
        for place in range(candidates.count):
            parent, token = candidates.ids[place] // self.logits.columns, candidates.ids[place] % self.logits.columns
            silent = token == BLANK or token == self.unknown
            successor = &self.successors[n_successors]
            self._inherit(successor, &self.beam[parent])
            successor.score = self.beam.score + candidates.values[place]
            if not silent:
                self._append(successor, token, row(self.logits, parent)[token] - self.normalizers[parent])
                if self.hotwords is not None:
                    successor.hotword_state = self.hotwords.follow(successor.hotword_state, token)
            if self._merge(successor, n_successors):
                continue
            if not silent:
                with_new_token[n_new] = n_successors
                n_new += 1
            n_successors += 1
        self.beam, self.successors, self.n_alive = self.successors, self.beam, n_successors
        return self._predict(with_new_token, n_new)

    cdef bint _merge(self, const Hypothesis* hypothesis, Py_ssize_t n_earlier) noexcept nogil:
        """Add its probability to an earlier successor with the same tokens, which keeps its own times."""
        cdef Hypothesis* other
        cdef Py_ssize_t index
        for index in range(n_earlier):
            other = &self.successors[index]
            if other.length == hypothesis.length and _same_start(other, hypothesis, other.length):
                other.score = max(other.score, hypothesis.score) + log1p(exp(-fabs(other.score - hypothesis.score)))
                return True
        return False

    cdef int _predict(self, const Py_ssize_t* indices, Py_ssize_t count) except -1 nogil:
        """Run the decoder once for all the hypotheses that gained a token."""
        cdef Py_ssize_t index, size = self.head.context_size
        cdef Matrix predictions = dense(self.new_predictions, count, self.head.width)
        if count == 0:
            return 0
        for index in range(count):
            memcpy(self.new_contexts + index * size, self.beam[indices[index]].context, size * sizeof(int32_t))
        self.head.predict(self.new_contexts, predictions, self.scratch)
        for index in range(count):
            memcpy(self.beam[indices[index]].predicted, row(predictions, index), predictions.columns * sizeof(float))
        return 0

    cdef void _inherit(self, Hypothesis* heir, const Hypothesis* parent) noexcept nogil:
        heir.length, heir.score, heir.hotword_state = parent.length, parent.score, parent.hotword_state
        if parent.length:
            memcpy(heir.emissions, parent.emissions, parent.length * sizeof(Emission))
        memcpy(heir.context, parent.context, sizeof(parent.context))
        memcpy(heir.predicted, parent.predicted, self.head.width * sizeof(float))

    cdef float _provisional_bonus(self, const Hypothesis* hypothesis) noexcept nogil:
        return 0 if self.hotwords is None else self.hotwords.provisional[hypothesis.hotword_state]


cdef inline bint _same_start(const Hypothesis* one, const Hypothesis* other, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count - 1, -1, -1):  # They differ near the end, if anywhere.
        if one.emissions[index].token != other.emissions[index].token:
            return False
    return True
