"""Who has the floor. Turns may overlap and leave out short replies, but each word needs one speaker."""

from collections import defaultdict, deque
from dataclasses import dataclass

from stapes.diarization.geometry import FRAMES_PER_SECOND
from stapes.interfaces import Floats

_SPEAKING = 0.5
_FRAMES_TO_TAKE_OVER = 3
_REACH = 1.0  # Seconds. A word this near to someone's speech may be theirs, for word times are rough.
LEAD_IN = 0.4
"""The most seconds of a pause that go to the next speaker."""
_MOST_HOLDS = 4096  # Only reached if people take turns for long and no word is recognised.


@dataclass(slots=True)
class _Hold:
    speaker: int
    start: float
    end: float
    change: float | None
    """Where to cut before it, if it follows another speaker."""


class Floor:
    """A speaker keeps the floor while speaking, even if others join in. Nothing depends on how the frames arrive."""

    def __init__(self) -> None:
        self._holds: deque[_Hold] = deque(maxlen=_MOST_HOLDS)
        self._n_frames = 0
        self._challenger, self._challenge_frames = 0, 0

    @property
    def settled(self) -> float:
        """The time before which no later frame changes an answer."""
        return (self._n_frames - _FRAMES_TO_TAKE_OVER) / FRAMES_PER_SECOND - _REACH

    def feed(self, probabilities: Floats) -> list[float]:
        """Take [frames, speakers], and return the times at which the floor was found to change hands."""
        changes = []
        for frame in probabilities.tolist():
            self._n_frames += 1
            if (hold := self._read(frame)) is not None:
                self._holds.append(hold)
                changes += [] if hold.change is None else [hold.change]
        return changes

    def changes(self, start: float, end: float) -> list[float]:
        return [hold.change for hold in self._holds if hold.change is not None and start < hold.change < end]

    def speaker(self, start: float, end: float) -> int | None:
        """Who speaks most between these times, or else nearest to them. None if nobody is heard nearby."""
        spoken: defaultdict[int, float] = defaultdict(float)
        nearest, least_gap = None, _REACH
        for hold in self._holds:
            if hold.start > end + _REACH:
                break
            overlap = min(end, hold.end) - max(start, hold.start)
            if overlap > 0:
                spoken[hold.speaker] += overlap
            elif -overlap < least_gap:
                nearest, least_gap = hold.speaker, -overlap
        return max(spoken, key=spoken.__getitem__) if spoken else nearest

    def forget(self, before: float) -> None:
        """Promise to ask nothing about earlier times."""
        while len(self._holds) > 1 and self._holds[0].end < before - _REACH:
            self._holds.popleft()

    def _read(self, frame: list[float]) -> _Hold | None:
        """Note the newest frame, and return the hold that it begins."""
        now = self._n_frames / FRAMES_PER_SECOND
        last = self._holds[-1] if self._holds else None
        likeliest = frame.index(max(frame))
        if last and frame[last.speaker] > _SPEAKING and now - last.end <= _REACH:
            last.end, self._challenge_frames = now, 0
        elif frame[likeliest] <= _SPEAKING:
            self._challenge_frames = 0
        else:
            self._challenge_frames = self._challenge_frames + 1 if likeliest == self._challenger else 1
            self._challenger = likeliest
        if self._challenge_frames < _FRAMES_TO_TAKE_OVER:
            return None
        self._challenge_frames = 0
        start = (self._n_frames - _FRAMES_TO_TAKE_OVER) / FRAMES_PER_SECOND
        change = max((last.end + start) / 2, start - LEAD_IN) if last and last.speaker != likeliest else None
        return _Hold(likeliest, start, now, change)
