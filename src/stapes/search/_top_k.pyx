"""Log-softmax and top-k in one pass over a row of scores."""

from libc.math cimport INFINITY, expf, logf

import numpy as np

from stapes.nn._primitives cimport select_primitives

cdef enum:
    BLOCK = 512  # Scores per vector call: enough to hide the call, few enough that most blocks hold no candidate.
    RUN = 32


cdef float rank_scores(const Primitives* cpu, const float* scores, Py_ssize_t n, Ranking* best) noexcept nogil:
    """Fill `best` with the highest finite scores, lowest id first on ties, and return the log of their exponents' sum.

    A score less the result is its log-probability. The result is not finite if any score is NaN or +inf, or all are
    -inf; the ranking then means nothing.
    """
    cdef float highest = -INFINITY, total = 0, block_highest
    cdef Py_ssize_t start = 0, size
    best.count = 0
    while start < n:
        size = min(<Py_ssize_t>BLOCK, n - start)
        block_highest = cpu.maximum(scores + start, size)
        if block_highest > highest:
            total *= expf(highest - block_highest)
            highest = block_highest
        total += cpu.sum_exp(scores + start, size, highest if highest > -INFINITY else 0)
        if block_highest > _threshold(best):
            _offer_block(cpu, scores, start, start + size, best)
        start += size
    return highest + logf(total)


cdef inline float _threshold(const Ranking* best) noexcept nogil:
    return best.values[best.count - 1] if 0 < best.count == best.capacity else -INFINITY


cdef void _offer_block(
    const Primitives* cpu, const float* scores, Py_ssize_t start, Py_ssize_t stop, Ranking* best
) noexcept nogil:
    cdef Py_ssize_t index, size
    cdef float threshold = _threshold(best)
    while start < stop:
        size = min(<Py_ssize_t>RUN, stop - start)
        if cpu.maximum(scores + start, size) > threshold:
            for index in range(start, start + size):
                if scores[index] > threshold:
                    offer(best, scores[index], <int32_t>index)
                    threshold = _threshold(best)
        start += size


def top_k(const float[::1] scores not None, Py_ssize_t k):
    """The ids and log-probabilities of the `k` best scores."""
    ids, values = np.empty(k, np.int32), np.empty(k, np.float32)
    if k == 0 or scores.shape[0] == 0:
        return ids[:0], values[:0]
    cdef int32_t[::1] id_view = ids
    cdef float[::1] value_view = values
    cdef Ranking best = Ranking(&value_view[0], &id_view[0], k, 0)
    cdef float normalizer = rank_scores(select_primitives(), &scores[0], scores.shape[0], &best)
    return ids[:best.count], values[:best.count] - np.float32(normalizer)
