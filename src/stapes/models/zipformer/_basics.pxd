cimport cython

from stapes.nn._linear cimport Linear
from stapes.nn._primitives cimport Matrix, Taps
from stapes.models.zipformer._memory cimport Plan, Run


# The paper's two activations, in place on a dense matrix.
cdef inline void swoosh_l(Run* run, Matrix x) noexcept nogil:
    run.cpu.leaky_softplus(x.data, x.rows * x.columns, 4, 0.08, 0.035)


cdef inline void swoosh_r(Run* run, Matrix x) noexcept nogil:
    run.cpu.leaky_softplus(x.data, x.rows * x.columns, 1, 0.08, 0.313261687)


cdef inline Matrix project(Run* run, Linear linear, Matrix x, float* buffer) noexcept nogil:
    cdef Matrix out = Matrix(buffer, x.rows, linear.n_outputs, linear.n_outputs)
    linear.apply(x, out, run.quantized, False)
    return out


cdef inline void add_projection(Run* run, Linear linear, Matrix x, Matrix residual) noexcept nogil:
    linear.apply(x, residual, run.quantized, True)


cdef Linear planned_linear(weights, Plan plan, Py_ssize_t rows, Py_ssize_t n_inputs, Py_ssize_t n_outputs=*)


@cython.final
cdef class FeedForward:
    cdef Linear expand, contract

    cdef void add(self, Run* run, Matrix x, Matrix residual) noexcept nogil


@cython.final
cdef class BiasNorm:
    cdef const float[::1] bias
    cdef float gain

    cdef void apply(self, Run* run, Matrix x) noexcept nogil


@cython.final
cdef class Bypass:
    cdef const float[::1] scale

    cdef void apply(self, Matrix original, Matrix x, Py_ssize_t upsampling, Matrix out) noexcept nogil


@cython.final
cdef class Downsample:
    cdef const float[::1] weights
    cdef Py_ssize_t factor

    cdef Matrix apply(self, Matrix x, float* buffer) noexcept nogil


@cython.final
cdef class Depthwise:
    cdef Taps taps
    cdef object arrays
