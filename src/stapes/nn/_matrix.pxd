# Views of float matrices, in the form that the primitives take.

from libc.string cimport memcpy, memset

from stapes.nn._primitives cimport PANEL, FloatWeights, Matrix

cdef extern from "Python.h":
    # Networks keep their layers in tuples. Those never change, so borrowing an item needs no GIL.
    void* item "PyTuple_GET_ITEM"(void* items, Py_ssize_t index) nogil


cdef inline Matrix dense(const float* data, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return Matrix(<float*>data, rows, columns, columns)


cdef inline Matrix as_matrix(const float[:, ::1] array) noexcept nogil:
    """Of an array that is not empty."""
    return dense(&array[0, 0], array.shape[0], array.shape[1])


cdef inline float* row(Matrix matrix, Py_ssize_t index) noexcept nogil:
    return matrix.data + index * matrix.stride


cdef inline Matrix some_rows(Matrix matrix, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return Matrix(row(matrix, first), count, matrix.columns, matrix.stride)


cdef inline Matrix some_columns(Matrix matrix, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return Matrix(matrix.data + first, matrix.rows, count, matrix.stride)


cdef inline FloatWeights as_weights(Matrix matrix) noexcept nogil:
    """The right-hand side of a product. Up to a panel past its last element must be readable."""
    return FloatWeights(matrix.data, matrix.stride, PANEL, NULL)


cdef inline void copy(Matrix source, Matrix target) noexcept nogil:
    cdef Py_ssize_t index
    if source.stride == target.stride == source.columns:
        memcpy(target.data, source.data, source.rows * source.columns * sizeof(float))
        return
    for index in range(source.rows):
        memcpy(row(target, index), row(source, index), source.columns * sizeof(float))


cdef inline void clear(Matrix matrix) noexcept nogil:
    cdef Py_ssize_t index
    for index in range(matrix.rows):
        memset(row(matrix, index), 0, matrix.columns * sizeof(float))


cdef inline Py_ssize_t divide_up(Py_ssize_t n, Py_ssize_t unit) noexcept nogil:
    return (n + unit - 1) // unit


cdef inline int require(bint holds, str what) except -1:
    """Sizes come from model files, and every unchecked loop relies on them."""
    if not holds:
        raise ValueError(f"unexpected sizes in {what}")
    return 0
