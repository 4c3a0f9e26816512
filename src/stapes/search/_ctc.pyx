"""CTC as a transducer that has no predictor, so that it has the same searches and hotwords.

Its beam search is then the usual one over prefixes. The blank is the last token.
"""

cimport cython
from libc.stdint cimport int32_t

from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport copy
from stapes.nn._primitives cimport Matrix
from stapes.search.transducer._head cimport Head, HeadScratch


@cython.final
cdef class CtcHead(Head):
    cdef Linear output

    def __init__(self, weights):
        self.output = Linear(weights["output"])
        n_tokens = self.output.n_outputs
        super().__init__(
            width=self.output.n_inputs, n_tokens=n_tokens, prediction_width=0, memory_width=0, blank=n_tokens - 1
        )
        self.merges_repeats = True

    cdef const float[:, ::1] project(self, const float[:, ::1] encoded):
        return self.output(encoded)

    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil:
        return 0

    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil:
        copy(frames, logits)
        return 0
