"""NeMo's way from probabilities to turns, done as the frames arrive.

NeMo makes four passes over a whole recording: threshold with hysteresis, pad and merge, drop short turns, fill short
gaps. Here a turn waits at each stage just until no later frame can change it, so the result is the same. Times are
whole microseconds, which neither drift nor overflow however long a stream runs.
"""

import numpy as np

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t

cdef int64_t STEP = 10_000
cdef int STEPS_PER_FRAME = 8
cdef Py_ssize_t BATCH = 64  # Frames between two looks at the ended turns.


ctypedef struct Span:
    bint exists
    int64_t start
    int64_t end


ctypedef struct Speaker:
    bint speaking
    Span padded  # It may yet grow, or prove too short.
    Span kept  # It is long enough, and may yet be joined to the next.


cdef class TurnFinder:
    """Follows each speaker from time 0. Turns are (speaker, start, end), and may end after the last frame."""

    cdef float onset, offset
    cdef int64_t pad_onset, pad_offset, shortest_turn, shortest_gap, now
    cdef Py_ssize_t n_speakers, n_ended
    cdef Speaker* speakers
    cdef int64_t[:, ::1] ended

    def __cinit__(
        self, Py_ssize_t n_speakers, float onset, float offset, unsigned int pad_onset, unsigned int pad_offset,
        unsigned int shortest_turn, unsigned int shortest_gap,
    ):
        self.n_speakers, self.onset, self.offset = n_speakers, onset, offset
        self.pad_onset, self.pad_offset = pad_onset, pad_offset
        self.shortest_turn, self.shortest_gap = max(shortest_turn, 1), shortest_gap
        self.ended = np.empty((<object>n_speakers * BATCH * STEPS_PER_FRAME, 3), np.int64)  # At most one a step.
        self.speakers = <Speaker*>PyMem_Calloc(n_speakers, sizeof(Speaker))
        if not self.speakers:
            raise MemoryError

    def __dealloc__(self):
        PyMem_Free(self.speakers)

    def feed(self, const float[:, ::1] probabilities not None):
        """Take [frames, speakers], and return the turns that nothing can change any more."""
        cdef Py_ssize_t frame, first = 0, n_frames = probabilities.shape[0]
        if probabilities.shape[1] != self.n_speakers:
            raise ValueError(f"expected probabilities for {self.n_speakers} speakers, not {probabilities.shape[1]}")
        turns = []
        while first < n_frames:
            with nogil:
                for frame in range(first, min(first + BATCH, n_frames)):
                    self._read_frame(&probabilities[frame, 0])
            turns += self._take_ended()
            first += BATCH
        return turns

    def finish(self):
        """Return the remaining turns. One that is still open closes where the last step starts, as in NeMo."""
        cdef Py_ssize_t index
        for index in range(self.n_speakers):
            if self.speakers[index].speaking:
                self._close(&self.speakers[index], self.now - STEP)
            self._judge_length(&self.speakers[index])
            self._emit(index)
        return self._take_ended()

    def unfinished(self):
        """Each speaker's turn that has begun and has not been returned, as far as it has come."""
        cdef Py_ssize_t index
        cdef Speaker speaker
        turns = []
        for index in range(self.n_speakers):
            speaker = self.speakers[index]
            if speaker.kept.exists or speaker.padded.exists:
                start = speaker.kept.start if speaker.kept.exists else speaker.padded.start
                end = speaker.padded.end if speaker.padded.exists else speaker.kept.end
                turns.append((index, start, self.now if speaker.speaking else min(end, self.now)))
        return turns

    cdef list _take_ended(self):
        turns = [tuple(turn) for turn in np.asarray(self.ended)[:self.n_ended].tolist()] if self.n_ended else []
        self.n_ended = 0
        return turns

    cdef void _read_frame(self, const float* probabilities) noexcept nogil:
        cdef Py_ssize_t index
        for _ in range(STEPS_PER_FRAME):
            for index in range(self.n_speakers):
                self._threshold(&self.speakers[index], probabilities[index])
            self.now += STEP
            for index in range(self.n_speakers):
                self._settle(index)

    cdef void _threshold(self, Speaker* speaker, float probability) noexcept nogil:
        if speaker.speaking:
            if probability < self.offset:
                self._close(speaker, self.now)
        elif probability > self.onset:
            speaker.speaking = True
            if not speaker.padded.exists:  # If it does, this turn touches it: `_settle` saw to that.
                speaker.padded = Span(True, max(self.now - self.pad_onset, 0), 0)

    cdef void _close(self, Speaker* speaker, int64_t time) noexcept nogil:
        speaker.speaking = False
        speaker.padded.end = time + self.pad_offset

    cdef void _settle(self, Py_ssize_t index) noexcept nogil:
        cdef Speaker* speaker = &self.speakers[index]
        cdef int64_t next_start = self.now - self.pad_onset  # The earliest that a later turn can have.
        if not speaker.speaking and next_start > speaker.padded.end:
            self._judge_length(speaker)
        if speaker.padded.exists:
            next_start = speaker.padded.start
        if next_start - speaker.kept.end >= self.shortest_gap:
            self._emit(index)

    cdef void _judge_length(self, Speaker* speaker) noexcept nogil:
        if speaker.padded.exists and speaker.padded.end - speaker.padded.start >= self.shortest_turn:
            if speaker.kept.exists:  # It would have been emitted, were the gap long enough.
                speaker.kept.end = speaker.padded.end
            else:
                speaker.kept = speaker.padded
        speaker.padded.exists = False

    cdef void _emit(self, Py_ssize_t index) noexcept nogil:
        cdef Span* turn = &self.speakers[index].kept
        if turn.exists:
            self.ended[self.n_ended, 0] = index
            self.ended[self.n_ended, 1] = turn.start
            self.ended[self.n_ended, 2] = turn.end
            self.n_ended += 1
            turn.exists = False
