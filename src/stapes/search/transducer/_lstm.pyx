"""NeMo's head, for RNN-T and TDT: a predictor of LSTM layers, and a joiner with ReLU. The blank is the last token."""

cimport cython
from libc.stdint cimport int32_t
from libc.string cimport memcpy

import numpy as np

from stapes.nn._linear cimport Linear
from stapes.nn._matrix cimport dense, require, row, some_columns
from stapes.nn._primitives cimport Matrix, Primitives, select_primitives
from stapes.search.transducer._head cimport Head, HeadScratch, memories_in, predictions_in

cdef enum:
    N_GATES = 4


@cython.final
cdef class LstmLayer:
    """Its memory is its output and then its cell. It calls the layer above it, so that the loop needs no list."""

    cdef const Primitives* cpu
    cdef Py_ssize_t size
    cdef Linear input, recurrent
    cdef const float[::1] zeros
    cdef LstmLayer above

    def __init__(self, layers, Py_ssize_t size):
        self.cpu, self.size, self.zeros = select_primitives(), size, np.zeros(size, np.float32)
        self.input, self.recurrent = Linear(layers[0]["input"]), Linear(layers[0]["recurrent"])
        require(self.input.n_inputs == self.recurrent.n_inputs == size, "the predictor's layers")
        require(self.input.n_outputs == self.recurrent.n_outputs == N_GATES * size, "the predictor's gates")
        self.above = LstmLayer(layers[1:], size) if len(layers) > 1 else None

    cdef Matrix step(self, Matrix x, Matrix memories, Matrix gates, HeadScratch scratch) noexcept nogil:
        """Update the memories of this layer and those above it, and return the top one's output."""
        cdef Matrix output = some_columns(memories, 0, self.size)
        cdef Py_ssize_t index, used = 2 * self.size
        self.input.apply(x, gates, scratch.quantized, False)
        self.recurrent.apply(output, gates, scratch.quantized, True)
        for index in range(x.rows):
            self._update(row(gates, index), row(output, index), row(output, index) + self.size)
        if self.above is None:
            return output
        return self.above.step(output, some_columns(memories, used, memories.columns - used), gates, scratch)

    cdef void _update(self, float* gates, float* output, float* cell) noexcept nogil:
        cdef Py_ssize_t unit, size = self.size
        cdef float* input_gate = gates
        cdef float* forget_gate = gates + size
        cdef float* candidate = gates + 2 * size
        cdef float* output_gate = gates + 3 * size
        self.cpu.tanh_of_sum(candidate, &self.zeros[0], candidate, size)
        self.cpu.gate_sigmoid(candidate, input_gate, candidate, size)
        self.cpu.gate_sigmoid(cell, forget_gate, cell, size)
        self.cpu.tanh_of_sum(cell, candidate, output, size)
        self.cpu.gate_sigmoid(output, output_gate, output, size)
        for unit in range(size):
            cell[unit] += candidate[unit]


@cython.final
cdef class LstmHead(Head):
    cdef const float[:, ::1] embedding
    cdef LstmLayer lstm
    cdef Linear prediction_projection, frame_projection, output

    def __init__(self, weights):
        self.embedding, self.output = weights["embedding"], Linear(weights["output"])
        self.prediction_projection = Linear(weights["prediction_projection"])
        self.frame_projection = Linear(weights["frame_projection"])
        n_tokens, size = weights["embedding"].shape
        self.lstm = LstmLayer(weights["layers"], size)
        super().__init__(
            width=self.frame_projection.n_inputs,
            n_tokens=n_tokens,
            prediction_width=self.output.n_inputs,
            memory_width=2 * size * len(weights["layers"]),
            blank=n_tokens - 1,
            durations=weights["durations"],
        )
        self.hidden_width = max((1 + N_GATES) * size, self.prediction_width)
        require(self.prediction_projection.n_inputs == size, "the predictor")
        require(
            self.prediction_projection.n_outputs == self.frame_projection.n_outputs == self.prediction_width
            and self.output.n_outputs == self.n_tokens + self.n_durations,
            "the joiner",
        )

    cdef const float[:, ::1] project(self, const float[:, ::1] encoded):
        return self.frame_projection(encoded)

    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil:
        cdef Py_ssize_t index, size = self.lstm.size
        cdef Matrix embedded = dense(scratch.hidden, states.rows, size)
        cdef Matrix gates = dense(row(embedded, states.rows), states.rows, N_GATES * size)
        for index in range(states.rows):
            memcpy(row(embedded, index), &self.embedding[tokens[index], 0], size * sizeof(float))
        cdef Matrix top = self.lstm.step(embedded, memories_in(self, states), gates, scratch)
        self.prediction_projection.apply(top, predictions_in(self, states), scratch.quantized, False)
        return 0

    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil:
        cdef Matrix hidden = dense(scratch.hidden, logits.rows, self.prediction_width)
        cdef Py_ssize_t index, unit
        cdef float total
        for index in range(hidden.rows):
            for unit in range(hidden.columns):
                total = row(frames, index)[unit] + row(states, index)[unit]
                row(hidden, index)[unit] = 0 if total < 0 else total  # This way round, NaN is kept and then reported.
        self.output.apply(hidden, logits, scratch.quantized, False)
        return 0
