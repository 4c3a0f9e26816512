"""Audio that is kept for a while, because a later step may need it again."""

import numpy as np

from stapes.protocols import SAMPLE_RATE, Piece, Samples


class HeldAudio:
    """The latest samples of a stream, addressed by time."""

    def __init__(self) -> None:
        self._bytes = bytearray()  # It grows at one end and shrinks at the other without copying the rest.
        self._offset = 0

    @property
    def end(self) -> float:
        return (self._offset + len(self._bytes) // 4) / SAMPLE_RATE

    def append(self, samples: Samples) -> None:
        self._bytes += samples.data

    def piece(self, start: float, end: float) -> Piece:
        first, last = (max(round(seconds * SAMPLE_RATE) - self._offset, 0) for seconds in (start, end))
        return Piece(np.frombuffer(self._bytes[4 * first : 4 * last], np.float32), self._offset + first)

    def take_until(self, end: float) -> Samples:
        samples = self.piece(0, end).samples
        del self._bytes[: samples.nbytes]
        self._offset += len(samples)
        return samples
