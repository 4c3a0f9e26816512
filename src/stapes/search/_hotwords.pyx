"""The automaton that `hotwords` builds, in the form that the beam search walks."""

cimport cython
from libc.string cimport memcpy

import numpy as np

from stapes.nn._matrix cimport require

cdef enum:
    START = 0


@cython.final
cdef class HotwordGraph:
    """A token that has no edge from a state takes the start state's edge, or else leads to the start."""

    def __init__(self, provisional, edges, n_tokens):
        """For each state: the bonus to give back on leaving it, and its edges as {token: (target, gain)}."""
        flat = [(token, *edge) for state in edges for token, edge in state.items()]
        require(len(provisional) == len(edges) > 0, "the hotwords")
        require(all([0 <= token < n_tokens and 0 <= target < len(edges) for token, target, _ in flat]), "the hotwords")
        self.n_tokens = n_tokens
        self.provisional = np.array(provisional, np.float32)
        self.first_edges = np.cumsum([0, *map(len, edges)], dtype=np.int32)
        self.tokens = np.array([edge[0] for edge in flat], np.int32)
        self.targets = np.array([edge[1] for edge in flat], np.int32)
        self.gains = np.array([edge[2] for edge in flat], np.float32)

    cdef void boost(self, int32_t state, const float* logits, float* out) noexcept nogil:
        """Add to each logit what its token gains after the state's provisional bonus has been given back."""
        cdef Py_ssize_t edge
        memcpy(out, logits, self.n_tokens * sizeof(float))
        for edge in range(self.first_edges[START], self.first_edges[START + 1]):
            out[self.tokens[edge]] = logits[self.tokens[edge]] + self.gains[edge]
        for edge in range(self.first_edges[state], self.first_edges[state + 1]):
            out[self.tokens[edge]] = logits[self.tokens[edge]] + self.gains[edge]

    cdef int32_t follow(self, int32_t state, int32_t token) noexcept nogil:
        cdef Py_ssize_t edge
        for edge in range(self.first_edges[state], self.first_edges[state + 1]):
            if self.tokens[edge] == token:
                return self.targets[edge]
        return START if state == START else self.follow(START, token)
