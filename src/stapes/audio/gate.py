"""The speech gate, which keeps silence and noise from models that would invent text for them.

It errs towards speech: some music and room noise pass.
"""

import numpy as np

from stapes.audio.pauses import FRAME, measure
from stapes.protocols import SAMPLE_RATE, Samples

_LEAD_FRAMES = 5  # A sound begins softly.
_LOUD_RANK = 0.9  # Among the sounding frames. Not the loudest, which may be a slammed door.
_LOUD_DECIBELS = -23
_BLIND_SAMPLES = round(0.8 * SAMPLE_RATE)  # The detector gives no verdict on the start of what it hears.
_SHORTEST_HEARING = round(2.5 * SAMPLE_RATE)
_SPEECH_PROBABILITY = 0.5


def has_speech(samples: Samples) -> bool:
    """Whether anyone may be speaking, however quietly. It stops listening at the first speech."""
    from pymicro_vad import MicroVad  # Only gated models need it.

    sound = _levelled_sound(samples)
    if not len(sound):
        return False
    # Played in a loop, the start is heard too, and a single word lasts long enough to be believed.
    looped = np.resize(sound, max(len(sound) + _BLIND_SAMPLES, _SHORTEST_HEARING) // FRAME * FRAME)
    frames = (np.clip(looped, -1, 1) * 32767).astype("<i2").reshape(-1, FRAME)
    detector = MicroVad()
    return any(detector.process_10ms(frame.tobytes()) > _SPEECH_PROBABILITY for frame in frames)


def _levelled_sound(samples: Samples) -> Samples:
    """From the first sound above the background to the last, at the loudness that the detector expects."""
    levels, sounding = measure(samples)
    frames = np.flatnonzero(sounding)
    if not len(frames):
        return samples[:0]
    sound = samples[max(frames[0] - _LEAD_FRAMES, 0) * FRAME : (frames[-1] + 1) * FRAME]
    loud = np.sort(levels[frames])[int(_LOUD_RANK * len(frames))]
    gain = 10 ** ((_LOUD_DECIBELS - loud) / 20)
    levelled: Samples = (sound - sound.mean()) * np.float32(gain)
    return levelled
