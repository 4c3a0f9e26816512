"""Cutting a transcript into subtitle cues that can be read, as its segments arrive.

Speakers and long pauses always end a cue. Between those, each cut is chosen together with the next few for the lowest
total cost, which favours full cues that end at punctuation or a pause and leave time to read them.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from stapes.errors import ArgumentError
from stapes.results import Segment, Transcript
from stapes.text.spacing import SENTENCE_ENDS
from stapes.writers.display import columns, speaker_name
from stapes.writers.phrases import Phrase, append_word, narrowed, timed_words

_LONG_PAUSE_SECONDS = 1.5
_SHORTEST_SECONDS = 1.0
_LINGER_SECONDS = 0.3
_LONGEST_SHIFT_SECONDS = 0.5
"""How long before its first word a fast cue may appear, and how long it may keep the next one waiting."""
_EASY_SPEED, _FASTEST_SPEED = 17, 20
"""In columns a second: what a cue is lengthened to where there is room, and what few viewers can follow."""
_CUES_AHEAD = 3
_CLAUSE_ENDS = tuple(",;:，；：、،")
_CLOSERS = "\"'”’»)]）」』 "


@dataclass(frozen=True, slots=True)
class CueLimits:
    """The most that one cue may hold. `width` is in columns, so a line has half as many CJK characters."""

    width: int = 42
    lines: int = 2
    seconds: float = 7.0

    def __post_init__(self) -> None:
        if not (self.width >= 16 and self.lines >= 1 and self.seconds >= 1):
            given = f"{self.width}, {self.lines} and {self.seconds:g}"
            raise ArgumentError(f"a subtitle needs at least 16 columns, 1 line and 1 second, not {given}")


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: int | None


@dataclass(slots=True, eq=False)
class _Passage:
    """What one speaker says without a long pause or another's segment between, less what is in cues already."""

    speaker: int | None
    phrases: deque[Phrase]

    def goes_on_with(self, word: Phrase, speaker: int | None) -> bool:
        return speaker == self.speaker and word.start - self.phrases[-1].end < _LONG_PAUSE_SECONDS


class CueMaker:
    """Takes segments in order of start, and gives cues in that order. They overlap only where people speak at once.

    With `name_speakers`, a cue starts with its speaker's name if the last cue was someone else's.
    """

    def __init__(self, limits: CueLimits, *, name_speakers: bool = False) -> None:
        self._limits, self._name_speakers = limits, name_speakers
        self._passages: list[_Passage] = []
        self._last_text = ""
        self._last_speaker: int | None = None
        self._ends: dict[int | None, float] = {}
        """When each speaker's latest cue ends."""
        self._last_start = 0.0

    def add(self, segment: Segment) -> list[Cue]:
        """Return the cues that no later segment can change."""
        for word in timed_words(segment, self._last_text):
            if not (self._passages and self._passages[-1].goes_on_with(word, segment.speaker)):
                self._passages.append(_Passage(segment.speaker, deque()))
            append_word(self._passages[-1].phrases, word, self._limits.width, self._limits.seconds)
        self._last_text = segment.text or self._last_text
        return list(self._cues_before(segment.start - _CUES_AHEAD * self._limits.seconds, math.inf))

    def finish(self, duration: float) -> list[Cue]:
        return list(self._cues_before(math.inf, duration))

    def _cues_before(self, time: float, duration: float) -> Iterator[Cue]:
        while self._passages:
            passage = min(self._passages, key=lambda passage: passage.phrases[0].start)
            if passage.phrases[0].start > time:
                return
            if self._name_speakers and passage.speaker not in (None, self._last_speaker):
                _name_speaker(passage, self._limits.width)
            phrases = _take_cue(passage.phrases, self._limits)
            if not passage.phrases:
                self._passages.remove(passage)
            start, end = self._times(phrases, passage, duration)
            self._last_speaker, self._last_start, self._ends[passage.speaker] = passage.speaker, start, end
            yield Cue(start, end, _wrap(phrases, self._limits.width), passage.speaker)

    def _times(self, phrases: Sequence[Phrase], passage: _Passage, duration: float) -> tuple[float, float]:
        """Lengthen a cue into the quiet after it, then into that before it, then into its speaker's next words."""
        length = sum(len(phrase.gap) + columns(phrase.text) for phrase in phrases)
        start = max(phrases[0].start, self._ends.get(passage.speaker, 0.0), self._last_start)
        latest = min(self._room(phrases[-1].end, passage, duration), start + self._limits.seconds)
        wanted = max(phrases[-1].end + _LINGER_SECONDS, start + max(length / _EASY_SPEED, _SHORTEST_SECONDS))
        own_next = passage.phrases[0].start if passage.phrases else math.inf
        end = max(min(wanted, own_next, latest), start + 0.01)

        earliest = max(0.0, phrases[0].start - _LONGEST_SHIFT_SECONDS, end - self._limits.seconds, *self._ends.values())
        start = min(start, max(end - length / _EASY_SPEED, earliest))
        if passage.phrases:
            spare = min(own_next + _LONGEST_SHIFT_SECONDS, passage.phrases[-1].end - _SHORTEST_SECONDS, latest)
            if end < (needed := start + length / _FASTEST_SPEED + 0.01) <= min(spare, start + self._limits.seconds):
                end = needed
        return start, end

    def _room(self, speech_end: float, own: _Passage, duration: float) -> float:
        """When the next passage needs the screen. Someone who speaks at the same time shares it."""
        room = duration
        for passage in self._passages:
            if passage is not own:
                start = passage.phrases[0].start
                at_once = passage.speaker != own.speaker and start < speech_end - _LINGER_SECONDS
                room = min(room, speech_end if at_once else start)
        return room


def make_cues(transcript: Transcript, limits: CueLimits, *, name_speakers: bool = False) -> list[Cue]:
    maker = CueMaker(limits, name_speakers=name_speakers)
    return [cue for segment in transcript.segments for cue in maker.add(segment)] + maker.finish(transcript.duration)


def _name_speaker(passage: _Passage, width: int) -> None:
    first = passage.phrases.popleft()
    named = replace(first, text=f"[{speaker_name(passage.speaker or 0)}] {first.text}")
    passage.phrases.extendleft(reversed(list(narrowed(named, width))))


def _take_cue(waiting: deque[Phrase], limits: CueLimits) -> list[Phrase]:
    horizon = waiting[0].start + _CUES_AHEAD * limits.seconds
    ahead = []
    for phrase in waiting:
        if phrase.start > horizon:
            break
        ahead.append(phrase)
    widths, cuts = [columns(phrase.text) for phrase in ahead], _cut_costs(ahead)
    ends = _cheapest_cuts([_cue_costs(ahead, widths, cuts, first, limits) for first in range(len(ahead))])
    return [waiting.popleft() for _ in range(ends[1])]


def _cheapest_cuts(costs: Sequence[Iterable[float]]) -> list[int]:
    """The bounds of the best groups. `costs[first]` has the cost of a group of 1, 2, ... for as long as it fits."""
    best = [(0.0, 0)] + [(math.inf, 0)] * len(costs)
    for first, by_length in enumerate(costs):
        for last, cost in enumerate(by_length, start=first + 1):
            best[last] = min(best[last], (best[first][0] + cost, first))
    cuts = [len(costs)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return cuts[::-1]


def _cue_costs(
    phrases: Sequence[Phrase], widths: Sequence[int], cuts: Sequence[float], first: int, limits: CueLimits
) -> Iterator[float]:
    start = phrases[first].start
    lines, line_width, total_width, straddling = 1, -len(phrases[first].gap), 0, 0.0
    for index in range(first, len(phrases)):
        phrase = phrases[index]
        line_width += len(phrase.gap) + widths[index]
        total_width += len(phrase.gap) + widths[index]
        if line_width > limits.width:
            lines, line_width = lines + 1, widths[index]
        if index > first and (lines > limits.lines or phrase.end - start > limits.seconds):
            return
        emptiness = 1 - total_width / (limits.width * limits.lines)
        flash = phrase.end - start < _SHORTEST_SECONDS
        hurried = index + 1 < len(phrases) and total_width > _FASTEST_SPEED * (phrases[index + 1].start - start)
        yield 0.5 + emptiness**2 + flash + hurried + 2 * cuts[index] + straddling
        straddling += cuts[index] == 0  # A sentence reads best in a cue of its own.


def _cut_costs(phrases: Sequence[Phrase]) -> list[float]:
    """After each phrase: from 0 for a cut at the end of a sentence to about 1 for one in the middle of a clause."""
    return [*(_cut_cost(phrase, following) for phrase, following in pairwise(phrases)), 0.0]


def _cut_cost(phrase: Phrase, following: Phrase) -> float:
    text = phrase.text.rstrip(_CLOSERS)
    if text.endswith(SENTENCE_ENDS):
        return 0.0
    if text.endswith(_CLAUSE_ENDS):
        cost = 0.3
    elif following.gap and columns(text) <= 3:
        cost = 1.3  # In many languages so short a word is an article or preposition, and leans on the next.
    else:
        cost = 1.0
    return cost * max(1 - max(following.start - phrase.end, 0.0), 0.1)


def _wrap(phrases: Sequence[Phrase], width: int) -> tuple[str, ...]:
    cuts = _cut_costs(phrases)
    bounds = _cheapest_cuts([_line_costs(phrases, cuts, first, width) for first in range(len(phrases))])
    lines = (phrases[first:last] for first, last in pairwise(bounds))
    return tuple("".join(phrase.gap + phrase.text for phrase in line).strip() for line in lines)


def _line_costs(phrases: Sequence[Phrase], cuts: Sequence[float], first: int, most: int) -> Iterator[float]:
    width = -len(phrases[first].gap)
    for index in range(first, len(phrases)):
        width += len(phrases[index].gap) + columns(phrases[index].text)
        if width > most:
            return
        # The fewest lines matter most; then even lengths and punctuation.
        yield len(phrases) * 2 + (1 - width / most) ** 2 + 0.3 * cuts[index]
