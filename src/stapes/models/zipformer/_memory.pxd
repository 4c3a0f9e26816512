cimport cython

from stapes.nn._matrix cimport copy, dense, some_rows
from stapes.nn._primitives cimport Int8Rows, Matrix, Primitives


# What one pass through the encoder works in. Only `state` outlives the pass, and it belongs to one stream.
ctypedef struct Run:
    const Primitives* cpu
    float* state
    Int8Rows quantized
    float* attention_weights
    # Each of these holds any one matrix of activations.
    float* features  # between stacks
    float* stack_input
    float* downsampled
    float* layer_input
    float* projected  # a module's first product
    float* context  # past frames, then the new ones
    float* mixed  # what goes into a module's last product
    float* spare


# The frames of one pass, at one stack's rate. An offline encoder has one chunk and no left context.
ctypedef struct Span:
    Py_ssize_t n_chunks
    Py_ssize_t chunk  # frames per chunk
    Py_ssize_t left  # frames before a chunk that it may attend to
    Py_ssize_t seen  # frames before the first chunk


# Where in a stream's state a module keeps its past.
ctypedef struct Cache:
    Py_ssize_t offset
    Py_ssize_t rows
    Py_ssize_t columns


cdef inline Matrix cached(Run* run, Cache cache) noexcept nogil:
    return dense(run.state + cache.offset, cache.rows, cache.columns)


cdef inline Matrix recall_past(Run* run, Cache cache, Py_ssize_t n_new) noexcept nogil:
    """The cached frames, with room for the caller to put `n_new` more after them."""
    cdef Matrix frames = dense(run.context, cache.rows + n_new, cache.columns)
    copy(cached(run, cache), some_rows(frames, 0, cache.rows))
    return frames


cdef inline void keep_past(Run* run, Cache cache, Matrix frames) noexcept nogil:
    copy(some_rows(frames, frames.rows - cache.rows, cache.rows), cached(run, cache))


@cython.final
cdef class Plan:
    cdef Py_ssize_t n_frames, n_state, n_activations, n_attention_weights, widest

    cdef Cache reserve(self, Py_ssize_t rows, Py_ssize_t columns)
    cdef int allow(self, Py_ssize_t rows, Py_ssize_t columns) except -1


@cython.final
cdef class Workspace:
    cdef Run run
    cdef Plan plan
    cdef list arrays

    cdef float* _allocate(self, Py_ssize_t size) except NULL
