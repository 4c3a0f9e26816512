"""The miniatures' language and voices, and where their recordings are kept."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

SAMPLE_RATE = 16_000
ROOT = Path(__file__).resolve().parents[2]
CLIPS = ROOT / "tests/data/speech"
MINIATURES = ROOT / "tests/data/miniatures"
WORK = ROOT / "build/miniatures"
POOL = WORK / "pool.pickle"

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
COMMANDS = ["turn on the light", "turn off the light", "play music", "stop", "my car", "car wash"]
WORDS = list(dict.fromkeys(" ".join(DIGITS + COMMANDS).split()))

# What each voice says in the test clips. No training transcript contains any of these sentences.
HELD_OUT = {
    "ljspeech": [
        "turn on the light seven four two",
        "nine one five zero three",
        "play music eight six stop",
    ],
    "john": [
        "two seven three eight one six",
        "stop my car wash five nine",
        "four zero turn off the light",
    ],
    "cori": [
        "six two nine four play music",
        "my car three five seven zero",
        "eight eight one turn on the light",
    ],
    "espeak": [
        "five six zero two stop",
        "car wash one four nine",
        "three seven play music two",
    ],
}
SPEAKERS = list(HELD_OUT)


class Word(NamedTuple):
    text: str
    start: int  # in samples
    end: int
    speaker: str


@dataclass(frozen=True)
class Recording:
    audio: np.ndarray  # float32, at SAMPLE_RATE
    words: list[Word]

    @property
    def text(self):
        return " ".join(word.text for word in self.words)


def join(recordings):
    """One recording after another."""
    words, offset = [], 0
    for recording in recordings:
        words += [Word(text, start + offset, end + offset, who) for text, start, end, who in recording.words]
        offset += len(recording.audio)
    return Recording(np.concatenate([recording.audio for recording in recordings]), words)


def silence(seconds):
    return Recording(np.zeros(int(seconds * SAMPLE_RATE), np.float32), [])


def is_held_out(text):
    return any(sentence in text for sentences in HELD_OUT.values() for sentence in sentences)
