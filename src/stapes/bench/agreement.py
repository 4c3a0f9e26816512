"""How much two engines' results differ, for audio that has no references."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from stapes.bench.report import Disagreement
from stapes.results import Turn
from stapes.text.spacing import is_unspaced

_FRAME_SECONDS = 0.08
_TURN = re.compile(r"([\d.]+)-([\d.]+) speaker (\d+)")


def differing_words(ours: Sequence[str], theirs: Sequence[str]) -> Disagreement:
    """Each argument has a text for each clip. Letter case and punctuation do not count."""
    n_differing = n_words = 0
    for texts in zip(ours, theirs, strict=True):
        matcher = SequenceMatcher(None, _words(texts[0]), _words(texts[1]), autojunk=False)
        for tag, our_start, our_end, their_start, their_end in matcher.get_opcodes():
            length = max(our_end - our_start, their_end - their_start)
            n_words += length
            n_differing += length * (tag != "equal")
    return Disagreement("words", n_differing, n_words, n_differing / max(n_words, 1))


def _words(text: str) -> list[str]:
    """A script without spaces is compared by character."""
    kept = (character for character in text.casefold() if not unicodedata.category(character).startswith("P"))
    return "".join(f" {character} " if is_unspaced(character) else character for character in kept).split()


def spell_turns(turns: Iterable[Turn]) -> str:
    """A diarizer's result as the text of a clip."""
    return "; ".join(f"{turn.start:.2f}-{turn.end:.2f} speaker {turn.speaker}" for turn in turns)


def differing_frames(ours: Sequence[str], theirs: Sequence[str]) -> Disagreement:
    """Of the frames in which either hears speech, those with other speakers, however each engine numbers them."""
    n_differing = n_frames = 0
    for texts in zip(ours, theirs, strict=True):
        first, second = _activity(texts)
        n_frames += int((first | second).any(axis=0).sum())
        orders = map(list, permutations(range(len(first))))
        n_differing += min(int((first != second[order]).any(axis=0).sum()) for order in orders)
    return Disagreement("speaker frames", n_differing, n_frames, n_differing / max(n_frames, 1))


def _activity(texts: Sequence[str]) -> NDArray[np.bool_]:
    """Who speaks, as `[texts, speakers, frames]`."""
    turns = [
        (index, int(speaker), round(float(start) / _FRAME_SECONDS), round(float(end) / _FRAME_SECONDS))
        for index, text in enumerate(texts)
        for start, end, speaker in _TURN.findall(text)
    ]
    _, last_speaker, _, n_frames = np.max([(0, 0, 0, 0), *turns], axis=0)
    activity = np.zeros((len(texts), last_speaker + 1, n_frames), np.bool_)
    for index, speaker, start, end in turns:
        activity[index, speaker, start:end] = True
    return activity
