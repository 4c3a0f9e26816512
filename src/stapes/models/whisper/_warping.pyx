"""Dynamic time warping of tokens against frames."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef enum:
    NEXT_TOKEN_AND_FRAME
    NEXT_TOKEN
    NEXT_FRAME


def first_frames(const float[:, ::1] costs not None):
    """For `[tokens, frames]` costs, the frame at which the cheapest monotonic path reaches each token."""
    cdef Py_ssize_t n_tokens = costs.shape[0], n_frames = costs.shape[1]
    firsts = np.zeros(n_tokens, np.int64)
    cdef int64_t[::1] first_view = firsts
    cdef uint8_t[:, ::1] moves = np.empty((n_tokens, n_frames), np.uint8)
    cdef float[::1] totals = np.full(n_frames, np.inf, np.float32)
    with nogil:
        _find_moves(costs, totals, moves)
        _trace_back(moves, first_view)
    return firsts


cdef void _find_moves(const float[:, ::1] costs, float[::1] totals, uint8_t[:, ::1] moves) noexcept nogil:
    """Note how each cell is best reached. `totals` is one row, overwritten in place. Ties go as in OpenAI's code."""
    cdef Py_ssize_t token, frame
    cdef float diagonal, above, left
    for token in range(costs.shape[0]):
        diagonal, left = 0 if token == 0 else INFINITY, INFINITY
        for frame in range(costs.shape[1]):
            above = totals[frame]
            if diagonal < above and diagonal < left:
                left, moves[token, frame] = diagonal, NEXT_TOKEN_AND_FRAME
            elif above < diagonal and above < left:
                left, moves[token, frame] = above, NEXT_TOKEN
            else:
                moves[token, frame] = NEXT_FRAME
            left += costs[token, frame]
            totals[frame], diagonal = left, above


cdef void _trace_back(const uint8_t[:, ::1] moves, int64_t[::1] firsts) noexcept nogil:
    cdef Py_ssize_t token = moves.shape[0] - 1, frame = moves.shape[1] - 1
    cdef uint8_t move
    while token >= 0 and frame >= 0:
        firsts[token], move = frame, moves[token, frame]
        token -= move != NEXT_FRAME
        frame -= move != NEXT_TOKEN
