from libc.stdint cimport int32_t, int64_t

from stapes.nn._primitives cimport Matrix, Primitives
from stapes.search._hotwords cimport HotwordGraph
from stapes.search._top_k cimport Ranking
from stapes.search.transducer._head cimport Head, HeadScratch


ctypedef struct Emission:
    int64_t frame
    int32_t token
    int32_t duration
    float logprob


ctypedef struct Hypothesis:
    Emission* emissions  # those since the last commit
    float* state  # the head's
    Py_ssize_t length
    int64_t frame  # the one that it reads next
    Py_ssize_t n_symbols  # tokens emitted on that frame
    int32_t last  # the last step's token or blank, which in CTC the next may repeat
    int32_t hotword_state
    double score


cdef class Search:
    cdef readonly int64_t frame
    cdef const Primitives* cpu
    cdef Head head
    cdef HotwordGraph hotwords
    cdef HeadScratch scratch
    cdef Matrix logits
    cdef float* boosted
    cdef Hypothesis* hypotheses
    cdef Py_ssize_t n_slots, capacity, most_symbols
    cdef int32_t unknown
    cdef const int32_t[::1] suppressed
    cdef float blank_penalty
    cdef list arrays
    cdef object emission_array

    cdef void* _allocate(self, Py_ssize_t n_bytes) except NULL
    cdef int _make_room(self, Py_ssize_t n_emissions) except -1
    cdef int _advance(self, Matrix frames) except -1 nogil
    cdef Hypothesis* _best(self) noexcept
    cdef int _score(self, Matrix frames, Matrix states) except -1 nogil
    cdef void _suppress(self, float* logits) noexcept nogil
    cdef float _rank(self, const float* logits, Py_ssize_t n, Ranking* best) except? -1 nogil
    cdef bint _is_new(self, const Hypothesis* hypothesis, int32_t token) noexcept nogil
    cdef void _emit(self, Hypothesis* hypothesis, int32_t token, float logprob, int32_t duration) noexcept nogil
    cdef void _skip(self, Hypothesis* hypothesis, int32_t token, int32_t duration) noexcept nogil
    cdef void _forget(self, Hypothesis* hypothesis, Py_ssize_t count) noexcept
