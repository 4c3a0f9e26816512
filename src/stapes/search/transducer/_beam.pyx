"""Modified beam search (Kang et al., "Fast and parallel decoding for transducer", 2022), with hotwords and durations.

In each round the hypotheses on the earliest frame take one step, and compete with those that are already further on.
Hypotheses that then spell the same tokens and stand on the same frame merge.
"""

cimport cython
from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from stapes.nn._matrix cimport dense, require, row, some_rows
from stapes.nn._primitives cimport Matrix
from stapes.search._top_k cimport Ranking, offer, rank_scores
from stapes.search.transducer._head cimport MOST_DURATIONS, Head
from stapes.search.transducer._search cimport Emission, Hypothesis, Search

cdef enum:
    WIDEST = 64
    WAIT = -1  # In place of a token: the hypothesis is on a later frame, and stays as it is.


ctypedef struct Step:
    Hypothesis* parent
    int32_t token
    int32_t duration
    float logprob


@cython.final
cdef class BeamSearch(Search):
    cdef Hypothesis* beam  # These two halves of the slots take turns.
    cdef Hypothesis* successors
    cdef Py_ssize_t width, n_alive, n_steps
    cdef int64_t n_committed
    cdef Step* steps  # This round's candidates, which a ranking names by their place.
    cdef Matrix states  # Those of the hypotheses that share a call of the head.

    widest = WIDEST

    def __init__(self, Head head not None, width, **rules):
        require(0 < width <= WIDEST, "the beam")
        super().__init__(head, 2 * width, width, **rules)
        self.width, self.n_alive = width, 1
        self.beam, self.successors = self.hypotheses, self.hypotheses + self.width
        self.steps = <Step*>self._allocate(self.width * self.width * max(head.n_durations, 1) * sizeof(Step))
        self.states = dense(<float*>self._allocate(width * head.state_width * sizeof(float)), width, head.state_width)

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

    cdef int _advance(self, Matrix frames) except -1 nogil:
        cdef float scores[WIDEST]
        cdef int32_t places[WIDEST]
        cdef Ranking candidates = Ranking(&scores[0], &places[0], self.width, 0)
        cdef Py_ssize_t index, n_due
        cdef int64_t frame = self._earliest_frame()
        while frame < self.frame + frames.rows:
            n_due = self._gather(frame)
            self._score(
                Matrix(row(frames, frame - self.frame), n_due, frames.columns, 0), some_rows(self.states, 0, n_due)
            )
            candidates.count = self.n_steps = n_due = 0
            for index in range(self.n_alive):
                if self.beam[index].frame == frame:
                    self._propose(&self.beam[index], row(self.logits, n_due), &candidates)
                    n_due += 1
                else:
                    self._offer(&candidates, Step(&self.beam[index], WAIT, 0, 0), 0)
            self._extend(&candidates)
            frame = self._earliest_frame()
        return 0

    cdef int64_t _earliest_frame(self) noexcept nogil:
        cdef int64_t frame = self.beam.frame
        cdef Py_ssize_t index
        for index in range(self.n_alive):
            frame = min(frame, self.beam[index].frame)
        return frame

    cdef Py_ssize_t _gather(self, int64_t frame) noexcept nogil:
        """Put the states of the hypotheses on this frame side by side, and count them."""
        cdef Py_ssize_t index, count = 0
        for index in range(self.n_alive):
            if self.beam[index].frame == frame:
                self._copy_state(self.beam[index].state, row(self.states, count))
                count += 1
        return count

    cdef int _propose(self, Hypothesis* hypothesis, const float* logits, Ranking* candidates) except -1 nogil:
        """Offer a hypothesis's best tokens, each with every duration."""
        cdef float values[WIDEST]
        cdef int32_t tokens[WIDEST]
        cdef float duration_logprobs[MOST_DURATIONS]
        cdef Ranking best = Ranking(&values[0], &tokens[0], self.width, 0)
        cdef float normalizer = self._rank(logits, self.head.n_tokens, &best)
        cdef float provisional = self._provisional_bonus(hypothesis)
        cdef Py_ssize_t place, choice, n_choices = self._weigh_durations(logits, duration_logprobs)
        cdef Step step
        if self.hotwords is not None:
            self._rank_boosted(hypothesis, logits, &best)
        for place in range(best.count):
            for choice in range(n_choices):
                step = Step(hypothesis, tokens[place], self.head.durations[choice], logits[tokens[place]] - normalizer)
                self._offer(candidates, step, values[place] - normalizer - provisional + duration_logprobs[choice])
        return 0

    cdef Py_ssize_t _weigh_durations(self, const float* logits, float* logprobs) except -1 nogil:
        """Fill in the durations' log-probabilities, and count them. A head without durations has one, of 0 frames."""
        cdef const float* durations = logits + self.head.n_tokens
        cdef Ranking nothing = Ranking(NULL, NULL, 0, 0)
        cdef Py_ssize_t index
        if not self.head.n_durations:
            logprobs[0] = 0
            return 1
        cdef float normalizer = self._rank(durations, self.head.n_durations, &nothing)
        for index in range(self.head.n_durations):
            logprobs[index] = durations[index] - normalizer
        return self.head.n_durations

    cdef void _rank_boosted(self, const Hypothesis* hypothesis, const float* logits, Ranking* best) noexcept nogil:
        """The bonus comes before pruning, so it can rescue a token that sounds unlikely."""
        cdef float provisional = self._provisional_bonus(hypothesis)
        self.hotwords.boost(hypothesis.hotword_state, logits, self.boosted)
        # A step that emits nothing keeps the bonus that it has.
        self.boosted[self.head.blank] = logits[self.head.blank] + provisional
        self.boosted[self.unknown] = logits[self.unknown] + provisional
        if not self._is_new(hypothesis, hypothesis.last):
            self.boosted[hypothesis.last] = logits[hypothesis.last] + provisional
        rank_scores(self.cpu, self.boosted, self.head.n_tokens, best)

    cdef void _offer(self, Ranking* candidates, Step step, float gain) noexcept nogil:
        """Scores count from that of the beam's first, so that float32 stays precise."""
        self.steps[self.n_steps] = step
        offer(candidates, <float>(step.parent.score - self.beam.score) + gain, <int32_t>self.n_steps)
        self.n_steps += 1

    cdef int _extend(self, const Ranking* candidates) except -1 nogil:
        cdef Py_ssize_t place, n_successors = 0, n_new = 0
        cdef Hypothesis* with_new_token[WIDEST]
        cdef Hypothesis* successor
        cdef Step step
        cdef bint emits
        for place in range(candidates.count):
            step, successor = self.steps[candidates.ids[place]], &self.successors[n_successors]
            self._inherit(successor, step.parent)
            successor.score = self.beam.score + candidates.values[place]
            emits = step.token != WAIT and self._is_new(successor, step.token)
            if emits:
                self._emit(successor, step.token, step.logprob, step.duration)
            elif step.token != WAIT:
                self._skip(successor, step.token, step.duration)
            if self._merge(successor, n_successors):
                continue
            if emits:
                with_new_token[n_new] = successor
                n_new += 1
            n_successors += 1
        self.beam, self.successors, self.n_alive = self.successors, self.beam, n_successors
        return self._predict(with_new_token, n_new) if n_new else 0

    cdef bint _merge(self, const Hypothesis* hypothesis, Py_ssize_t n_earlier) noexcept nogil:
        """Add its probability to an earlier successor with the same future, which keeps its own times."""
        cdef Hypothesis* other
        cdef Py_ssize_t index
        for index in range(n_earlier):
            other = &self.successors[index]
            if other.frame != hypothesis.frame or (self.head.merges_repeats and other.last != hypothesis.last):
                continue
            if other.length == hypothesis.length and _same_start(other, hypothesis, other.length):
                other.score = max(other.score, hypothesis.score) + log1p(exp(-fabs(other.score - hypothesis.score)))
                return True
        return False

    cdef int _predict(self, Hypothesis** hypotheses, Py_ssize_t count) except -1 nogil:
        """Run the predictor once for all the hypotheses that gained a token."""
        cdef int32_t tokens[WIDEST]
        cdef Py_ssize_t index
        for index in range(count):
            tokens[index] = hypotheses[index].last
            self._copy_state(hypotheses[index].state, row(self.states, index))
        self.head.predict(tokens, some_rows(self.states, 0, count), self.scratch)
        for index in range(count):
            self._copy_state(row(self.states, index), hypotheses[index].state)
        return 0

    cdef void _inherit(self, Hypothesis* heir, const Hypothesis* parent) noexcept nogil:
        cdef Emission* emissions = heir.emissions
        cdef float* state = heir.state
        heir[0] = parent[0]
        heir.emissions, heir.state = emissions, state
        if parent.length:
            memcpy(emissions, parent.emissions, parent.length * sizeof(Emission))
        self._copy_state(parent.state, state)

    cdef void _copy_state(self, const float* source, float* target) noexcept nogil:
        memcpy(target, source, self.states.columns * sizeof(float))

    cdef float _provisional_bonus(self, const Hypothesis* hypothesis) noexcept nogil:
        return 0 if self.hotwords is None else self.hotwords.provisional[hypothesis.hotword_state]


cdef inline bint _same_start(const Hypothesis* one, const Hypothesis* other, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(count - 1, -1, -1):  # They differ near the end, if anywhere.
        if one.emissions[index].token != other.emissions[index].token:
            return False
    return True
