"""From probabilities to turns on a stream's clock."""

from stapes.nn.median import MedianStream
from stapes.pipeline.speakers._turns import TurnFinder
from stapes.pipeline.speakers.options import TurnOptions
from stapes.protocols import Floats
from stapes.results import Turn

_MICROSECONDS = 1_000_000


class TurnStream:
    """Takes the frames of a recording that begins `origin` seconds into a stream, and returns each turn once."""

    def __init__(self, n_speakers: int, options: TurnOptions, origin: float = 0.0) -> None:
        durations = options.pad_onset, options.pad_offset, options.min_duration_on, options.min_duration_off
        microseconds = (round(float(seconds) * _MICROSECONDS) for seconds in durations)
        self._finder = TurnFinder(n_speakers, options.onset, options.offset, *microseconds)
        self._median = MedianStream(int(options.median_window), n_speakers)
        self._origin = round(origin * _MICROSECONDS)

    @property
    def active(self) -> list[Turn]:
        return self._turns(self._finder.unfinished())

    def feed(self, probabilities: Floats) -> list[Turn]:
        return self._turns(self._finder.feed(self._median.feed(probabilities))) if len(probabilities) else []

    def finish(self, probabilities: Floats, end: float) -> list[Turn]:
        """Take the last frames, and cut the remaining turns off where the audio ends."""
        turns = self.feed(probabilities) + self._turns(self._finder.feed(self._median.finish()) + self._finder.finish())
        return [Turn(turn.speaker, turn.start, min(turn.end, end)) for turn in turns if turn.start < end]

    def _turns(self, found: list[tuple[int, int, int]]) -> list[Turn]:
        return [
            Turn(speaker, (self._origin + start) / _MICROSECONDS, (self._origin + end) / _MICROSECONDS)
            for speaker, start, end in found
        ]
