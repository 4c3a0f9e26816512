cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.models.zipformer._memory cimport Cache, Run, Span


@cython.final
cdef class AttentionWeights:
    cdef Linear projection
    cdef const float[:, :, ::1] positions
    cdef Py_ssize_t n_heads, query_width, position_width, longest_chunk
    cdef Cache cache

    cdef void compute(self, Run* run, Span span, Matrix x) noexcept nogil
    cdef Matrix _keys(self, Run* run, Span span, Matrix new_keys) noexcept nogil
    cdef void _normalize(
        self, Run* run, Matrix scores, Matrix queries, Py_ssize_t head, Py_ssize_t n_absent
    ) noexcept nogil


@cython.final
cdef class SelfAttention:
    cdef Linear input, output
    cdef Py_ssize_t n_heads
    cdef Cache cache

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil


@cython.final
cdef class NonlinearAttention:
    cdef Linear input, output
    cdef Cache cache

    cdef void add(self, Run* run, Span span, Matrix x) noexcept nogil
