"""Centred median filters: over whole arrays for word times, and frame by frame for the diarizer.

An even width acts as the next odd one, and a width of 1 or less changes nothing.
"""

import numpy as np

from stapes.nn._median import running_median
from stapes.protocols import Floats


def median_filter(values: Floats, width: int) -> Floats:
    """Filter along the last axis, with its edges reflected. An axis too short to reflect is left as it is."""
    reach, length = width // 2, values.shape[-1]
    if not 0 < reach < length:
        return values
    padded = np.pad(values.reshape(-1, length), ((0, 0), (reach, reach)), mode="reflect")
    return running_median(np.ascontiguousarray(padded), reach, reach, reach + length).reshape(values.shape)


class MedianStream:
    """Filters each column of `[frames, columns]` over time, with shorter windows at the start and the end."""

    def __init__(self, width: int, columns: int) -> None:
        self.delay = max(width // 2, 0)
        """How many later frames a frame waits for."""
        self._held = np.empty((columns, 0), np.float32)
        self._returned = 0  # Of the frames held, those that are only context for the rest.

    def feed(self, frames: Floats) -> Floats:
        """Return the frames whose windows are now complete."""
        self._held = np.ascontiguousarray(np.concatenate([self._held, frames.T], axis=1), np.float32)
        return self._settle(max(self._held.shape[1] - self.delay, self._returned), context=self.delay)

    def finish(self) -> Floats:
        """Return the remaining frames and start afresh."""
        return self._settle(self._held.shape[1], context=0)

    def _settle(self, stop: int, context: int) -> Floats:
        medians = running_median(self._held, self.delay, self._returned, stop)
        self._returned = min(stop, context)
        self._held = self._held[:, stop - self._returned :].copy()
        return np.ascontiguousarray(medians.T)
