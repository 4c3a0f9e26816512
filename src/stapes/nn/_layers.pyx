"""The layers that networks have in common, each spread over the pass's threads. Matrices are [frames, channels]."""

cimport cython

from stapes.nn._matrix cimport require, row, some_columns, some_rows
from stapes.nn._primitives cimport BLOCK_ROWS, PANEL, Int8Rows, next_rows, row_bytes
from stapes.nn._scratch cimport take, take_quantized
from stapes.nn._team cimport FEWEST_ROWS, spread

cdef enum:
    FEWEST_COLUMNS = 4 * PANEL  # That are worth handing to another thread: whole tiles, and whole cache lines.


cdef void activate(const Primitives* cpu, Activation activation, Matrix x) noexcept nogil:
    cdef Py_ssize_t index
    if x.stride == x.columns:
        x.rows, x.columns = 1, x.rows * x.columns
    for index in range(x.rows):
        if activation == RELU:
            cpu.relu(row(x, index), x.columns)
        elif activation == SILU:
            cpu.gate_sigmoid(row(x, index), row(x, index), row(x, index), x.columns)
        elif activation == GELU:
            cpu.gelu(row(x, index), x.columns)
        elif activation == SWOOSH_L:
            cpu.leaky_softplus(row(x, index), x.columns, 4, 0.08, 0.035)
        elif activation == SWOOSH_R:
            cpu.leaky_softplus(row(x, index), x.columns, 1, 0.08, 0.313261687)


cdef Linear planned_linear(weights, Plan plan, Py_ssize_t rows, Py_ssize_t n_inputs, Py_ssize_t n_outputs=0):
    """A layer of the given sizes, or of any output size, with room in the plan for both of its sides."""
    cdef Linear linear = Linear(weights)
    require(linear.n_inputs == n_inputs and n_outputs in (0, linear.n_outputs), "a projection")
    plan.allow(rows, max(n_inputs, linear.n_outputs))
    return linear


cdef struct Product:
    void* linear
    Matrix x, out
    bint accumulate
    Activation activation
    Int8Rows quantized


cdef void project(Scratch scratch, Linear linear, Matrix x, Matrix out, Activation activation=IDENTITY) noexcept nogil:
    """out = activation(linear(x))"""
    _multiply(scratch, linear, x, out, False, activation)


cdef void add_projection(Scratch scratch, Linear linear, Matrix x, Matrix residual) noexcept nogil:
    """residual += linear(x)"""
    _multiply(scratch, linear, x, residual, True, IDENTITY)


cdef inline void _multiply(
    Scratch scratch, Linear linear, Matrix x, Matrix out, bint accumulate, Activation activation
) noexcept nogil:
    """Threads take columns and not rows, so that each reads only its part of the weights."""
    cdef Py_ssize_t first = 0, count = min(x.rows, <Py_ssize_t>BLOCK_ROWS)
    cdef Int8Rows quantized = take_quantized(&scratch, count, x.columns)
    cdef Product product
    while first < x.rows:
        count = next_rows(x.rows - first, BLOCK_ROWS)
        product = Product(
            <void*>linear, some_rows(x, first, count), some_rows(out, first, count), accumulate, activation, quantized
        )
        if linear.is_int8:
            spread(scratch, _quantize_rows, &product, count, FEWEST_ROWS)
        spread(scratch, _multiply_columns, &product, out.columns, FEWEST_COLUMNS)
        first += count


cdef void _quantize_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Product* product = <Product*>job
    cdef Int8Rows rows = product.quantized
    rows = Int8Rows(rows.data + first * row_bytes(product.x.columns), rows.scales + first, rows.zero_points + first)
    scratch.cpu.quantize_rows(some_rows(product.x, first, count), rows)


cdef void _multiply_columns(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Product* product = <Product*>job
    cdef Matrix out = some_columns(product.out, first, count)
    (<Linear>product.linear).multiply(product.x, product.quantized, first, out, product.accumulate)
    if product.activation != IDENTITY:
        activate(scratch.cpu, product.activation, out)


@cython.final
cdef class FeedForward:
    def __init__(self, weights, Plan plan not None, Py_ssize_t rows, Py_ssize_t width, Activation activation):
        self.expand = planned_linear(weights["in"], plan, rows, width)
        self.contract = planned_linear(weights["out"], plan, rows, self.expand.n_outputs, width)
        self.activation = activation

    cdef void add(self, Scratch scratch, Matrix x, Matrix residual) noexcept nogil:
        cdef Matrix hidden = take(&scratch, x.rows, self.expand.n_outputs)
        project(scratch, self.expand, x, hidden, self.activation)
        add_projection(scratch, self.contract, hidden, residual)


cdef struct Normalization:
    const float* scale
    const float* bias
    float epsilon
    Matrix x, out


@cython.final
cdef class LayerNorm:
    def __init__(self, weights, Py_ssize_t width):
        self.scale, self.bias, self.epsilon = weights["scale"], weights["bias"], weights.get("epsilon", 1e-5)
        require(len(self.scale) == len(self.bias) == width > 0, "a layer norm")

    cdef void apply(self, Scratch scratch, Matrix x, Matrix out) noexcept nogil:
        """`out` may be `x`."""
        cdef Normalization job = Normalization(&self.scale[0], &self.bias[0], self.epsilon, x, out)
        spread(scratch, _normalize_rows, &job, x.rows, FEWEST_ROWS)


cdef void _normalize_rows(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Normalization* norm = <Normalization*>job
    cdef Py_ssize_t index
    for index in range(first, first + count):
        scratch.cpu.layer_norm(
            row(norm.x, index), norm.scale, norm.bias, norm.epsilon, row(norm.out, index), norm.x.columns
        )


@cython.final
cdef class Depthwise:
    """The filters of a depthwise convolution, [lines, taps, channels]."""

    def __init__(self, weights, Py_ssize_t width):
        cdef const float[:, :, ::1] filters = weights["filters"]
        cdef const float[::1] bias = weights["bias"]
        require(filters.size > 0 and filters.shape[2] == len(bias) == width, "a depthwise convolution")
        self.arrays = filters, bias
        self.taps = Taps(&filters[0, 0, 0], &bias[0], filters.shape[0], filters.shape[1], 0, width)
