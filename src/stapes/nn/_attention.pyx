"""Multi-head attention, a block of queries at a time, so that its memory grows with the length and not its square."""

cimport cython
from libc.string cimport memcpy

from stapes.nn._layers cimport planned_linear
from stapes.nn._matrix cimport as_weights, copy, item, require, row, some_columns, some_rows
from stapes.nn._primitives cimport PANEL, FloatWeights, Int8Rows
from stapes.nn._scratch cimport Plan, take, take_padded, take_quantized
from stapes.nn._team cimport spread

cdef enum:
    QUERY_BLOCK = 24  # Whole tiles on every instruction set, and few enough that their scores stay in the cache.


@cython.final
cdef class Attention:
    """Every query sees every key, of which there are at most `longest`.

    `positions` adds a term for relative positions. It is a linear layer for each head, from a query to its score for
    each offset of the key from it, from `1 - longest` to `longest - 1`.
    """

    def __init__(
        self, Plan plan not None, Py_ssize_t n_heads, Py_ssize_t head_width, Py_ssize_t longest, positions=None
    ):
        require(n_heads > 0 and head_width > 0 and longest > 0, "an attention")
        self.n_heads, self.head_width, self.longest = n_heads, head_width, longest
        plan.allow(longest, head_width)
        plan.allow(max(head_width, QUERY_BLOCK), longest)
        if positions is not None:
            require(len(positions) == n_heads, "the positions")
            self.positions = tuple(
                [planned_linear(head, plan, QUERY_BLOCK, head_width, 2 * longest - 1) for head in positions]
            )

    cdef void apply(
        self, Scratch scratch, Matrix queries, Matrix keys, Matrix values, const float* key_bias, Matrix out
    ) noexcept nogil:
        """The matrices are [frames, heads * head_width], and the queries already scaled. `key_bias` may be NULL."""
        cdef Heads heads = Heads(<void*>self, queries, keys, values, out, NULL)
        if key_bias:  # A product reads its bias by whole panels.
            heads.key_bias = <float*>memcpy(take(&scratch, 1, keys.rows).data, key_bias, keys.rows * sizeof(float))
        spread(scratch, _attend_with_heads, &heads, self.n_heads, 1)

    cdef void _attend(self, Scratch scratch, Heads* heads, Py_ssize_t head) noexcept nogil:
        cdef Py_ssize_t query, first = 0, width = self.head_width, n_keys = heads.keys.rows
        cdef Matrix keys = take_padded(&scratch, width, n_keys), values = take_padded(&scratch, n_keys, width)
        cdef Matrix scores = take_padded(&scratch, QUERY_BLOCK, n_keys), queries, out
        scratch.cpu.transpose(some_columns(heads.keys, head * width, width), keys)
        copy(some_columns(heads.values, head * width, width), values)
        cdef FloatWeights biased_keys = as_weights(keys)
        biased_keys.bias = heads.key_bias
        while first < heads.queries.rows:
            scores.rows = min(heads.queries.rows - first, scores.rows)
            queries = some_columns(some_rows(heads.queries, first, scores.rows), head * width, width)
            out = some_columns(some_rows(heads.out, first, scores.rows), head * width, width)
            scratch.cpu.multiply_float(queries, biased_keys, scores, False)
            if self.positions is not None:
                self._add_positions(scratch, <Linear>item(<void*>self.positions, head), queries, first, scores)
            for query in range(scores.rows):
                scratch.cpu.softmax(row(scores, query), n_keys)
            scratch.cpu.multiply_float(scores, as_weights(values), out, False)
            first += scores.rows

    cdef void _add_positions(
        self, Scratch scratch, Linear positions, Matrix queries, Py_ssize_t first_query, Matrix scores
    ) noexcept nogil:
        """Score only the offsets that this block meets. Each query finds its keys one column before the last one's."""
        cdef Py_ssize_t query, key, first_key = self.longest - 1 - first_query
        cdef Py_ssize_t first_offset = (first_key - (queries.rows - 1)) // PANEL * PANEL
        cdef Matrix by_offset = take_padded(&scratch, queries.rows, first_key + scores.columns - first_offset)
        cdef Int8Rows quantized = take_quantized(&scratch, queries.rows, queries.columns)
        cdef const float* terms
        cdef float* sums
        if positions.is_int8:
            scratch.cpu.quantize_rows(queries, quantized)
        positions.multiply(queries, quantized, first_offset, by_offset, False)
        for query in range(scores.rows):
            sums, terms = row(scores, query), row(by_offset, query) + first_key - query - first_offset
            for key in range(scores.columns):
                sums[key] += terms[key]


cdef void _attend_with_heads(void* job, Py_ssize_t first, Py_ssize_t count, Scratch scratch) noexcept nogil:
    cdef Heads* heads = <Heads*>job
    cdef Py_ssize_t head
    for head in range(first, first + count):
        (<Attention>heads.attention)._attend(scratch, heads, head)
