"""Attention over keys and values that are laid out once as the weights of two products, in 8 bits or in float32.

In 8 bits both lose their mean first. The keys' mean moves all of a query's scores alike, which a softmax ignores. The
values' mean comes back as the bias of their product, and so stands in for the frames whose weights round to zero.
"""

from libc.stdint cimport int8_t, int32_t

import numpy as np

from stapes.nn._matrix cimport as_weights, copy, divide_up, require, row, some_rows
from stapes.nn._primitives cimport GROUP, PANEL, FloatWeights, Int8Buffers, Int8Rows, Int8Weights
from stapes.nn._scratch cimport odd_lines, take, take_padded, take_quantized

cdef enum:
    QUERY_BLOCK = 8  # A whole tile on every instruction set, whose scores stay in the first-level cache.


cdef inline Py_ssize_t _padded(Py_ssize_t n) noexcept nogil:
    return divide_up(n, PANEL) * PANEL


cdef inline Py_ssize_t _buffer_floats(Py_ssize_t depth, Py_ssize_t columns) noexcept nogil:
    """A group of bytes is as large as a float. Each column also has a scale and a sum."""
    return _padded(columns) * (divide_up(depth, GROUP) + 2)


cdef inline Int8Buffers _buffers(float* data, Py_ssize_t columns) noexcept nogil:
    return Int8Buffers(<int8_t*>(data + 2 * _padded(columns)), data, <int32_t*>(data + _padded(columns)))


cdef inline Int8Weights _weights(float* data, Py_ssize_t columns, const float* bias) noexcept nogil:
    cdef Int8Buffers buffers = _buffers(data, columns)
    return Int8Weights(buffers.data, buffers.scales, buffers.sums, bias)


cdef inline float* _mean_value(Head head) noexcept nogil:
    return head.data + _buffer_floats(head.width, head.n_frames)


cdef inline float* _int8_values(Head head) noexcept nogil:
    return _mean_value(head) + _padded(head.width)


cdef inline Matrix _float_keys(Head head) noexcept nogil:
    return Matrix(head.data, head.width, head.n_frames, odd_lines(head.n_frames))


cdef inline Matrix _float_values(Head head) noexcept nogil:
    return Matrix(row(_float_keys(head), head.width), head.n_frames, head.width, _padded(head.width))


cdef Py_ssize_t head_floats(Head head) noexcept nogil:
    if head.int8:
        return (
            _buffer_floats(head.width, head.n_frames) + _padded(head.width) + _buffer_floats(head.n_frames, head.width)
        )
    return head.width * odd_lines(head.n_frames) + head.n_frames * _padded(head.width)


cdef int plan_heads(Plan plan, Py_ssize_t longest, Py_ssize_t width) except -1:
    plan.allow(1, max(head_floats(Head(NULL, longest, width, False)), head_floats(Head(NULL, longest, width, True))))
    return plan.allow(QUERY_BLOCK, longest)


cdef void fill_head(Scratch scratch, Head head, Matrix keys, Matrix values) noexcept nogil:
    if head.int8:
        scratch.cpu.pack_keys(keys, take(&scratch, 1, head.width).data, _buffers(head.data, head.n_frames))
        scratch.cpu.pack_values(values, _mean_value(head), _buffers(_int8_values(head), head.width))
    else:
        scratch.cpu.transpose(keys, _float_keys(head))
        copy(values, _float_values(head))


cdef void score(Scratch scratch, Head head, Matrix queries, const float* bias, Matrix scores) noexcept nogil:
    """What the softmax is taken of. `bias` has a value for each frame, and is padded to a panel."""
    cdef FloatWeights keys = as_weights(_float_keys(head))
    cdef Int8Rows rows = take_quantized(&scratch, queries.rows, head.width)
    if head.int8:
        scratch.cpu.quantize_rows(queries, rows)
        scratch.cpu.multiply_int8(rows, head.width, _weights(head.data, head.n_frames, bias), scores, False)
    else:
        keys.bias = bias
        scratch.cpu.multiply_float(queries, keys, scores, False)


cdef void attend(Scratch scratch, Head head, Matrix queries, const float* bias) noexcept nogil:
    """Replace each query by what it attends to."""
    cdef Matrix scores = take_padded(&scratch, QUERY_BLOCK, head.n_frames), block
    cdef Py_ssize_t first = 0
    while first < queries.rows:
        scores.rows = min(queries.rows - first, scores.rows)
        block = some_rows(queries, first, scores.rows)
        score(scratch, head, block, bias, scores)
        _average_values(scratch, head, scores, block)
        first += scores.rows


cdef inline void _average_values(Scratch scratch, Head head, Matrix scores, Matrix out) noexcept nogil:
    cdef Int8Rows weights = take_quantized(&scratch, scores.rows, head.n_frames)
    cdef Py_ssize_t index
    if head.int8:
        scratch.cpu.softmax_bytes(scores, weights)
        scratch.cpu.multiply_int8(
            weights, head.n_frames, _weights(_int8_values(head), head.width, _mean_value(head)), out, False
        )
    else:
        for index in range(scores.rows):
            scratch.cpu.softmax(row(scores, index), head.n_frames)
        scratch.cpu.multiply_float(scores, as_weights(_float_values(head)), out, False)


cdef padded_bias(bias, Py_ssize_t n_frames):
    """A bias for each frame, or None for none, as `score` and `attend` read it."""
    padded = np.zeros(_padded(n_frames), np.float32)
    if bias is not None:
        require(len(bias) == n_frames, "the bias of an attention")
        padded[:n_frames] = bias
    return padded
