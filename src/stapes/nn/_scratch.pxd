# Scratch memory is a stack. Functions receive their `Scratch` by value, so what they take is free when they return.

cimport cython
from libc.stdint cimport int32_t, uint8_t

from stapes.nn._matrix cimport dense, divide_up
from stapes.nn._primitives cimport PANEL, Int8Rows, Matrix, row_bytes
from stapes.nn._team cimport Scratch, Team

cdef extern from "Python.h":
    void Py_FatalError(const char* message) nogil


cdef inline Matrix take(Scratch* scratch, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    """A dense matrix that starts on a cache line and holds anything. A panel past its end is readable."""
    cdef Matrix matrix = dense(scratch.free, rows, columns)
    scratch.free += divide_up(rows * columns, PANEL) * PANEL
    if scratch.free > scratch.end:
        Py_FatalError("a layer took more scratch memory than its plan allows")
    return matrix


cdef inline Py_ssize_t odd_lines(Py_ssize_t columns) noexcept nogil:
    """A stride of an odd number of cache lines: rows then start aligned and fall into different cache sets."""
    return (divide_up(columns, PANEL) | 1) * PANEL


cdef inline Matrix take_padded(Scratch* scratch, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Matrix matrix = take(scratch, rows, odd_lines(columns))
    matrix.columns = columns
    return matrix


cdef inline Int8Rows take_quantized(Scratch* scratch, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef uint8_t* data = <uint8_t*>take(scratch, rows, row_bytes(columns) // sizeof(float) + 2).data
    cdef float* scales = <float*>(data + rows * row_bytes(columns))
    return Int8Rows(data, scales, <int32_t*>(scales + rows))


@cython.final
cdef class Workspace:
    cdef Scratch scratch
    cdef Py_ssize_t size, threads
    cdef object memory
    cdef list home, helpers
    cdef Team team


@cython.final
cdef class Plan:
    cdef Py_ssize_t largest, outsize
    cdef list idle

    cdef int allow(self, Py_ssize_t rows, Py_ssize_t columns) except -1
    cdef int allow_one(self, Py_ssize_t rows, Py_ssize_t columns) except -1
    cdef Workspace borrow(self, Py_ssize_t threads)
