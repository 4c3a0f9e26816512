"""A transducer's head: the decoder, which predicts from the last tokens, and the joiner, which scores the next one."""

cimport cython
from libc.string cimport memset

import numpy as np

from stapes.nn._linear cimport Int8Scratch, Linear
from stapes.nn._matrix cimport copy, dense, require, row
from stapes.nn._primitives cimport Primitives, select_primitives


cdef class Head:
    """Holds no state, so threads may share it."""

    longest_context = LONGEST_CONTEXT

    def __init__(self, *, width, n_tokens, context_size):
        self.width, self.n_tokens, self.context_size = width, n_tokens, context_size
        self.hidden_width = width
        require(0 < width < 2**31 and 0 < n_tokens < 2**31 and 0 < context_size <= LONGEST_CONTEXT, "the decoder")

    cdef int predict(self, const int32_t* contexts, Matrix out, Scratch scratch) except -1 nogil:
        """Fill each row of `out` from `context_size` tokens, oldest first."""
        raise NotImplementedError

    cdef int join(self, Matrix encoded, Matrix predicted, Matrix logits, Scratch scratch) except -1 nogil:
        """Score each pair of rows. A stride of 0 pairs one row with all the others."""
        raise NotImplementedError

    def run(self, const int32_t[:, ::1] contexts not None, const float[:, ::1] encoded not None):
        """The decoder's outputs and the joiner's logits, for comparing two heads."""
        cdef Py_ssize_t n = len(contexts)
        require(np.shape(contexts) == (len(encoded), self.context_size) and encoded.shape[1] == self.width, "a head")
        require(NO_TOKEN <= np.min(contexts) and np.max(contexts) < self.n_tokens, "a head")
        cdef float[:, ::1] predicted = np.zeros((n, self.width), np.float32)
        cdef float[:, ::1] logits = np.zeros((n, self.n_tokens), np.float32)
        cdef float[:, ::1] hidden = np.zeros((n, self.hidden_width), np.float32)
        cdef Int8Scratch quantized = Int8Scratch(self.hidden_width)
        cdef Scratch scratch = Scratch(&hidden[0, 0], quantized.rows)
        cdef Matrix predictions = dense(&predicted[0, 0], n, self.width)
        self.predict(&contexts[0, 0], predictions, scratch)
        self.join(dense(&encoded[0, 0], n, self.width), predictions, dense(&logits[0, 0], n, self.n_tokens), scratch)
        return np.asarray(predicted), np.asarray(logits)


@cython.final
cdef class CompiledHead(Head):
    """Runs on weights lifted from the graphs."""

    cdef const Primitives* cpu
    cdef const float[:, ::1] embedding  # NO_TOKEN's row first
    cdef const float[:, :, ::1] mixing  # [place in the context, input within the group, output]
    cdef Linear projection, output

    def __init__(self, weights):
        self.cpu = select_primitives()
        self.embedding, self.mixing = weights["embedding"], weights["mixing"]
        self.projection, self.output = Linear(weights["projection"]), Linear(weights["output"])
        super().__init__(width=self.output.n_inputs, n_tokens=self.output.n_outputs, context_size=len(self.mixing))
        cdef Py_ssize_t channels = self.projection.n_inputs
        self.hidden_width = max(self.width, channels)
        require(weights["embedding"].shape == (self.n_tokens + 1, channels), "the decoder's embedding")
        require(self.mixing.shape[2] == channels and self.projection.n_outputs == self.width, "the decoder")
        require(self.mixing.shape[1] > 0 and channels % self.mixing.shape[1] == 0, "the decoder's convolution")

    cdef int predict(self, const int32_t* contexts, Matrix out, Scratch scratch) except -1 nogil:
        cdef Matrix hidden = dense(scratch.hidden, out.rows, self.projection.n_inputs)
        cdef Py_ssize_t index
        for index in range(out.rows):
            self._mix(contexts + index * self.context_size, row(hidden, index))
        self.projection.apply(hidden, out, scratch.quantized, False)
        return 0

    cdef void _mix(self, const int32_t* context, float* out) noexcept nogil:
        """A grouped convolution over the context's embeddings, and ReLU."""
        cdef Py_ssize_t place, member, group, channel
        cdef Py_ssize_t group_size = self.mixing.shape[1], channels = self.mixing.shape[2]
        cdef const float* embedded
        cdef const float* weights
        memset(out, 0, channels * sizeof(float))
        for place in range(self.context_size):
            embedded = &self.embedding[context[place] - NO_TOKEN, 0]
            for member in range(group_size):
                weights = &self.mixing[place, member, 0]
                for group in range(channels // group_size):
                    for channel in range(group * group_size, (group + 1) * group_size):
                        out[channel] += weights[channel] * embedded[group * group_size + member]
        for channel in range(channels):
            out[channel] = max(out[channel], 0)

    cdef int join(self, Matrix encoded, Matrix predicted, Matrix logits, Scratch scratch) except -1 nogil:
        cdef Matrix hidden = dense(scratch.hidden, logits.rows, self.width)
        cdef Py_ssize_t index
        for index in range(logits.rows):
            self.cpu.tanh_of_sum(row(encoded, index), row(predicted, index), row(hidden, index), self.width)
        self.output.apply(hidden, logits, scratch.quantized, False)
        return 0


@cython.final
cdef class CallbackHead(Head):
    """Calls two Python functions on arrays, such as onnxruntime sessions."""

    cdef object predict_rows, join_rows

    def __init__(self, predict, join, **sizes):
        super().__init__(**sizes)
        self.predict_rows, self.join_rows = predict, join

    cdef int predict(self, const int32_t* contexts, Matrix out, Scratch scratch) except -1 nogil:
        with gil:
            tokens = np.array([contexts[index] for index in range(out.rows * self.context_size)], np.int32)
            return _write(self.predict_rows(tokens.reshape(out.rows, -1)), out)

    cdef int join(self, Matrix encoded, Matrix predicted, Matrix logits, Scratch scratch) except -1 nogil:
        with gil:
            return _write(self.join_rows(_read(encoded), _read(predicted)), logits)


cdef object _read(Matrix source):
    array = np.empty((source.rows, source.columns), np.float32)
    cdef float[:, ::1] view = array
    copy(source, dense(&view[0, 0], source.rows, source.columns))
    return array


cdef int _write(array, Matrix target) except -1:
    require(array.shape == (target.rows, target.columns), "a head's output")
    cdef const float[:, ::1] view = np.ascontiguousarray(array, np.float32)
    copy(dense(&view[0, 0], target.rows, target.columns), target)
    return 0
