"""Features for a model that takes them in steps."""

from collections.abc import Iterator

import numpy as np

from stapes.features.mel import MelStream
from stapes.features.settings import MelSettings
from stapes.nn.timing import timed
from stapes.protocols import SAMPLE_RATE, Floats, Samples

_BLOCK = 10 * SAMPLE_RATE  # Bounds the features in memory when someone feeds hours at once.


class MelFeeder:
    """Holds samples back until a step is due, because features cost far less in one call than in hundreds."""

    def __init__(self, settings: MelSettings) -> None:
        self._stream = MelStream(settings)
        self._compute = timed("features", self._stream.feed)
        self._held: list[Samples] = []
        self._n_missing = 0

    def wait_for(self, n_frames: int) -> None:
        """Let the next step fall due after this many more frames. Nothing may be held."""
        self._n_missing = self._stream.samples_missing(n_frames)

    def holds(self, samples: Samples) -> bool:
        """Keep a copy of the samples, unless they make the step due. Then they must go to `frames`."""
        if len(samples) >= self._n_missing:
            return False
        self._n_missing -= len(samples)
        self._held.append(samples.copy())
        return True

    def frames(self, samples: Samples) -> Iterator[Floats]:
        """The frames of what is held and of these samples, a block at a time."""
        for start in range(0, max(len(samples), 1), _BLOCK):
            held, self._held = self._held, []
            yield self._compute(np.concatenate([*held, samples[start : start + _BLOCK]]))

    def finish(self) -> Iterator[Floats]:
        """The remaining frames of a recording that ends here. Later samples start a new one."""
        yield from self.frames(np.empty(0, np.float32))
        yield self._stream.finish()
        self._stream.reset()
