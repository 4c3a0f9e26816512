"""Finding speech that no word accounts for.

A model may skip a second voice or language, stop early, or loop. It hears the same speech well in a piece of its own.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from stapes.audio.speech import FRAMES_PER_SECOND, Activity, best_dip, frames_in, runs_of
from stapes.audio.voice import LIKELY, PROBABLE
from stapes.protocols import Recognition
from stapes.results import Word
from stapes.text.spans import is_timed

# In seconds.
_WORD, _LETTER = 0.35, 0.1  # A word accounts for at most this much, and this much more for each letter.
_BEFORE_WORD, _AFTER_WORD = 0.1, 0.2  # Word times are not exact.
_SLOW_LETTER = 0.12  # Without word times: hardly anyone speaks more slowly.
_LEAST_MISSED = 0.5
_SHORTEST_PART = 0.4
_SHORTEST_HALVED = 1.5
_REACH = 0.3  # How far into a word's margin a cut may move, to find a dip.

_LETTERS_PER_DIGIT = 4
_LEAST_GAIN = 3  # Letters. Another spelling is no reason to give up the context of the whole piece.


def _count_letters(words: Iterable[Word]) -> int:
    """About how long words take to say. A Chinese character's three bytes count as three letters."""
    signs = [sign for word in words for sign in word.text if sign.isalnum()]
    return sum(_LETTERS_PER_DIGIT if sign.isdigit() else len(sign.encode()) for sign in signs)


def choose_cuts(found: Recognition, activity: Activity) -> list[int]:
    """The frames at which to divide a piece and decode it again. There are none if its words account for it."""
    words = found.segment.words
    if found.language_change is not None:
        return [frames_in(found.language_change)]
    if found.stumbled or found.segment.truncated:
        return _halve(activity)
    if is_timed(found.segment) and not found.translated:
        return _around_missed_speech(words, activity)
    too_few = activity.seconds_of_sound - _SLOW_LETTER * _count_letters(words) >= _LEAST_MISSED
    cuts = _halve(activity) if too_few else []
    # Without any word, the detector alone must be as sure as the gate would ask, or noise would get many tries at it.
    return cuts if cuts and activity.has_voice(PROBABLE if words else LIKELY) else []


def recovers_speech(before: Sequence[Word], after: Sequence[Word]) -> bool:
    """Whether the words of a piece's parts add to those of the whole, and are not merely worse for being cut up."""
    spellings = set(map(_spelling, after))
    n_before, n_kept = _count_letters(before), _count_letters(word for word in before if _spelling(word) in spellings)
    return _count_letters(after) - n_before >= (_LEAST_GAIN if 2 * n_kept >= n_before else n_before)


def _spelling(word: Word) -> str:
    return "".join(filter(str.isalnum, word.text.casefold()))


def _around_missed_speech(words: Iterable[Word], activity: Activity) -> list[int]:
    n_frames = len(activity.sound)
    unexplained = np.ones(n_frames, bool)
    for word in words:
        assert word.start is not None
        assert word.end is not None
        end = min(word.end + _AFTER_WORD, word.start + _WORD + _LETTER * _count_letters([word]))
        unexplained[max(frames_in(word.start - _BEFORE_WORD), 0) : frames_in(end)] = False
    cuts = [0]
    for first, stop in runs_of(unexplained).tolist():
        sounding = first + np.flatnonzero(activity.sound[first:stop])
        if len(sounding) >= frames_in(_LEAST_MISSED) and activity.has_voice(PROBABLE, first, stop):
            for earliest, latest, has_word in (first, sounding[0], first > 0), (sounding[-1], stop, stop < n_frames):
                cut = _dip_between(activity, earliest - frames_in(_REACH), latest + frames_in(_REACH))
                if has_word and min(cut - cuts[-1], n_frames - cut) >= frames_in(_SHORTEST_PART):
                    cuts.append(cut)
    return cuts[1:]


def _halve(activity: Activity) -> list[int]:
    sounding = np.flatnonzero(activity.sound)
    if not len(sounding) or (span := sounding[-1] - sounding[0]) < _SHORTEST_HALVED * FRAMES_PER_SECOND:
        return []
    return [_dip_between(activity, sounding[0] + span // 5, sounding[-1] - span // 5)]


def _dip_between(activity: Activity, earliest: int, latest: int) -> int:
    earliest, latest = max(int(earliest), 0), int(latest)
    return best_dip(activity.levels, earliest, latest, (earliest + latest) // 2)
