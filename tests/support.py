"""The data that tests share."""

import json
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np

ROOT = Path(__file__).parent.parent
MINIATURES = ROOT / "tests/data/miniatures"
SPEECH = ROOT / "tests/data/speech"
STREAMING_MODEL = MINIATURES / "zipformer-streaming"
STAPES = [sys.executable, "-m", "stapes"]
RATE = 16_000


@dataclass(frozen=True)
class Clip:
    path: Path
    text: str
    speaker: str | None

    @property
    def samples(self):
        return read_flac(self.path)

    @property
    def pcm(self):
        return (self.samples * 32768).astype("<i2").tobytes()


@cache
def read_flac(path):
    """Read 16-bit mono audio without the code under test."""
    with av.open(path) as container:
        pcm = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    samples = (pcm / 32768).astype(np.float32)
    samples.flags.writeable = False
    return samples


def clips(folder=SPEECH):
    rows = map(json.loads, (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
    return [Clip(folder / row["audio"], row["text"], row.get("speaker")) for row in rows]


def clear_clips():
    """Those with no slurred word, which the streaming miniature gets right however they are padded."""
    return [clip for clip in clips() if clip.path.stem not in ("john-1", "cori-1")]


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def trimmed(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.02)
    return samples[loud[0] : loud[-1]]


def plain(text):
    """Text as the manifests have it: in lower case, with no punctuation."""
    return " ".join(re.findall(r"[\w']+", text.lower()))
