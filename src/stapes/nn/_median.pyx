"""A running median, kept as a sorted window that gains one value and loses one at each step."""

from libc.math cimport INFINITY

import numpy as np


cdef inline void _insert(float* window, Py_ssize_t size, float value) noexcept nogil:
    while size > 0 and window[size - 1] > value:
        window[size] = window[size - 1]
        size -= 1
    window[size] = value


cdef inline void _remove(float* window, Py_ssize_t size, float value) noexcept nogil:
    cdef Py_ssize_t place = 0
    while place < size - 1 and window[place] != value:
        place += 1
    while place < size - 1:
        window[place] = window[place + 1]
        place += 1


cdef inline void _exchange(float* window, Py_ssize_t size, float old, float new) noexcept nogil:
    """Remove and insert without a branch that depends on the values, since no CPU could predict it."""
    cdef float below = -INFINITY, kept
    cdef Py_ssize_t place
    for place in range(size - 1):
        kept = window[place + (window[place] >= old)]
        window[place] = max(below, min(kept, new))
        below = kept
    window[size - 1] = max(below, new)


cdef void _filter_row(
    const float* row, Py_ssize_t n, Py_ssize_t reach, Py_ssize_t start, Py_ssize_t stop, float* window, float* out
) noexcept nogil:
    cdef Py_ssize_t centre, low = max(start - reach, 0), high = low  # The window holds row[low:high].
    for centre in range(start, stop):
        if low < centre - reach and high < n:
            _exchange(window, high - low, row[low], row[high])
            low, high = low + 1, high + 1
        elif low < centre - reach:
            _remove(window, high - low, row[low])
            low += 1
        while high < min(centre + reach + 1, n):
            _insert(window, high - low, row[high])
            high += 1
        out[centre - start] = window[(high - low) // 2]


def running_median(const float[:, ::1] rows not None, Py_ssize_t reach, Py_ssize_t start, Py_ssize_t stop):
    """For columns `start` to `stop`, the median of the values within `reach` columns.

    Windows are shortened where a row ends, and an even count gives its upper middle value.
    """
    cdef Py_ssize_t index, n = rows.shape[1]
    if reach < 0 or not 0 <= start <= stop <= n:
        raise ValueError(f"cannot filter columns {start} to {stop} of {n} with a reach of {reach}")
    reach = min(reach, n)
    medians = np.empty((rows.shape[0], stop - start), np.float32)
    cdef float[:, ::1] out = medians
    cdef float[::1] window = np.empty(2 * reach + 1, np.float32)
    if start < stop:
        with nogil:
            for index in range(rows.shape[0]):
                _filter_row(&rows[index, 0], n, reach, start, stop, &window[0], &out[index, 0])
    return medians
