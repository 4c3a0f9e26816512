"""From the tokens that a search emitted to a segment with times."""

from collections.abc import Sequence
from operator import add
from typing import NamedTuple, TypeAlias

from stapes.results import Segment
from stapes.text.segments import SegmentBuilder

Emission: TypeAlias = tuple[int, int, int, float]
"""A token, its frame, how many frames it lasts, and its log-probability."""


class FrameClock(NamedTuple):
    frames_per_second: float
    origin: float
    """The time of frame 0, which is before the audio if silence was put there."""
    end: float
    """The time at which the audio ends."""

    def time_of(self, frame: int) -> float:
        return max(round(self.origin + frame / self.frames_per_second, 6), 0.0)


def segment_of(builder: SegmentBuilder, emissions: Sequence[Emission], clock: FrameClock, *, final: bool) -> Segment:
    """Tokens never overlap. One that the silence after the audio brought out is put at the audio's end."""
    if not emissions:
        return Segment("", clock.end, clock.end, final)
    tokens, frames, durations, logprobs = zip(*emissions, strict=True)
    latest = max(clock.end - 1 / clock.frames_per_second, 0)
    starts = [min(clock.time_of(frame), latest) for frame in frames]
    stops = map(min, map(add, frames, durations), [*frames[1:], frames[-1] + durations[-1]])
    ends = [min(clock.time_of(frame), clock.end) for frame in stops]
    return builder.build(tokens, logprobs, starts, ends, start=starts[0], end=ends[-1], final=final)
