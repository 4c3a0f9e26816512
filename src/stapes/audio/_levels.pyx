"""The loudness of each 10 ms, and whether it stands out from the background."""

from libc.math cimport fabs, log10f

cdef enum:
    FRAME = 160
    SMOOTHING = 5  # Frames averaged, so that neither a pitch period nor a flicker of noise counts.
    MEMORY = 400  # Frames in which the background and the peak are sought: longer than anyone speaks without a dip.

cdef double POLE = 0.92  # A high-pass at 200 Hz, against offsets, hum and rumble.
cdef float FAINTEST = 1e-11  # A power below the last bit of 16-bit audio.
# The threshold lies a share of the way from the background to the peak, within these margins in decibels.
cdef float SHARE = 0.35, LEAST_MARGIN = 4, MOST_MARGIN = 18


cdef class LevelMeter:
    """Measures a stream frame by frame. It compares levels only with each other, so the gain does not matter."""

    cdef double last_sample, filtered, energy
    cdef int filled
    cdef long long frames
    cdef float powers[SMOOTHING]
    cdef float levels[MEMORY]

    def feed(self, const float[::1] samples not None):
        """For each frame completed, its level in decibels and whether something sounds above the background."""
        cdef Py_ssize_t start = 0, count
        cdef float level
        measured = []
        while start < samples.shape[0]:
            count = min(samples.shape[0] - start, <Py_ssize_t>FRAME - self.filled)
            self._add(&samples[start], count)
            start += count
            if self.filled == FRAME:
                level = self._close_frame()
                measured.append((level, level > self._threshold()))
        return measured

    cdef void _add(self, const float* samples, Py_ssize_t count) noexcept nogil:
        # In locals, the filter's state stays in registers.
        cdef double last_sample = self.last_sample, filtered = self.filtered, energy = self.energy
        cdef Py_ssize_t index
        for index in range(count):
            filtered = POLE * filtered + (samples[index] - last_sample)
            last_sample = samples[index]
            energy += filtered * filtered
        self.last_sample, self.filtered, self.energy = last_sample, filtered, energy
        self.filled += <int>count

    cdef float _close_frame(self) noexcept nogil:
        cdef int index, count = <int>min(self.frames + 1, <long long>SMOOTHING)
        cdef float total = 0
        self.powers[self.frames % SMOOTHING] = self.energy / <int>FRAME
        for index in range(count):
            total += self.powers[index]
        cdef float level = 10 * log10f(total / count + FAINTEST)
        self.levels[self.frames % MEMORY] = level
        self.frames += 1
        self.energy = self.filled = 0
        if fabs(self.filtered) < 1e-12:  # In silence it would decay into subnormal numbers, which are slow.
            self.filtered = 0
        return level

    cdef float _threshold(self) noexcept nogil:
        cdef float background = self.levels[0], peak = self.levels[0]
        cdef int index
        for index in range(1, min(self.frames, <long long>MEMORY)):
            background = min(background, self.levels[index])
            peak = max(peak, self.levels[index])
        return background + min(max(SHARE * (peak - background), LEAST_MARGIN), MOST_MARGIN)
