from stapes.nn._primitives cimport Matrix
from stapes.nn._scratch cimport Plan
from stapes.nn._team cimport Scratch


# One attention head's keys and values, in `head_floats` of memory that starts on a cache line.
cdef struct Head:
    float* data
    Py_ssize_t n_frames, width
    bint int8


cdef Py_ssize_t head_floats(Head head) noexcept nogil
cdef int plan_heads(Plan plan, Py_ssize_t longest, Py_ssize_t width) except -1
cdef void fill_head(Scratch scratch, Head head, Matrix keys, Matrix values) noexcept nogil
cdef void score(Scratch scratch, Head head, Matrix queries, const float* bias, Matrix scores) noexcept nogil
cdef void attend(Scratch scratch, Head head, Matrix queries, const float* bias) noexcept nogil
cdef padded_bias(bias, Py_ssize_t n_frames)
