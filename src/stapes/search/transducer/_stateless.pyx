"""icefall's head: a predictor that sees only the last few tokens, and a joiner with tanh."""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memmove, memset

from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport dense, require, row
from stapes.nn._primitives cimport Matrix, Primitives, select_primitives
from stapes.search.transducer._head cimport Head, HeadScratch, memories_in, predictions_in


@cython.final
cdef class StatelessHead(Head):
    """Its memory is the context, oldest first, as rows of the embedding. Row 0 stands before the first token."""

    cdef const Primitives* cpu
    cdef const float[:, ::1] embedding
    cdef const float[:, :, ::1] mixing  # [place in the context, input within the group, output]
    cdef Linear projection, output

    def __init__(self, weights):
        self.cpu = select_primitives()
        self.embedding, self.mixing = weights["embedding"], weights["mixing"]
        self.projection, self.output = Linear(weights["projection"]), Linear(weights["output"])
        width, channels, context_size = self.output.n_inputs, self.projection.n_inputs, len(self.mixing)
        super().__init__(
            width=width,
            n_tokens=self.output.n_outputs,
            prediction_width=width,
            memory_width=context_size,
            context_size=context_size,
        )
        self.hidden_width = max(width, channels)
        require(weights["embedding"].shape == (self.n_tokens + 1, channels), "the predictor's embedding")
        require(self.mixing.shape[2] == channels and self.projection.n_outputs == width, "the predictor")
        require(self.mixing.shape[1] > 0 and channels % self.mixing.shape[1] == 0, "the predictor's convolution")

    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil:
        cdef Matrix hidden = dense(scratch.hidden, states.rows, self.projection.n_inputs)
        cdef Py_ssize_t index, newest = self.context_size - 1
        cdef float* context
        for index in range(states.rows):
            context = row(memories_in(self, states), index)
            memmove(context, context + 1, newest * sizeof(float))
            context[newest] = tokens[index] + 1
            self._mix(context, row(hidden, index))
        self.projection.apply(hidden, predictions_in(self, states), scratch.quantized, False)
        return 0

    cdef void _mix(self, const float* context, float* out) noexcept nogil:
        """A grouped convolution over the context's embeddings, and ReLU."""
        cdef Py_ssize_t place, member, group, channel
        cdef Py_ssize_t group_size = self.mixing.shape[1], channels = self.mixing.shape[2]
        cdef const float* embedded
        cdef const float* weights
        memset(out, 0, channels * sizeof(float))
        for place in range(self.context_size):
            embedded = &self.embedding[<Py_ssize_t>context[place], 0]
            for member in range(group_size):
                weights = &self.mixing[place, member, 0]
                for group in range(channels // group_size):
                    for channel in range(group * group_size, (group + 1) * group_size):
                        out[channel] += weights[channel] * embedded[group * group_size + member]
        for channel in range(channels):
            out[channel] = max(out[channel], 0)

    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil:
        cdef Matrix hidden = dense(scratch.hidden, logits.rows, self.width)
        cdef Py_ssize_t index
        for index in range(logits.rows):
            self.cpu.tanh_of_sum(row(frames, index), row(states, index), row(hidden, index), self.width)
        self.output.apply(hidden, logits, scratch.quantized, False)
        return 0
