"""Overlapping the passes of one recording.

A pass needs what the one before it left in each stage's caches, and nothing else of it. So it may enter a stage as
soon as that pass has moved on, and the passes follow each other through the encoder on threads of their own.
"""

import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from threading import Condition

from stapes.models.zipformer.encoders import Encode
from stapes.protocols import Floats


class Relay:
    def __init__(self, encode: Encode) -> None:
        self._encode = encode
        self._moved = Condition()
        self._n_passes = 0
        self._abandoned = False
        self._stages: dict[int, int] = {}  # For each unfinished pass, the stage before which it is done.

    def plan(self, mels: Floats) -> Callable[[], Floats]:
        """The next pass, for any thread to run. Passes must be started in the order in which they were planned."""
        number, self._n_passes = self._n_passes, self._n_passes + 1
        self._stages[number] = 0
        return partial(self._run, number, mels)

    def abandon(self) -> None:
        """Stop the passes under way at their next stage, since one that they wait for may never start."""
        with self._moved:
            self._abandoned = True
            self._moved.notify_all()

    def _run(self, number: int, mels: Floats) -> Floats:
        try:
            self._enter(number, 0)
            return self._encode(mels, partial(self._enter, number))
        finally:
            with self._moved:
                del self._stages[number]
                self._moved.notify_all()

    def _enter(self, number: int, stage: int) -> None:
        with self._moved:
            self._stages[number] = stage
            self._moved.notify_all()
            self._moved.wait_for(lambda: self._abandoned or self._stages.get(number - 1, math.inf) > stage)
            if self._abandoned:
                raise CancelledError
