"""Giving each timed word its speaker."""

import re
from collections.abc import Sequence
from dataclasses import replace

from stapes.pipeline.speakers.floor import Floor
from stapes.results import Word

_SENTENCE_END = re.compile(r"[.?!。？！؟।]\W*$")
_TIMING_ERROR = 0.5  # Seconds by which a recognizer and a diarizer may disagree about one moment.


def label_words(words: Sequence[Word], floor: Floor) -> list[Word]:
    """A word that the diarizer missed goes with its neighbours. Speakers are None only if it missed them all."""
    spans = [(word.start or 0, word.end or 0) for word in words]
    heard = [floor.speaker(*span) for span in spans]
    speaker = next((known for known in heard if known is not None), None)
    runs = [(0, speaker)]  # The first word of each.
    for index, known in enumerate(heard):
        if known is not None and known != runs[-1][1]:
            runs.append((index, known))

    labelled: list[Word] = []
    for (cut, following), (limit, _) in zip(runs[1:], [*runs[2:], (len(words), None)], strict=False):
        # People mostly take over where a sentence ends, so a change that is close to such a place belongs there.
        ends = [index for index in range(len(labelled) + 1, limit) if _SENTENCE_END.search(words[index - 1].text)]
        distance, nearest = min(((_seconds_between(spans, cut, end), end) for end in ends), default=(0, cut))
        cut = nearest if distance <= _TIMING_ERROR else cut
        labelled += [replace(word, speaker=speaker) for word in words[len(labelled) : cut]]
        speaker = following
    return labelled + [replace(word, speaker=speaker) for word in words[len(labelled) :]]


def _seconds_between(spans: Sequence[tuple[float, float]], cut: int, moved: int) -> float:
    """How far the words that would change speaker reach from those that they would join."""
    return spans[cut][0] - spans[moved][0] if moved < cut else spans[moved - 1][1] - spans[cut - 1][1]
