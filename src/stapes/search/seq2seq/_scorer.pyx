"""From one row of a decoder's logits to the tokens that may come next."""

cimport cython
from libc.math cimport INFINITY, isfinite, isnan

import math

import numpy as np

from stapes.errors import ArgumentError, ModelError

from stapes.nn._primitives cimport select_primitives
from stapes.search._top_k cimport rank_scores


@cython.final
cdef class Scorer:
    """Applies, in order: suppression, log-softmax, the user's filter, then the three gates."""

    def __init__(self, Py_ssize_t n_vocabulary, rules, options, size_t filter_address):
        self.cpu = select_primitives()
        self.n_vocabulary = n_vocabulary
        self.end_token = _token_ids([rules.end_token], n_vocabulary)[0]
        self.suppressed = _token_ids(rules.suppressed, n_vocabulary)
        self.suppressed_first = _token_ids(rules.suppressed_first, n_vocabulary)
        self.repetition_penalty = options.repetition_penalty
        self.min_tokens = math.ceil(round(options.min_token_to_frame_ratio * rules.n_frames, 6))
        self.end_margin = options.eos_confidence_margin
        self.score_filter = <ScoreFilter>filter_address
        self.gated = filter_address or self.repetition_penalty != 1 or self.min_tokens or self.end_margin
        self.edited = np.empty(n_vocabulary, np.float32)
        self.penalized = np.zeros(n_vocabulary, np.uint8)

    cdef int rank(
        self, float* scores, const int32_t* text, Py_ssize_t n_text, Ranking* best, float* logprobs
    ) except -1 nogil:
        """Rank the tokens to follow `text` by their gated log-probabilities; `logprobs` gets the ungated ones."""
        cdef Py_ssize_t index
        for index in range(self.suppressed.shape[0]):
            scores[self.suppressed[index]] = -INFINITY
        if n_text == 0:
            for index in range(self.suppressed_first.shape[0]):
                scores[self.suppressed_first[index]] = -INFINITY

        cdef float normalizer = rank_scores(self.cpu, scores, self.n_vocabulary, best), total
        if not isfinite(normalizer):
            with gil:
                raise ModelError("the decoder's scores are not numbers, so it is damaged; get the model again")
        if self.gated:
            for index in range(self.n_vocabulary):
                self.edited[index] = scores[index] - normalizer
            if self.score_filter != NULL:
                self.score_filter(&self.edited[0], self.n_vocabulary, text, n_text)
            self._penalize_repeats(text, n_text)
            self._gate_end(n_text)
            total = rank_scores(self.cpu, &self.edited[0], self.n_vocabulary, best)
            if isnan(total) or total == INFINITY:
                with gil:
                    raise ArgumentError("score_filter left a score NaN or +inf; use -inf to forbid a token")
        for index in range(best.count):
            logprobs[index] = scores[best.ids[index]] - normalizer
            if not self.gated:
                best.values[index] = logprobs[index]
        return 0

    cdef void _penalize_repeats(self, const int32_t* text, Py_ssize_t n_text) noexcept nogil:
        cdef Py_ssize_t index
        cdef float* score
        for index in range(n_text):
            if not self.penalized[text[index]]:
                self.penalized[text[index]] = True
                score = &self.edited[text[index]]
                score[0] *= self.repetition_penalty if score[0] < 0 else 1 / self.repetition_penalty
        for index in range(n_text):
            self.penalized[text[index]] = False

    cdef void _gate_end(self, Py_ssize_t n_text) noexcept nogil:
        cdef float end_score = self.edited[self.end_token]
        self.edited[self.end_token] = -INFINITY
        if n_text < self.min_tokens:
            return
        if self.end_margin and end_score - self.cpu.maximum(&self.edited[0], self.n_vocabulary) < self.end_margin:
            return
        self.edited[self.end_token] = end_score


def _token_ids(tokens, Py_ssize_t n_vocabulary):
    ids = np.array(tokens, np.int64)
    if ids.size and not 0 <= ids.min() <= ids.max() < n_vocabulary:
        raise ModelError(f"the decoder scores only {n_vocabulary} tokens, so it does not belong with this vocabulary")
    return ids.astype(np.int32)
