"""The recordings of a benchmark."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stapes.audio.recording import read_samples
from stapes.audio.speech import FRAME, Activity
from stapes.errors import AudioError
from stapes.protocols import SAMPLE_RATE, Samples

_UTTERANCE_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Clip:
    """A file is read when its turn comes, outside the timing, so that a large set needs no more memory than a small."""

    audio: Path | Samples
    text: str | None = None
    language: str | None = None
    title: str = "samples"

    @property
    def name(self) -> str:
        return str(self.audio) if isinstance(self.audio, Path) else self.title

    def read(self) -> Samples:
        samples = read_samples(self.audio) if isinstance(self.audio, Path) else self.audio
        if not len(samples):
            raise AudioError(f"{self.name} holds no audio to time; leave it out")
        return samples

    def utterance(self) -> Samples:
        """Its first seconds, without any silence after them."""
        opening = self.read()[: _UTTERANCE_SECONDS * SAMPLE_RATE]
        sounding = np.flatnonzero(Activity(opening).sound)
        return opening[: (sounding[-1] + 1) * FRAME] if len(sounding) else opening


def sample(repeats: int = 1) -> Clip:
    """Two English sentences, spoken by piper's LJSpeech voice, so that figures from different machines compare."""
    samples = read_samples(Path(__file__).with_name("sample.opus"))
    return Clip(np.tile(samples, repeats), language="en", title="the built-in sample")


def spread_over(clips: Sequence[Clip], count: int) -> list[Clip]:
    """So many clips at even steps through the set, repeated if there are too few."""
    return [clips[index * len(clips) // count] for index in range(count)]
