"""Modules reserve their caches as they are built."""

from stapes.nn._matrix cimport divide_up
from stapes.nn._primitives cimport PANEL


cdef class StateLayout:
    cdef Cache reserve(self, Py_ssize_t rows, Py_ssize_t columns):
        cdef Cache cache = Cache(self.size, rows, columns)
        self.size += divide_up(rows * columns, PANEL) * PANEL
        return cache
