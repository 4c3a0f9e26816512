from libc.stdint cimport int32_t, int64_t, uint8_t

from stapes.nn._primitives cimport Primitives
from stapes.search._top_k cimport Ranking

ctypedef void (*ScoreFilter)(float* scores, int64_t n_scores, const int32_t* tokens, int64_t n_tokens) noexcept nogil


cdef class Scorer:
    cdef const Primitives* cpu
    cdef Py_ssize_t n_vocabulary, min_tokens
    cdef int32_t end_token
    cdef float repetition_penalty, end_margin
    cdef ScoreFilter score_filter
    cdef bint gated
    cdef int32_t[::1] suppressed, suppressed_first
    cdef float[::1] edited
    cdef uint8_t[::1] penalized

    cdef int rank(
        self, float* scores, const int32_t* text, Py_ssize_t n_text, Ranking* best, float* logprobs
    ) except -1 nogil
    cdef void _penalize_repeats(self, const int32_t* text, Py_ssize_t n_text) noexcept nogil
    cdef void _gate_end(self, Py_ssize_t n_text) noexcept nogil
