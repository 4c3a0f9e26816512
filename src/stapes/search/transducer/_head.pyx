"""A transducer's head: the predictor, which reads the tokens so far, and the joiner, which scores the next one.

A hypothesis has a state: one row that holds the predictor's output, and then its memory. It starts as zeros, after
which the predictor reads a blank. The joiner's logits are the tokens', and then those of any durations.
"""

cimport cython

import numpy as np

from stapes.nn._linear cimport Int8Scratch
from stapes.nn._matrix cimport copy, dense, require


cdef class Head:
    """Holds no state, so threads may share it."""

    def __init__(self, *, width, n_tokens, prediction_width, memory_width, blank=0, durations=(), context_size=1):
        """`width` is that of the encoder's frames. `durations` are the frames that a TDT model may move on by."""
        require(0 < width < 2**24 and 0 <= blank < n_tokens < 2**24, "the joiner")
        require(0 <= prediction_width < 2**24 and 0 <= memory_width < 2**24 and context_size > 0, "the predictor")
        require(len(durations) <= MOST_DURATIONS and all([0 <= frames < 2**16 for frames in durations]), "durations")
        self.width, self.n_tokens, self.blank, self.context_size = width, n_tokens, blank, context_size
        self.prediction_width, self.state_width = prediction_width, prediction_width + memory_width
        self.hidden_width, self.n_durations = 1, len(durations)
        for index, frames in enumerate(durations):
            self.durations[index] = frames

    cdef const float[:, ::1] project(self, const float[:, ::1] encoded):
        """The part of the joiner that reads only the encoder's frames, for all of them at once."""
        return encoded

    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil:
        """Let each state read its token, in place."""
        raise NotImplementedError

    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil:
        """Score each pair of a projected frame and a state. A stride of 0 pairs one row with all the others."""
        raise NotImplementedError

    def run(self, const int32_t[:, ::1] contexts not None, const float[:, ::1] encoded not None):
        """The predictor's output after each row of tokens, and the joiner's logits, for comparing two heads.

        A row begins with the blank. In a stateless predictor's context, -1 may stand before that.
        """
        cdef Py_ssize_t n = len(contexts), n_logits = self.n_tokens + self.n_durations
        require(0 < n == len(encoded) and encoded.shape[1] == self.width, "a head")
        require((-1 if self.context_size > 1 else 0) <= np.min(contexts) <= np.max(contexts) < self.n_tokens, "a head")
        cdef float[:, ::1] states = np.zeros((n, self.state_width + 1), np.float32)
        cdef float[:, ::1] logits = np.zeros((n, n_logits), np.float32)
        cdef float[:, ::1] hidden = np.zeros((n, self.hidden_width), np.float32)
        cdef const float[:, ::1] frames = self.project(encoded)
        cdef const int32_t[::1] tokens
        cdef Int8Scratch quantized = Int8Scratch(self.hidden_width)
        cdef HeadScratch scratch = HeadScratch(&hidden[0, 0], quantized.rows)
        cdef Matrix rows = Matrix(&states[0, 0], n, self.state_width, states.shape[1])
        for tokens in np.transpose(contexts).copy():
            self.predict(&tokens[0], rows, scratch)
        self.join(dense(&frames[0, 0], n, frames.shape[1]), rows, dense(&logits[0, 0], n, n_logits), scratch)
        return np.asarray(states)[:, :self.prediction_width], np.asarray(logits)


@cython.final
cdef class CallbackHead(Head):
    """Calls two Python functions on arrays, such as onnxruntime sessions."""

    cdef object predict_rows, join_rows

    def __init__(self, predict, join, **sizes):
        super().__init__(**sizes)
        self.predict_rows, self.join_rows = predict, join

    cdef int predict(self, const int32_t* tokens, Matrix states, HeadScratch scratch) except -1 nogil:
        with gil:
            read = np.array([tokens[index] for index in range(states.rows)], np.int32)
            predictions, memories = self.predict_rows(read, _read(memories_in(self, states)))
            _write(predictions, predictions_in(self, states))
            return _write(memories, memories_in(self, states))

    cdef int join(self, Matrix frames, Matrix states, Matrix logits, HeadScratch scratch) except -1 nogil:
        with gil:
            return _write(self.join_rows(_read(frames), _read(predictions_in(self, states))), logits)


cdef object _read(Matrix source):
    array = np.empty((source.rows, source.columns), np.float32)
    cdef float[:, ::1] view = array
    if array.size:
        copy(source, dense(&view[0, 0], source.rows, source.columns))
    return array


cdef int _write(array, Matrix target) except -1:
    require(array.shape == (target.rows, target.columns), "a head's output")
    cdef const float[:, ::1] view = np.ascontiguousarray(array, np.float32)
    if array.size:
        copy(dense(&view[0, 0], target.rows, target.columns), target)
    return 0
