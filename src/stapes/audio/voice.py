"""The detector's second stage: whether sound is a voice, by microVAD."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from pymicro_vad import MicroVad

from stapes.features import HOP
from stapes.protocols import Samples

# In frames of 10 ms.
_DEAF = 75  # microVAD gives no verdict on the start of what it hears.
_LAG = 30  # It takes this long to recognise a voice, or twice as long after silence,
_HANG = 65  # and up to this long to notice that the voice has stopped.
_SUSTAINED = 10
_ONSET_AGES = (16, 26)  # When a sound that has just begun is tried.
_RISE, _BEFORE_ONSET = 10, 100
_IN_UTTERANCE = 80
_TRUSTED = 150  # After microVAD last heard the voice, sound as loud as it is taken for more of it.
_HELD_SOUND_PACE = 0.4  # That time runs more slowly while the sound is unbroken, as in a drawn-out vowel.

POSSIBLE, PROBABLE, LIKELY, CERTAIN = 0.3, 0.7, 0.9, 0.97  # microVAD's probabilities. Music reaches 0.8.
# In decibels.
_ONSET_JUMP, _ABOVE_OTHER_SOUND = 4, 15
_AS_LOUD, _SOFT, _FAINT, _FAINTEST = 7, 12, 22, 32  # Under the voice's peak.
_PEAK_DECAY = 0.01  # A frame.


def is_voice(sound: Samples, certainty: float) -> bool:
    """Whether microVAD is at least this certain anywhere in a stretch. Played in a loop, its start is heard too."""
    sound = sound - sound.mean()
    looped = np.resize(sound * (0.5 / max(np.abs(sound).max(), 1e-9)), len(sound) + (_DEAF + _LAG) * HOP)
    vad, n_certain = MicroVad(), 0
    for frame in _pcm_frames(looped):
        n_certain = n_certain + 1 if vad.process_10ms(frame) >= certainty else 0
        if n_certain == _SUSTAINED:
            return True
    return False


class VoiceTracker:
    """Follows a voice through a stream, frame by frame. microVAD sleeps while nothing sounds.

    It is slow at both ends of an utterance, so loudness helps: a sound that jumps out of what came before is tried at
    once, in a loop, and the softer a sound is beside the voice, the more certain microVAD has to be.
    """

    def __init__(self) -> None:
        self._vad = MicroVad()
        for frame in _pcm_frames(np.random.default_rng(0).normal(0, 1e-3, _DEAF * HOP)):
            self._vad.process_10ms(frame)
        self._frames: deque[Samples] = deque(maxlen=_ONSET_AGES[-1] + _RISE)
        self._levels: deque[float] = deque(maxlen=_BEFORE_ONSET + _RISE)
        self._onset_age: int | None = None
        self._n_likely = 0
        self._peak = self._other_peak = -np.inf  # The levels of the voice, and of what sounds between utterances.
        self._since_sound = self._since_voice = self._since_loud = _TRUSTED
        self._since_heard: float = _TRUSTED

    def is_voice(self, frame: Samples, level: float, sound: bool) -> bool:
        self._frames.append(frame)
        self._levels.append(level)
        self._since_sound = 0 if sound else self._since_sound + 1
        probability = self._vad.process_10ms(_pcm(frame)) if self._since_sound <= _DEAF else 0
        self._n_likely = self._n_likely + 1 if probability >= LIKELY else 0
        if self._since_voice > len(self._levels):  # A voice would have been noticed by now in the oldest frame.
            self._other_peak = max(self._other_peak - _PEAK_DECAY, self._levels[0])
        if self._since_voice < _IN_UTTERANCE:
            voice = self._goes_on(level, probability) and sound
        elif voice := (sound and self._n_likely >= _SUSTAINED) or self._has_just_begun(level, sound):
            self._peak, self._onset_age = max(islice(reversed(self._levels), _LAG)), None
            self._since_loud = self._since_heard = 0
        self._since_voice = 0 if voice else self._since_voice + 1
        return voice

    def _goes_on(self, level: float, probability: float) -> bool:
        below = self._peak - level
        stands_out = below < _SOFT or (below < _FAINTEST and level > self._other_peak + _ABOVE_OTHER_SOUND)
        heard = probability >= (PROBABLE if stands_out else CERTAIN)
        self._since_heard = 0 if heard else self._since_heard + (1 if self._since_loud else _HELD_SOUND_PACE)
        self._since_loud += 1
        self._peak -= _PEAK_DECAY
        if below > _FAINT and not stands_out:
            return heard and self._since_loud > _HANG  # microVAD has dropped the loud voice by now, so this is another.
        if heard or (below < _AS_LOUD and self._since_heard < _TRUSTED):
            self._peak, self._since_loud = max(self._peak, level), 0
        return self._since_loud == 0

    def _has_just_begun(self, level: float, sound: bool) -> bool:
        if self._onset_age is None:
            if sound and level > max(islice(reversed(self._levels), _RISE, None), default=-np.inf) + _ONSET_JUMP:
                self._onset_age = 0
            return False
        age = self._onset_age = self._onset_age + 1
        if age == _ONSET_AGES[-1]:
            self._onset_age = None
        if age not in _ONSET_AGES or self._since_sound > age // 2:
            return False
        return is_voice(np.concatenate(list(self._frames)[-age - _RISE :]), POSSIBLE)


def _pcm(samples: NDArray[np.floating]) -> bytes:
    clipped: NDArray[np.floating] = np.minimum(np.maximum(samples, -1), 1)  # np.clip takes longer to call.
    return (clipped * 32767).astype("<i2").tobytes()


def _pcm_frames(samples: NDArray[np.floating]) -> Iterator[bytes]:
    pcm = _pcm(samples)
    return (pcm[start : start + 2 * HOP] for start in range(0, len(pcm) - 2 * HOP + 1, 2 * HOP))
