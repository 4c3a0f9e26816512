cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix
from stapes.nn._team cimport Scratch


cdef struct Heads:
    void* attention
    Matrix queries, keys, values, out
    const float* key_bias


@cython.final
cdef class Attention:
    cdef Py_ssize_t n_heads, head_width, longest
    cdef tuple positions

    cdef void apply(
        self, Scratch scratch, Matrix queries, Matrix keys, Matrix values, const float* key_bias, Matrix out
    ) noexcept nogil
    cdef void _attend(self, Scratch scratch, Heads* heads, Py_ssize_t head) noexcept nogil
    cdef void _add_positions(
        self, Scratch scratch, Linear positions, Matrix queries, Py_ssize_t first_query, Matrix scores
    ) noexcept nogil
