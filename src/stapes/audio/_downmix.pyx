"""Mixing channels to mono without letting them cancel."""

import numpy as np

cdef double WINDOW_SECONDS = 0.1
# The power of two channels' sum over that of their difference is 1 if they are unrelated, and 0 in opposite phase.
cdef double UNRELATED = 0.5
cdef double OPPOSITE = 0.1
cdef double FLOOR = 1e-20  # Keeps the powers from decaying into denormal numbers, which are slow.


cdef class Downmixer:
    """Averages the channels of one stream, but leaves out any that would cancel those before it.

    A miswired microphone inverts one channel. Each sample is decided from itself and the past, so nothing is held
    back and the result does not depend on how the stream is cut.
    """

    cdef double rate_of_change
    cdef double[:, ::1] powers
    """For each channel: the recent power of its sum with the channels before it, and of its difference from them."""

    def __init__(self, int sample_rate):
        self.rate_of_change = 1 / (WINDOW_SECONDS * sample_rate)
        self.powers = np.zeros((1, 2))

    def mix(self, const float[:, :] channels):
        """Turn `[channels, frames]` into `[frames]`."""
        cdef Py_ssize_t channel
        if channels.shape[0] != self.powers.shape[0]:
            self.powers = np.zeros((channels.shape[0], 2))
        mono = np.array(channels[0])
        for channel in range(1, channels.shape[0]):
            self.add(channels[channel], mono, self.powers[channel])
        mono /= channels.shape[0]
        return mono

    cdef void add(self, const float[:] channel, float[::1] total, double[::1] powers) noexcept:
        cdef double of_sum = powers[0], of_difference = powers[1], rate = self.rate_of_change
        cdef double added, subtracted, cancelling
        cdef Py_ssize_t frame
        with nogil:
            for frame in range(total.shape[0]):
                added, subtracted = total[frame] + channel[frame], total[frame] - channel[frame]
                of_sum = (1 - rate) * of_sum + (added * added + FLOOR)
                of_difference = (1 - rate) * of_difference + (subtracted * subtracted + FLOOR)
                if of_sum < UNRELATED * of_difference:
                    # Fade, for a switch would click. At 1, the earlier channels take this one's place.
                    cancelling = min((UNRELATED - of_sum / of_difference) / (UNRELATED - OPPOSITE), 1.0)
                    added += cancelling * subtracted
                total[frame] = <float>added
        powers[0], powers[1] = of_sum, of_difference
