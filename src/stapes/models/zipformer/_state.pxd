# What a stream remembers between passes: one array of floats, its state, in which each module has a cache.

from stapes.nn._matrix cimport copy, dense, some_rows
from stapes.nn._primitives cimport Matrix


# The frames of one pass, at one stack's rate. An offline encoder has one chunk and no left context.
ctypedef struct Span:
    Py_ssize_t n_chunks
    Py_ssize_t chunk  # frames per chunk
    Py_ssize_t left  # frames before a chunk that it may attend to
    Py_ssize_t seen  # frames before the first chunk


ctypedef struct Cache:
    Py_ssize_t offset
    Py_ssize_t rows
    Py_ssize_t columns


cdef class StateLayout:
    cdef Py_ssize_t size

    cdef Cache reserve(self, Py_ssize_t rows, Py_ssize_t columns)


cdef inline Matrix cached(float* state, Cache cache) noexcept nogil:
    return dense(state + cache.offset, cache.rows, cache.columns)


cdef inline void recall_past(float* state, Cache cache, Matrix frames) noexcept nogil:
    """Fill the first of `frames`, for the caller to put the new ones after them."""
    copy(cached(state, cache), some_rows(frames, 0, cache.rows))


cdef inline void keep_past(float* state, Cache cache, Matrix frames) noexcept nogil:
    copy(some_rows(frames, frames.rows - cache.rows, cache.rows), cached(state, cache))
