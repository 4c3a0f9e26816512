"""Cutting a transcript into subtitle cues that can be read.

Speakers and long pauses always end a cue. Between those, the cuts are chosen together for the lowest total cost,
which favours full cues that end at punctuation or a pause. The lines within a cue are chosen the same way.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from stapes.errors import ArgumentError
from stapes.results import Segment, Transcript, Word
from stapes.text.segments import word_offsets
from stapes.text.spacing import separator
from stapes.writers.display import columns, fitting, printable, speaker_name

_LONG_PAUSE_SECONDS = 1.5
_SHORTEST_SECONDS = 1.0
_LINGER_SECONDS = 0.3
_SENTENCE_ENDS = tuple(".!?…。！？؟।")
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
            raise ArgumentError(f"a cue needs at least 16 columns, 1 line and 1 second, not {given}")


@dataclass(frozen=True, slots=True)
class Cue:
    start: float
    end: float
    lines: tuple[str, ...]
    speaker: int | None


@dataclass(frozen=True, slots=True)
class _Atom:
    """Text that is never broken. `gap` is the space, if any, between it and the atom before."""

    gap: str
    text: str
    start: float
    end: float
    speaker: int | None


def make_cues(transcript: Transcript, limits: CueLimits, *, name_speakers: bool = False) -> list[Cue]:
    """Cues in order, never overlapping. With `name_speakers`, each new speaker's first cue starts with their name."""
    atoms = list(_atoms(transcript.segments))
    if name_speakers:
        atoms = list(_with_names(atoms))
    atoms = [part for atom in atoms for part in _narrowed(atom, limits.width)]
    groups = _cheapest_cuts(atoms, lambda first: _cue_costs(atoms, first, limits))
    cues: list[Cue] = []
    for index, group in enumerate(groups):
        start = max(group[0].start, cues[-1].end if cues else 0.0)
        room = groups[index + 1][0].start if index + 1 < len(groups) else transcript.duration
        wanted = max(group[-1].end + _LINGER_SECONDS, start + _SHORTEST_SECONDS)
        end = max(min(wanted, room, start + limits.seconds), start + 0.01)
        cues.append(Cue(start, end, _wrap(group, limits), group[0].speaker))
    return cues


def _atoms(segments: Sequence[Segment]) -> Iterator[_Atom]:
    previous = ""
    for segment in segments:
        text = segment.text
        words = segment.words or [Word(word, None, None, 1.0) for word in text.split()]
        # Where the model gives no word times, the segment's time is shared out by length of text.
        pace = (segment.end - segment.start) / max(len(text), 1)
        for word, (first, last) in zip(words, pairwise(word_offsets(text, words)), strict=True):
            gap = separator(previous, text) if first == 0 else " " * text[first - 1].isspace()
            start = segment.start + pace * first if word.start is None else word.start
            end = segment.start + pace * last if word.end is None else word.end
            yield _Atom(gap, printable(word.text), start, end, segment.speaker)
        previous = text or previous


def _with_names(atoms: Sequence[_Atom]) -> Iterator[_Atom]:
    speaker = None
    for atom in atoms:
        if atom.speaker is not None and atom.speaker != speaker:
            yield replace(atom, text=f"[{speaker_name(atom.speaker)}] {atom.text}")
        else:
            yield atom
        speaker = atom.speaker


def _narrowed(atom: _Atom, width: int) -> Iterator[_Atom]:
    """Break a word that is wider than a line."""
    while columns(atom.text) > width:
        count = fitting(atom.text, width)
        middle = atom.start + (atom.end - atom.start) * count / len(atom.text)
        yield replace(atom, text=atom.text[:count], end=middle)
        atom = replace(atom, gap="", text=atom.text[count:], start=middle)
    yield atom


def _cheapest_cuts(atoms: Sequence[_Atom], costs_from: Callable[[int], Iterator[float]]) -> list[Sequence[_Atom]]:
    """Cut atoms into groups. `costs_from(first)` yields the cost of a group of 1, 2, ... for as long as it fits."""
    best = [(0.0, 0)] + [(math.inf, 0)] * len(atoms)
    for first in range(len(atoms)):
        for last, cost in enumerate(costs_from(first), start=first + 1):
            best[last] = min(best[last], (best[first][0] + cost, first))
    cuts = [len(atoms)]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return [atoms[first:last] for first, last in pairwise(reversed(cuts))]


def _cue_costs(atoms: Sequence[_Atom], first: int, limits: CueLimits) -> Iterator[float]:
    lines, line_width, total_width, straddling = 1, -len(atoms[first].gap), 0, 0.0
    for index in range(first, len(atoms)):
        atom = atoms[index]
        width = len(atom.gap) + columns(atom.text)
        line_width += width
        total_width += width
        if line_width > limits.width:
            lines, line_width = lines + 1, width - len(atom.gap)
        if index > first:
            before = atoms[index - 1]
            apart = atom.speaker != before.speaker or atom.start - before.end >= _LONG_PAUSE_SECONDS
            if apart or lines > limits.lines or atom.end - atoms[first].start > limits.seconds:
                return
        emptiness = 1 - total_width / (limits.width * limits.lines)
        cut = _cut_cost(atoms, index)
        flash = 1.0 if atom.end - atoms[first].start < _SHORTEST_SECONDS else 0.0
        yield 0.5 + emptiness**2 + flash + 2 * cut + straddling
        straddling += 1.0 if cut == 0 else 0.0  # A sentence reads best in a cue of its own.


def _cut_cost(atoms: Sequence[_Atom], index: int) -> float:
    """From 0 for a cut at the end of a sentence to about 1 for one in the middle of a phrase."""
    text = atoms[index].text.rstrip(_CLOSERS)
    if index + 1 == len(atoms) or text.endswith(_SENTENCE_ENDS):
        return 0.0
    following = atoms[index + 1]
    if text.endswith(_CLAUSE_ENDS):
        cost = 0.3
    elif following.gap and columns(text) <= 3:
        cost = 1.3  # In many languages so short a word is an article or preposition, and leans on the next.
    else:
        cost = 1.0
    return cost * max(1 - max(following.start - atoms[index].end, 0.0), 0.1)


def _wrap(atoms: Sequence[_Atom], limits: CueLimits) -> tuple[str, ...]:
    def line_costs(first: int) -> Iterator[float]:
        width = -len(atoms[first].gap)
        for index in range(first, len(atoms)):
            width += len(atoms[index].gap) + columns(atoms[index].text)
            if width > limits.width:
                return
            # The fewest lines matter most; then even lengths and punctuation.
            yield len(atoms) * 2 + (1 - width / limits.width) ** 2 + 0.3 * _cut_cost(atoms, index)

    lines = _cheapest_cuts(atoms, line_costs)
    return tuple("".join(atom.gap + atom.text for atom in line).strip() for line in lines)
