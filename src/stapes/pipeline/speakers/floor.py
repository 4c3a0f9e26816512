"""Who has the floor. Turns may overlap and leave out short replies, but each word needs one speaker."""

from collections import defaultdict, deque
from dataclasses import dataclass

from stapes.models.sortformer.geometry import FRAMES_PER_SECOND
from stapes.protocols import Floats

_SPEAKING = 0.5
_FRAMES_TO_TAKE_OVER = 3
_LONGEST_CONTEST = 10  # Frames.
_REACH = 1.0  # Seconds. A word this near to someone's speech may be theirs, for word times are rough.
LEAD_IN = 0.4
"""The most seconds of a pause or an overlap that go to the next speaker."""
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

    def __init__(self, n_speakers: int) -> None:
        self._runs = [0] * n_speakers  # The frames for which each has spoken without a break.
        self._holds: deque[_Hold] = deque(maxlen=_MOST_HOLDS)
        self._n_frames = 0
        self._challenger, self._challenge_frames = 0, 0

    @property
    def settled(self) -> float:
        """The time before which no later frame changes an answer."""
        return (self._n_frames - _LONGEST_CONTEST) / FRAMES_PER_SECOND - _REACH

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
        self._runs = [run + 1 if level > _SPEAKING else 0 for run, level in zip(self._runs, frame, strict=True)]
        last = self._holds[-1] if self._holds else None
        challenged = self._challenge_frames > 0 and self._runs[self._challenger] > 0
        if last and self._runs[last.speaker] and self._challenged_at - last.end <= _REACH:
            # Someone who began in a short pause may be taking over or only agreeing: whoever stops first has lost.
            if challenged and self._challenge_frames < _LONGEST_CONTEST:
                self._challenge_frames += 1
            else:
                last.end, self._challenge_frames = now, 0
            return None
        if not challenged:
            self._challenger, self._challenge_frames = frame.index(max(frame)), 0
        self._challenge_frames += self._runs[self._challenger] > 0
        return self._hand_over(last) if self._challenge_frames >= _FRAMES_TO_TAKE_OVER else None

    @property
    def _challenged_at(self) -> float:
        """The end of the challenge's first frame, or of the newest frame if there is no challenge."""
        return (self._n_frames - self._challenge_frames) / FRAMES_PER_SECOND

    def _hand_over(self, last: _Hold | None) -> _Hold:
        """The two speakers share the pause or the overlap between them."""
        now, speaker = self._n_frames / FRAMES_PER_SECOND, self._challenger
        alone = (self._n_frames - self._challenge_frames) / FRAMES_PER_SECOND
        self._challenge_frames = 0
        if not last or last.speaker == speaker:
            return _Hold(speaker, alone, now, None)
        began = max((self._n_frames - self._runs[speaker]) / FRAMES_PER_SECOND, last.start)
        change = max((last.end + began) / 2, alone - LEAD_IN)
        last.end = min(last.end, change)
        return _Hold(speaker, max(began, change), now, change)
