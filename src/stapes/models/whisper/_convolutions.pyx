"""The two convolutions that open Whisper's encoder. Each is a product whose rows are three neighbouring frames."""

cimport cython

from stapes.nn._layers cimport GELU, planned_linear, project
from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport dense, require
from stapes.nn._primitives cimport BLOCK_ROWS, Matrix
from stapes.nn._scratch cimport Plan, Workspace


@cython.final
cdef class Convolution:
    """Three taps and GELU. An int8 layer is packed for frames that are rotated."""

    cdef Linear linear
    cdef Py_ssize_t n_channels, stride
    cdef Plan plan

    def __init__(self, weights, Py_ssize_t n_channels, Py_ssize_t stride):
        self.n_channels, self.stride, self.plan = n_channels, stride, Plan()
        self.linear = planned_linear(weights, self.plan, BLOCK_ROWS, 3 * n_channels)

    def __call__(self, float[:, ::1] padded not None, float[:, ::1] out not None, Py_ssize_t threads=1):
        """`padded` is [frames, channels] after a frame of zeros, and before one if need be. It may be changed."""
        require(padded.shape[1] == self.n_channels and out.shape[1] == self.linear.n_outputs, "a convolution")
        require(0 <= (len(out) - 1) * self.stride <= len(padded) - 3, "a convolution's input")
        cdef Matrix taps = Matrix(&padded[0, 0], len(out), 3 * self.n_channels, self.stride * self.n_channels)
        cdef Workspace workspace = self.plan.borrow(threads)
        with workspace, nogil:
            if self.linear.is_int8:
                workspace.scratch.cpu.rotate(dense(taps.data, padded.shape[0], self.n_channels))
            project(workspace.scratch, self.linear, taps, dense(&out[0, 0], taps.rows, out.shape[1]), GELU)
