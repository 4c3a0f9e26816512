cimport cython
from libc.stdint cimport int32_t


@cython.final
cdef class HotwordGraph:
    cdef Py_ssize_t n_tokens
    cdef const float[::1] provisional, gains
    cdef const int32_t[::1] first_edges, tokens, targets

    cdef void boost(self, int32_t state, const float* logits, float* out) noexcept nogil
    cdef int32_t follow(self, int32_t state, int32_t token) noexcept nogil
