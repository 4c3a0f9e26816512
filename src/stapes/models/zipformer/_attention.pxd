cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch
from stapes.models.zipformer._state cimport Cache, Span


@cython.final
cdef class AttentionWeights:
    cdef Linear projection
    cdef const float[:, :, ::1] positions
    cdef Py_ssize_t n_heads, query_width, position_width, longest_chunk
    cdef Cache cache

    cdef void compute(self, Scratch scratch, float* state, Span span, Matrix x, Matrix weights) noexcept nogil
    cdef void _join_keys(self, Scratch scratch, float* state, Matrix new_keys, Matrix keys) noexcept nogil
    cdef void _normalize(
        self, Scratch scratch, Matrix scores, Matrix queries, Py_ssize_t head, Py_ssize_t n_absent
    ) noexcept nogil


@cython.final
cdef class SelfAttention:
    cdef Linear input, output
    cdef Py_ssize_t n_heads
    cdef Cache cache

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix weights, Matrix x) noexcept nogil


@cython.final
cdef class NonlinearAttention:
    cdef Linear input, output
    cdef Cache cache

    cdef void add(self, Scratch scratch, float* state, Span span, Matrix weights, Matrix x) noexcept nogil
