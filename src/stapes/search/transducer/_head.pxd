from libc.stdint cimport int32_t

from stapes.nn._primitives cimport Int8Rows, Matrix

cdef enum:
    MOST_DURATIONS = 16


# A search's room for a head's intermediate results: as many rows of the head's `hidden_width` as any call has.
ctypedef struct HeadScratch:
    float* hidden
    Int8Rows quantized


cdef class Head:
    cdef readonly Py_ssize_t width, n_tokens, context_size
    cdef readonly int32_t blank
    cdef Py_ssize_t prediction_width, state_width, hidden_width, n_durations
    cdef int32_t durations[MOST_DURATIONS]
    cdef bint merges_repeats

    cdef const float[:, ::1] project(self, const float[:, ::1] encoded)
    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil
    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil


cdef inline Matrix predictions_in(Head head, Matrix states) noexcept nogil:
    return Matrix(states.data, states.rows, head.prediction_width, states.stride)


cdef inline Matrix memories_in(Head head, Matrix states) noexcept nogil:
    return Matrix(
        states.data + head.prediction_width, states.rows, head.state_width - head.prediction_width, states.stride
    )
