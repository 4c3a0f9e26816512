"""How much audio each step of Sortformer takes in, waits for and remembers."""

from dataclasses import dataclass
from typing import Final, TypeAlias

from stapes.arguments import check_count
from stapes.errors import ArgumentError

MELS_PER_FRAME: Final = 8
FRAMES_PER_SECOND: Final = 12.5
MOST_FRAMES: Final = 5000  # The model has no positions beyond these.

_LEAST = {"chunk": 1, "right_context": 0, "fifo": 0, "update_period": 1, "cache": 16, "left_context": 0}


@dataclass(frozen=True, slots=True, kw_only=True)
class Geometry:
    """Sizes in frames of 80 ms."""

    chunk: int
    """The frames that one step decides."""
    right_context: int
    """The later frames that it waits for."""
    fifo: int
    """The most recent frames that it sees again."""
    update_period: int
    """How many frames at least pass from a full FIFO to the cache at once."""
    cache: int = 188
    """The frames chosen from all earlier audio, by which speakers are recognised."""
    left_context: int = 1

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            # Stored as a Python integer, since a small NumPy one would overflow.
            object.__setattr__(self, name, check_count(name, getattr(self, name), least, MOST_FRAMES))
        if self.frames_per_step > MOST_FRAMES:
            raise ArgumentError(
                f"a step can hold {MOST_FRAMES} frames, but this geometry needs {self.frames_per_step}; make it smaller"
            )

    @property
    def frames_per_step(self) -> int:
        """The most frames that the network sees at once. A step's time grows a little faster than this."""
        return self.cache + self.fifo + self.left_context + self.chunk + self.right_context

    @property
    def latency_seconds(self) -> float:
        """The longest that a frame waits for its step, without the time that the step takes."""
        return (self.chunk + self.right_context) / FRAMES_PER_SECOND


Latency: TypeAlias = str | Geometry

LATENCIES: Final = {
    "30s": Geometry(chunk=340, right_context=40, fifo=40, update_period=300),
    "10s": Geometry(chunk=124, right_context=1, fifo=124, update_period=124),
    "1s": Geometry(chunk=6, right_context=7, fifo=188, update_period=144),
    "0.3s": Geometry(chunk=3, right_context=1, fifo=188, update_period=144),
}
"""NVIDIA's presets."""


def geometry_for(latency: Latency) -> Geometry:
    if isinstance(latency, Geometry):
        return latency
    if not isinstance(latency, str) or latency not in LATENCIES:
        raise ArgumentError(f"latency must be {', '.join(map(repr, LATENCIES))} or a stapes.Geometry, not {latency!r}")
    return LATENCIES[latency]
