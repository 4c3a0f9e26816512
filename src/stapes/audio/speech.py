"""The speech detector, which judges each frame of 10 ms in two stages.

A frame is *sound* if it is louder than the background, and sound is a *voice* if microVAD says so. Loudness alone takes
music for speech. microVAD alone reacts late, misses single words, and costs half as much as a fast model, so it hears
only the sound that somebody asks about. `SpeechDetector` follows a stream, and `Activity` describes a whole piece.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pymicro_vad import MicroVad

from stapes.audio._levels import N_BANDS, LevelMeter
from stapes.features import FRAME_LENGTH, HOP, MelSettings, MelStream
from stapes.protocols import SAMPLE_RATE, Floats, Samples

FRAME: Final = HOP
FRAMES_PER_SECOND: Final = SAMPLE_RATE // FRAME

_BANDS = MelSettings(
    n_mels=N_BANDS,
    fft_size=512,
    window="hann",
    scale="kaldi",
    lead=FRAME_LENGTH - HOP,  # So a frame is complete with its own last sample.
    edges="symmetric",
    low_hz=130,
    high_hz=7000,
    remove_frame_mean=True,
    energy_offset=1e-8,  # Below the last bit of 16-bit audio.
)

# In frames.
_DEAF = 75  # microVAD gives no verdict on the start of what it hears.
_LAG = 30  # It takes about this long to recognise a voice,
_HANG = 65  # and this long to notice that the voice has stopped.
_SUSTAINED = 10
_OPENING = 200
_DIP_WIDTHS = (11, 61)  # A good cut is quiet itself, and lies in the middle of a wide gap.

_VOICE_BEGINS, _VOICE_GOES_ON = 0.6, 0.5
_FAINT_DECIBELS = 22  # Sound this far under the voice's peak is more likely the room's.
_PEAK_DECAY = 1 / FRAMES_PER_SECOND  # Decibels a frame.


def frames_in(seconds: float) -> int:
    return round(seconds * FRAMES_PER_SECOND)


class Frame(NamedTuple):
    level: float
    """In decibels."""
    sound: bool
    voice: bool


class SpeechDetector:
    """Judges the frames of a stream, the same however the samples arrive. Without `voices` it finds only sound."""

    def __init__(self, *, voices: bool) -> None:
        self._bands, self._meter = MelStream(_BANDS), LevelMeter()
        self._tracker = _VoiceTracker() if voices else None
        self._unjudged = np.empty(0, np.float32)

    def feed(self, samples: Samples) -> list[Frame]:
        """Return the frames that these samples complete."""
        levels, sound = self._meter.feed(self._bands.feed(samples))
        voice = [False] * len(levels)
        if self._tracker:
            heard, self._unjudged = np.split(np.concatenate([self._unjudged, samples]), [len(levels) * FRAME])
            voice = list(map(self._tracker.is_voice, _pcm_frames(heard), levels.tolist(), sound.tolist()))
        return list(map(Frame, levels.tolist(), sound.tolist(), voice))


class _VoiceTracker:
    """microVAD, held against the loudness of the voice. It sleeps while nothing sounds."""

    def __init__(self) -> None:
        self._vad = MicroVad()
        for frame in _pcm_frames(np.random.default_rng(0).normal(0, 1e-3, _DEAF * FRAME)):
            self._vad.process_10ms(frame)
        self._peak = -np.inf
        self._since_sound = self._since_loud = _DEAF

    def is_voice(self, pcm: bytes, level: float, sound: bool) -> bool:
        self._since_sound = 0 if sound else self._since_sound + 1
        self._since_loud += 1
        self._peak -= _PEAK_DECAY
        if self._since_sound > _DEAF:
            return False
        needed = _VOICE_GOES_ON if self._since_loud < _HANG else _VOICE_BEGINS
        if self._vad.process_10ms(pcm) < needed or not sound:
            return False
        if level < self._peak - _FAINT_DECIBELS:
            return self._since_loud > _HANG  # By now microVAD would have dropped the loud voice, so this is another.
        self._peak, self._since_loud = max(self._peak, level), 0
        return True


class Activity:
    """The frames of a whole piece."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        bands, meter = MelStream(_BANDS).feed(samples), LevelMeter()
        # Hearing the opening backwards first teaches the meter the background, even if a word starts at once.
        meter.feed(bands[:_OPENING][::-1].copy())
        self.levels, self.sound = meter.feed(bands)

    @property
    def seconds_of_sound(self) -> float:
        return int(self.sound.sum()) / FRAMES_PER_SECOND

    def pauses(self, shortest: float) -> tuple[tuple[float, float], ...]:
        """The start and end of each stretch without sound that lasts `shortest` seconds or more."""
        spans = runs_of(~self.sound) / FRAMES_PER_SECOND
        return tuple((start, end) for start, end in spans.tolist() if end - start >= shortest)

    def has_voice(self, certainty: float, first: int = 0, stop: int | None = None) -> bool:
        """Whether microVAD is at least this certain of a voice somewhere in these frames, heard on their own."""
        sounding = first + np.flatnonzero(self.sound[first:stop])
        if not len(sounding):
            return False
        heard = self._samples[max(sounding[0] - _LAG, first) * FRAME : (sounding[-1] + 1) * FRAME]
        heard = heard - heard.mean()
        # Played in a loop, the start is heard too.
        looped = np.resize(heard * (0.5 / max(np.abs(heard).max(), 1e-9)), len(heard) + (_DEAF + _LAG) * FRAME)
        vad, n_certain = MicroVad(), 0
        for frame in _pcm_frames(looped):
            n_certain = n_certain + 1 if vad.process_10ms(frame) >= certainty else 0
            if n_certain == _SUSTAINED:
                return True
        return False


def runs_of(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first index and the stop of each run of true flags, as [runs, 2]."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def best_dip(levels: Floats, earliest: int, latest: int, preferred: int, decibels_per_second: float) -> int:
    """The frame in a range that is best to cut at. Its distance from the `preferred` one counts against it."""
    cost = decibels_per_second / FRAMES_PER_SECOND * np.abs(np.arange(len(levels)) - preferred)
    for width in _DIP_WIDTHS:
        window = np.hanning(width)
        cost += np.convolve(np.pad(levels, width // 2, "edge"), window / window.sum(), "valid") / len(_DIP_WIDTHS)
    return earliest + int(cost[earliest:latest].argmin())


def _pcm_frames(samples: NDArray[np.floating]) -> list[bytes]:
    pcm = (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
    return [pcm[start : start + 2 * FRAME] for start in range(0, len(pcm), 2 * FRAME)]
