from libc.stdint cimport int32_t, int64_t

from stapes.nn._primitives cimport Matrix, Primitives
from stapes.search._top_k cimport Ranking
from stapes.search.transducer._head cimport LONGEST_CONTEXT, Head, Scratch

cdef enum:
    BLANK = 0


ctypedef struct Emission:
    int64_t frame
    int32_t token
    float logprob


ctypedef struct Hypothesis:
    Emission* emissions  # those since the last commit
    Py_ssize_t length
    int32_t context[LONGEST_CONTEXT]
    float* predicted  # the decoder's output for the context
    double score
    int32_t hotword_state


cdef class Search:
    cdef readonly int64_t frame
    cdef const Primitives* cpu
    cdef Head head
    cdef Scratch scratch
    cdef Matrix logits
    cdef Hypothesis* hypotheses
    cdef Py_ssize_t n_slots, capacity, most_symbols
    cdef int32_t unknown
    cdef float blank_penalty
    cdef list arrays
    cdef object emission_array

    cdef void* _allocate(self, Py_ssize_t n_bytes) except NULL
    cdef int _make_room(self, Py_ssize_t n_emissions) except -1
    cdef int _advance(self, Matrix encoded) except -1 nogil
    cdef Hypothesis* _best(self) noexcept
    cdef int _score(self, Matrix encoded, Matrix predicted) except -1 nogil
    cdef float _rank(self, const float* logits, Ranking* best) except? -1 nogil
    cdef void _append(self, Hypothesis* hypothesis, int32_t token, float logprob) noexcept nogil
    cdef void _forget(self, Hypothesis* hypothesis, Py_ssize_t count) noexcept
