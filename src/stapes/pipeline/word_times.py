"""Moving words out of music. A model that times words by attention may put one anywhere in the sound before it."""

from dataclasses import replace
from itertools import pairwise

from stapes.audio.speech import Activity, frames_in
from stapes.audio.voice import LIKELY
from stapes.results import Segment
from stapes.text.spacing import SENTENCE_ENDS

_LONGEST_STRIDE = 2.5  # Seconds from the start of one word to the start of the next.
_SHORT_WORD = 0.25
_MOSTLY = 0.5


def move_stray_words(segment: Segment, activity: Activity) -> Segment:
    """Where only sound without a voice lies between the first two words of a sentence, the first joins the second."""
    words, tokens = list(segment.words), segment.tokens
    for index, (word, following) in enumerate(pairwise(segment.words)):
        if word.start is None or following.start is None or following.start - word.start < _LONGEST_STRIDE:
            continue
        opens_sentence = index == 0 or words[index - 1].text.endswith(SENTENCE_ENDS)
        start = following.start - _SHORT_WORD
        first, stop = frames_in(word.start), frames_in(start)
        stray = opens_sentence and not word.text.endswith(SENTENCE_ENDS) and activity.sound[first:stop].mean() > _MOSTLY
        if stray and not activity.has_voice(LIKELY, first, stop):
            words[index] = replace(word, start=start, end=following.start)
            tokens = tuple(replace(t, start=start) if word.start <= (t.start or 0) < start else t for t in tokens)
            segment = replace(segment, start=segment.start if index else start, words=tuple(words), tokens=tokens)
    return segment
