from libc.stdint cimport int32_t

from stapes.nn._primitives cimport Int8Rows, Matrix

cdef enum:
    LONGEST_CONTEXT = 8
    NO_TOKEN = -1  # Fills the context before the first token.


# A search's room for a head's intermediate results: as many rows of the head's `hidden_width` as any call has.
ctypedef struct Scratch:
    float* hidden
    Int8Rows quantized


cdef class Head:
    cdef readonly Py_ssize_t width, n_tokens, context_size
    cdef Py_ssize_t hidden_width

    cdef int predict(self, const int32_t* contexts, Matrix out, Scratch scratch) except -1 nogil
    cdef int join(self, Matrix encoded, Matrix predicted, Matrix logits, Scratch scratch) except -1 nogil
