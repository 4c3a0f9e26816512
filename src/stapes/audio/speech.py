"""The speech detector, which judges each frame of 10 ms in two stages.

A frame is *sound* if it is louder than the background, and sound is a *voice* if microVAD says so. Loudness alone takes
music for speech. microVAD alone reacts late, misses single words, and costs half as much as a fast model, so it hears
only the sound that somebody asks about. `SpeechDetector` follows a stream, and `Activity` describes a whole piece.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stapes.audio._levels import N_BANDS, LevelMeter
from stapes.audio.voice import VoiceTracker, is_voice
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
_SOFT_START = 30
_OPENING = 200
_DIP_WIDTHS = (11, 61)  # A good cut is quiet itself, and lies in the middle of a wide gap.

_LOUD_RANGE = 25  # Decibels.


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
        self._tracker = VoiceTracker() if voices else None
        self._unjudged = np.empty(0, np.float32)

    def feed(self, samples: Samples) -> list[Frame]:
        """Return the frames that these samples complete."""
        levels, sound = self._meter.feed(self._bands.feed(samples))
        voice = [False] * len(levels)
        if self._tracker:
            heard = np.concatenate([self._unjudged, samples])
            frames, self._unjudged = heard[: len(levels) * FRAME].reshape(-1, FRAME), heard[len(levels) * FRAME :]
            voice = list(map(self._tracker.is_voice, frames, levels.tolist(), sound.tolist()))
        return list(map(Frame, levels.tolist(), sound.tolist(), voice))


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

    @property
    def seconds_of_loud_sound(self) -> float:
        """Without what is far below the peak, such as a room's noise after digital silence."""
        return int((self.sound & (self.levels > self.levels.max() - _LOUD_RANGE)).sum()) / FRAMES_PER_SECOND

    def pauses(self, shortest: float) -> tuple[tuple[float, float], ...]:
        """The start and end of each stretch without sound that lasts `shortest` seconds or more."""
        spans = runs_of(~self.sound) / FRAMES_PER_SECOND
        return tuple((start, end) for start, end in spans.tolist() if end - start >= shortest)

    def has_voice(self, certainty: float, first: int = 0, stop: int | None = None) -> bool:
        """Whether microVAD is at least this certain of a voice somewhere in these frames, heard on their own."""
        sounding = first + np.flatnonzero(self.sound[first:stop])
        if not len(sounding):
            return False
        first, stop = max(sounding[0] - _SOFT_START, first), sounding[-1] + 1
        return is_voice(self._samples[first * FRAME : stop * FRAME], certainty)


def runs_of(flags: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The first index and the stop of each run of true flags, as [runs, 2]."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def best_dip(levels: Floats, earliest: int, latest: int, preferred: int, decibels_per_second: float = 3) -> int:
    """The frame in a range that is best to cut at. Its distance from the `preferred` one counts against it."""
    cost = decibels_per_second / FRAMES_PER_SECOND * np.abs(np.arange(len(levels)) - preferred)
    for width in _DIP_WIDTHS:
        window = np.hanning(width)
        cost += np.convolve(np.pad(levels, width // 2, "edge"), window / window.sum(), "valid") / len(_DIP_WIDTHS)
    return earliest + int(cost[earliest:latest].argmin())
