"""The loudness of each frame, and whether it stands out from the background."""

from libc.math cimport INFINITY, expf, log10f
from libc.stdint cimport int64_t, uint8_t

import numpy as np

cdef enum:
    BANDS = 16
    SMOOTHING = 4  # Frames averaged, so that neither a pitch period nor a flicker of noise counts.
    # The background and the peak are sought in the last 4 s, which is longer than anyone speaks without a dip.
    BLOCK_FRAMES = 50
    BLOCKS = 8

N_BANDS = BANDS

cdef float TILT = 10  # A band whose background is over this many times the typical one's holds a tone or a rumble.
# The threshold lies a share of the way from the background to the peak, within these margins in decibels.
cdef float SHARE = 0.35, LEAST_MARGIN = 4, MOST_MARGIN = 18

# The extremes of some frames.
ctypedef struct Extremes:
    float floors[BANDS]
    float background
    float peak


cdef class LevelMeter:
    """Measures a stream frame by frame. It compares levels only with each other, so the gain does not matter."""

    cdef int64_t n_frames
    cdef float powers[SMOOTHING][BANDS]
    cdef Extremes blocks[BLOCKS]
    cdef Extremes recent  # Of all the blocks.

    def __init__(self):
        for block in range(BLOCKS):
            _clear(&self.blocks[block])

    def feed(self, const float[:, ::1] log_powers not None):
        """From `[frames, N_BANDS]` to each frame's level in decibels, and whether it sounds above the background."""
        if log_powers.shape[1] != BANDS:
            raise ValueError(f"a frame must have {N_BANDS} bands")
        levels, sound = np.empty(len(log_powers), np.float32), np.empty(len(log_powers), np.uint8)
        cdef float[::1] level_view = levels
        cdef uint8_t[::1] sound_view = sound
        cdef Py_ssize_t frame
        with nogil:
            for frame in range(log_powers.shape[0]):
                level_view[frame] = self._measure(&log_powers[frame, 0])
                sound_view[frame] = level_view[frame] > self._threshold()
        return levels, sound.view(bool)

    cdef float _measure(self, const float* log_powers) noexcept nogil:
        cdef Extremes* block = &self.blocks[self.n_frames // BLOCK_FRAMES % BLOCKS]
        cdef Extremes now
        cdef int band, index, count = <int>min(self.n_frames + 1, <int64_t>SMOOTHING)
        if self.n_frames % BLOCK_FRAMES == 0:
            _clear(block)
            _clear(&self.recent)
            for index in range(BLOCKS):
                _include(&self.recent, &self.blocks[index])
        for band in range(BANDS):
            self.powers[self.n_frames % SMOOTHING][band] = expf(log_powers[band])
            now.floors[band] = 0
            for index in range(count):
                now.floors[band] += self.powers[index][band] / count
        self.n_frames += 1
        now.background = now.peak = _level(now.floors, self.recent.floors)
        _include(block, &now)
        _include(&self.recent, &now)
        return now.peak

    cdef float _threshold(self) noexcept nogil:
        cdef float margin = SHARE * (self.recent.peak - self.recent.background)
        return self.recent.background + min(max(margin, LEAST_MARGIN), MOST_MARGIN)


cdef float _level(const float* powers, const float* earlier_floors) noexcept nogil:
    """The power of all bands, with those turned down in which a steady sound would drown the rest."""
    cdef float floors[BANDS]
    cdef float total = 0
    cdef int band
    for band in range(BANDS):
        floors[band] = min(earlier_floors[band], powers[band])
    cdef float highest_floor = TILT * _median(floors)
    for band in range(BANDS):
        total += powers[band] * min(highest_floor / floors[band], <float>1)
    return 10 * log10f(total)


cdef inline float _median(const float* values) noexcept nogil:
    """By counting, which has no branch to mispredict."""
    cdef float median = 0
    cdef int band, other, n_below
    for band in range(BANDS):
        n_below = 0
        for other in range(BANDS):
            n_below += values[other] < values[band]
        median = max(median, values[band] * (n_below <= BANDS // 2))
    return median


cdef void _clear(Extremes* extremes) noexcept nogil:
    cdef int band
    for band in range(BANDS):
        extremes.floors[band] = INFINITY
    extremes.background, extremes.peak = INFINITY, -INFINITY


cdef inline void _include(Extremes* extremes, const Extremes* other) noexcept nogil:
    cdef int band
    for band in range(BANDS):
        extremes.floors[band] = min(extremes.floors[band], other.floors[band])
    extremes.background, extremes.peak = min(extremes.background, other.background), max(extremes.peak, other.peak)
