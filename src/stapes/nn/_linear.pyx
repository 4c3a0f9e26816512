"""A fully connected layer over weights that `packing` laid out."""

cimport cython
from libc.stdint cimport int8_t, int32_t, uint8_t

import numpy as np

from stapes.nn._matrix cimport dense, divide_up, require, some_rows
from stapes.nn._primitives cimport BLOCK_ROWS, GROUP, PANEL, next_rows, row_bytes, select_primitives


@cython.final
cdef class Linear:
    def __init__(self, packed):
        cdef const float[::1] bias = packed["bias"], scales
        cdef const int32_t[::1] sums
        cdef const float[:, :, ::1] floats
        cdef const int8_t[:, :, :, ::1] bytes
        self.cpu = select_primitives()
        self.arrays = dict(packed)
        self.n_inputs, self.n_outputs = packed["n_inputs"], packed["n_outputs"]
        require(0 < self.n_inputs < 2**31 and 0 < self.n_outputs < 2**31, "a linear layer")
        cdef Py_ssize_t panels = divide_up(self.n_outputs, PANEL)
        require(len(bias) == panels * PANEL, "a linear layer")
        self.is_int8 = "scales" in packed
        if self.is_int8:
            bytes, scales, sums = packed["weights"], packed["scales"], packed["sums"]
            shape = (panels, divide_up(self.n_inputs, GROUP), PANEL, GROUP)
            require(packed["weights"].shape == shape and len(scales) == len(sums) == len(bias), "an int8 layer")
            self.bytes = Int8Weights(&bytes[0, 0, 0, 0], &scales[0], &sums[0], &bias[0])
        else:
            floats = packed["weights"]
            require(packed["weights"].shape == (panels, self.n_inputs, PANEL), "a float32 layer")
            self.floats = FloatWeights(&floats[0, 0, 0], PANEL, self.n_inputs * PANEL, &bias[0])

    cdef void apply(self, Matrix x, Matrix out, Int8Rows scratch, bint accumulate) noexcept nogil:
        """On one thread. Networks call `_layers.project`, which spreads the work."""
        cdef Py_ssize_t first = 0, count
        if not self.is_int8:
            self.cpu.multiply_float(x, self.floats, out, accumulate)
            return
        while first < x.rows:
            count = next_rows(x.rows - first, BLOCK_ROWS)
            self.cpu.quantize_rows(some_rows(x, first, count), scratch)
            self.cpu.multiply_int8(scratch, self.n_inputs, self.bytes, some_rows(out, first, count), accumulate)
            first += count

    cdef void multiply(
        self, Matrix x, Int8Rows quantized, Py_ssize_t first, Matrix out, bint accumulate
    ) noexcept nogil:
        """The outputs from `first` on, which starts a panel. An int8 layer reads `quantized` in place of `x`."""
        cdef FloatWeights floats = self.floats
        cdef Int8Weights bytes = self.bytes
        if self.is_int8:
            bytes.data += first * divide_up(self.n_inputs, GROUP) * GROUP
            bytes.scales, bytes.sums, bytes.bias = bytes.scales + first, bytes.sums + first, bytes.bias + first
            self.cpu.multiply_int8(quantized, self.n_inputs, bytes, out, accumulate)
        else:
            floats.data, floats.bias = floats.data + first * self.n_inputs, floats.bias + first
            self.cpu.multiply_float(x, floats, out, accumulate)

    def __call__(self, const float[:, ::1] x not None):
        require(x.shape[1] == self.n_inputs, "a linear layer's input")
        result = np.empty((x.shape[0], self.n_outputs), np.float32)
        cdef float[:, ::1] out = result
        cdef Int8Scratch scratch = Int8Scratch(self.n_inputs)
        if len(x):
            self.apply(
                dense(&x[0, 0], len(x), self.n_inputs), dense(&out[0, 0], len(x), self.n_outputs), scratch.rows, False
            )
        return result


@cython.final
cdef class Int8Scratch:
    """Room for the quantised input of any layer up to `n_inputs` wide. It belongs to one thread."""

    def __init__(self, Py_ssize_t n_inputs):
        cdef uint8_t[::1] data = np.zeros(BLOCK_ROWS * row_bytes(n_inputs), np.uint8)
        cdef float[::1] scales = np.zeros(BLOCK_ROWS, np.float32)
        cdef int32_t[::1] zero_points = np.zeros(BLOCK_ROWS, np.int32)
        self.arrays = data, scales, zero_points
        self.rows = Int8Rows(&data[0], &scales[0], &zero_points[0])
