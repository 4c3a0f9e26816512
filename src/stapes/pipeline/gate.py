"""The gate, which keeps out the text that models invent for music and noise.

The detector misses some speech, single words above all, and a model is sure of some inventions. So the less sure the
model is, the surer the detector has to be.
"""

from statistics import fmean

from stapes.audio.speech import Activity
from stapes.protocols import Recognition

_SHORTEST_SOUND = 0.08  # Seconds. Anything less is a click.
_LONGEST_WORD = 1.0
_SURE_CONFIDENCE = 0.85
_FLUENT_WORDS, _FLUENT_CONFIDENCE = 6, 0.7
_PROBABLY, _CERTAINLY = 0.7, 0.9


def may_be_speech(activity: Activity) -> bool:
    """Whether a piece is worth decoding. Silence and steady noise are not."""
    return activity.seconds_of_sound >= _SHORTEST_SOUND


def is_believable(found: Recognition, activity: Activity) -> bool:
    words = found.segment.words
    if not words:
        return False
    confidence = fmean(word.confidence for word in words)
    sure = confidence >= _SURE_CONFIDENCE if found.sure is None else found.sure
    short = activity.seconds_of_sound <= _LONGEST_WORD
    if sure and (short or (len(words) >= _FLUENT_WORDS and confidence >= _FLUENT_CONFIDENCE)):
        return True
    return activity.has_voice(_PROBABLY if sure or short else _CERTAINLY)
