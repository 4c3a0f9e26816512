"""What Sortformer remembers between chunks: NeMo's synchronous streaming update.

The speaker cache and the FIFO lie one after the other in a single buffer, so frames pass from the FIFO to the cache by
moving the boundary between them.
"""

import numpy as np

from libc.math cimport INFINITY, logf
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memmove, memset

cdef float LN_2 = 0.6931471805599453
cdef float SILENT_BELOW = 0.2  # The sum of a frame's probabilities.
cdef float SMALLEST_FACTOR = 0.25
cdef float NEWEST_BOOST = 0.05
cdef Py_ssize_t SILENCES_PER_SPEAKER = 3


cdef class SpeakerMemory:
    """The cache of each speaker's clearest frames, the FIFO of the latest frames, and the mean silent frame."""

    cdef Py_ssize_t width, n_speakers, cache_limit, fifo_limit, update_period, chunk_limit
    cdef Py_ssize_t n_cached, n_queued
    cdef readonly bint compressed
    cdef readonly int64_t n_silent
    cdef float[:, ::1] embeddings, predictions, kept_embeddings, kept_predictions
    cdef double[::1] silence_sum
    cdef float[::1] mean_silence, scores, scratch
    cdef Py_ssize_t[::1] chosen

    def __cinit__(
        self, Py_ssize_t width, Py_ssize_t n_speakers, *, Py_ssize_t cache, Py_ssize_t fifo, Py_ssize_t update_period,
        Py_ssize_t chunk,
    ):
        if min(width, n_speakers, update_period, chunk) < 1 or fifo < 0:
            raise ValueError("the sizes of a speaker memory must be positive")
        if cache // n_speakers <= SILENCES_PER_SPEAKER:
            raise ValueError(f"a cache of {cache} frames is too small for {n_speakers} speakers")
        self.width, self.n_speakers = width, n_speakers
        self.cache_limit, self.fifo_limit, self.update_period, self.chunk_limit = cache, fifo, update_period, chunk
        capacity = <object>cache + fifo + chunk  # A Python integer cannot overflow.
        self.embeddings = np.zeros((capacity, width), np.float32)
        self.predictions = np.zeros((capacity, n_speakers), np.float32)
        self.kept_embeddings = np.zeros((cache, width), np.float32)
        self.kept_predictions = np.zeros((cache, n_speakers), np.float32)
        self.silence_sum = np.zeros(width)
        self.mean_silence = np.zeros(width, np.float32)
        self.scores = np.zeros((capacity + SILENCES_PER_SPEAKER) * n_speakers, np.float32)
        self.scratch = np.zeros_like(self.scores)
        self.chosen = np.zeros(2 * cache, np.intp)  # A boost takes up to one and a half caches.

    @property
    def cache(self):
        return np.asarray(self.embeddings)[:self.n_cached]

    @property
    def cache_predictions(self):
        return np.asarray(self.predictions)[:self.n_cached]

    @property
    def fifo(self):
        return np.asarray(self.embeddings)[self.n_cached:self.n_cached + self.n_queued]

    @property
    def silence(self):
        return np.asarray(self.mean_silence)

    def update(
        self, const float[:, ::1] chunk not None, const float[:, ::1] predictions not None, Py_ssize_t left,
        Py_ssize_t right,
    ):
        """Take a step's outputs, and return the predictions of the chunk without its `left` and `right` context.

        `chunk` is [frames, width]; `predictions` is [frames, speakers] for the cache, the FIFO and the chunk.
        """
        cdef Py_ssize_t n_held = self.n_cached + self.n_queued, n_frames = chunk.shape[0], n_new = 0
        if 0 <= left <= n_frames and 0 <= right <= n_frames:
            n_new = n_frames - left - right
        if not 0 < n_new <= self.chunk_limit or chunk.shape[1] != self.width:
            raise ValueError(f"{n_frames} embeddings of width {chunk.shape[1]} are not one chunk with its context")
        if predictions.shape[0] != n_held + n_frames or predictions.shape[1] != self.n_speakers:
            raise ValueError(f"expected {n_held + n_frames} predictions for {self.n_speakers} speakers")
        # Once the cache has been compressed, its predictions are never refreshed.
        cdef Py_ssize_t first_refreshed = self.n_cached if self.compressed else 0
        with nogil:
            _copy_rows(predictions, first_refreshed, self.predictions, first_refreshed, n_held - first_refreshed)
            _copy_rows(predictions, n_held + left, self.predictions, n_held, n_new)
            _copy_rows(chunk, left, self.embeddings, n_held, n_new)
            self.n_queued += n_new
            if self.n_queued > self.fifo_limit:
                self._pop(min(max(self.update_period, self.n_queued - self.fifo_limit), self.n_queued))
            if self.n_cached > self.cache_limit:
                self._compress()
        return np.array(predictions[n_held + left:n_held + left + n_new])

    cdef void _pop(self, Py_ssize_t n_frames) noexcept nogil:
        """Pass the FIFO's oldest frames to the cache, and average the silent ones among them."""
        cdef Py_ssize_t frame, index
        cdef float total
        for frame in range(self.n_cached, self.n_cached + n_frames):
            total = 0
            for index in range(self.n_speakers):
                total += self.predictions[frame, index]
            if total < SILENT_BELOW:
                self.n_silent += 1
                for index in range(self.width):
                    self.silence_sum[index] += self.embeddings[frame, index]
        for index in range(self.width):
            self.mean_silence[index] = self.silence_sum[index] / max(self.n_silent, 1)
        self.n_cached += n_frames
        self.n_queued -= n_frames

    cdef void _compress(self) noexcept nogil:
        """Keep the best (speaker, frame) pairs, by speaker and then by time, with silence after each speaker."""
        cdef Py_ssize_t speaker, frame, index, row = 0, stride = self.n_cached + SILENCES_PER_SPEAKER
        self._score_frames(stride)
        for speaker in range(self.n_speakers):
            self._favour_best(&self.scores[speaker * stride])
        _select(&self.scores[0], self.n_speakers * stride, self.cache_limit, &self.scratch[0], &self.chosen[0])
        for index in range(self.cache_limit):
            if self.scores[self.chosen[index]] != -INFINITY:
                self._keep(row, self.chosen[index] % stride)
                row += 1
        for frame in range(row, self.cache_limit):
            self._keep(frame, self.n_cached)
        _copy_rows(self.kept_embeddings, 0, self.embeddings, 0, self.cache_limit)
        _copy_rows(self.kept_predictions, 0, self.predictions, 0, self.cache_limit)
        _copy_rows(self.embeddings, self.n_cached, self.embeddings, self.cache_limit, self.n_queued)
        self.n_cached = self.cache_limit
        self.compressed = True

    cdef void _score_frames(self, Py_ssize_t stride) noexcept nogil:
        """Score each frame by the log-probability that just this speaker speaks, relative to one half."""
        cdef Py_ssize_t frame, speaker
        cdef float nobody, probability
        cdef float* quiet = &self.scratch[0]
        for frame in range(self.n_cached):
            nobody = 0
            for speaker in range(self.n_speakers):
                quiet[speaker] = _clamped_log(1 - self.predictions[frame, speaker])
                nobody += quiet[speaker]
            for speaker in range(self.n_speakers):
                probability = self.predictions[frame, speaker]
                self.scores[speaker * stride + frame] = (
                    logf(probability) - quiet[speaker] + nobody + LN_2 if 0.5 < probability < INFINITY else -INFINITY
                )

    cdef void _favour_best(self, float* scores) noexcept nogil:
        """Adjust one speaker's scores so that every speaker keeps a share of the cache, and add the silent frames."""
        cdef Py_ssize_t frame, n_alone = 0, share = self.cache_limit // self.n_speakers - SILENCES_PER_SPEAKER
        for frame in range(self.n_cached):
            n_alone += scores[frame] > 0
        for frame in range(self.n_cached):
            if n_alone >= share // 2 and scores[frame] <= 0:  # There is enough without overlapped speech.
                scores[frame] = -INFINITY
            if frame >= self.cache_limit:
                scores[frame] += NEWEST_BOOST
        self._boost(scores, share * 3 // 4, 2 * LN_2)
        self._boost(scores, share * 3 // 2, LN_2)
        for frame in range(self.n_cached, self.n_cached + SILENCES_PER_SPEAKER):
            scores[frame] = INFINITY

    cdef void _boost(self, float* scores, Py_ssize_t n_best, float amount) noexcept nogil:
        cdef Py_ssize_t index
        n_best = min(n_best, self.n_cached)
        _select(scores, self.n_cached, n_best, &self.scratch[0], &self.chosen[0])
        for index in range(n_best):
            scores[self.chosen[index]] += amount

    cdef void _keep(self, Py_ssize_t row, Py_ssize_t frame) noexcept nogil:
        """Put a frame in the next cache. One past the end of this cache stands for silence."""
        if frame < self.n_cached:
            _copy_rows(self.embeddings, frame, self.kept_embeddings, row, 1)
            _copy_rows(self.predictions, frame, self.kept_predictions, row, 1)
        else:
            memcpy(&self.kept_embeddings[row, 0], &self.mean_silence[0], self.width * sizeof(float))
            memset(&self.kept_predictions[row, 0], 0, self.n_speakers * sizeof(float))


cdef inline float _clamped_log(float value) noexcept nogil:
    return logf(value if SMALLEST_FACTOR < value < INFINITY else SMALLEST_FACTOR)


cdef inline void _copy_rows(
    const float[:, ::1] source, Py_ssize_t first, float[:, ::1] target, Py_ssize_t to, Py_ssize_t n_rows
) noexcept nogil:
    if n_rows > 0:
        memmove(&target[to, 0], &source[first, 0], n_rows * source.shape[1] * sizeof(float))


cdef void _select(const float* values, Py_ssize_t n, Py_ssize_t k, float* scratch, Py_ssize_t* best) noexcept nogil:
    """Write the indices of the `k` largest of `n` values to `best`, in rising order. Of equals the first win."""
    if k == 0:
        return
    memcpy(scratch, values, n * sizeof(float))
    cdef float threshold = _nth_largest(scratch, n, k - 1)
    cdef Py_ssize_t index, count = 0, n_ties = k
    for index in range(n):
        n_ties -= values[index] > threshold
    for index in range(n):
        if values[index] > threshold or (values[index] == threshold and n_ties > 0):
            n_ties -= values[index] == threshold
            best[count] = index
            count += 1


cdef float _nth_largest(float* values, Py_ssize_t n, Py_ssize_t rank) noexcept nogil:
    """Hoare's selection, which reorders `values` and stays linear when many are equal. None may be NaN."""
    cdef Py_ssize_t low = 0, high = n - 1, up, down
    cdef float pivot
    while low < high:
        pivot, up, down = values[rank], low, high
        while up <= down:
            while values[up] > pivot:
                up += 1
            while values[down] < pivot:
                down -= 1
            if up <= down:
                values[up], values[down] = values[down], values[up]
                up += 1
                down -= 1
        if down < rank:
            low = up
        if rank < up:
            high = down
    return values[rank]
