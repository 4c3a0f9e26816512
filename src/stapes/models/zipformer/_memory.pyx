"""Modules state their needs in a plan as they are built, so that a pass allocates nothing."""

cimport cython
from libc.stdint cimport uintptr_t

import numpy as np

from stapes.nn._linear cimport Int8Scratch
from stapes.nn._matrix cimport divide_up
from stapes.nn._primitives cimport PANEL, select_primitives


@cython.final
cdef class Plan:
    cdef Cache reserve(self, Py_ssize_t rows, Py_ssize_t columns):
        """Set aside a part of each stream's state."""
        cdef Cache cache = Cache(self.n_state, rows, columns)
        self.n_state += divide_up(rows * columns, PANEL) * PANEL
        return cache

    cdef int allow(self, Py_ssize_t rows, Py_ssize_t columns) except -1:
        """Make room for a matrix of activations."""
        self.n_activations = max(self.n_activations, rows * columns)
        self.widest = max(self.widest, columns)
        return 0


@cython.final
cdef class Workspace:
    """Scratch memory for one pass at a time. Pages that no pass touches cost nothing."""

    def __init__(self, Plan plan not None):
        cdef Int8Scratch scratch = Int8Scratch(plan.widest)
        self.plan, self.arrays = plan, [scratch]
        self.run.cpu = select_primitives()
        self.run.quantized = scratch.rows
        self.run.attention_weights = self._allocate(plan.n_attention_weights)
        self.run.features = self._allocate(plan.n_activations)
        self.run.stack_input = self._allocate(plan.n_activations)
        self.run.downsampled = self._allocate(plan.n_activations)
        self.run.layer_input = self._allocate(plan.n_activations)
        self.run.projected = self._allocate(plan.n_activations)
        self.run.context = self._allocate(plan.n_activations)
        self.run.mixed = self._allocate(plan.n_activations)
        self.run.spare = self._allocate(plan.n_activations)

    cdef float* _allocate(self, Py_ssize_t size) except NULL:
        """Aligned to a cache line, and with the panel after the end that a product may read."""
        cdef float[::1] array = np.zeros(size + 2 * PANEL, np.float32)
        cdef uintptr_t line = PANEL * sizeof(float)
        self.arrays.append(array)
        return <float*>((<uintptr_t>&array[0] + line - 1) // line * line)
