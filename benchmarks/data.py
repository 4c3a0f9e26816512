"""The models and recordings that the measurements use."""

import os
from functools import cache
from pathlib import Path

import av
import numpy as np

from benchmarks import ROOT
from stapes.audio.recording import read_samples
from stapes.bench.clips import Clip
from stapes.bench.manifests import read_manifest
from stapes.protocols import SAMPLE_RATE, Samples

from reference.cohere import write_export

FAMILIES = ("zipformer-streaming", "zipformer-offline", "whisper", "parakeet", "canary", "cohere", "sortformer")
MINIATURES = ROOT / "tests/data/miniatures"


class MissingDataError(Exception):
    """A case cannot run here."""


def _within(variable: str, name: str) -> Path:
    if not os.environ.get(variable):
        raise MissingDataError(f"{variable} is not set")
    if not (path := Path(os.environ[variable], name)).exists():
        raise MissingDataError(f"there is no {path}")
    return path


def standin(name: str) -> str:
    """A full-size model with random weights."""
    return str(_within("STANDINS", name))


def public(name: str) -> Path:
    return _within("STAPES_TEST_DATA", name)


def small_model(family: str) -> str:
    """One that can hear an hour in seconds. All but Cohere's and Parakeet's are trained."""
    if family == "cohere":
        if not (folder := ROOT / "build/cohere-miniature").exists():
            write_export(folder, "quantized")
        return str(folder)
    return "whisper-tiny" if family == "whisper" else str(MINIATURES / family.replace("parakeet", "parakeet-tdt"))


def trained_zipformer() -> str:
    return str(public("models/kws-zipformer-gigaspeech-3.3M-mobile-repaired"))


def converted_whisper(size: str = "base") -> str:
    """For faster-whisper, which downloads its own unless it is given a folder."""
    return str(_within("CT2_WHISPER", size)) if os.environ.get("CT2_WHISPER") else size


def exported_whisper(size: str = "base") -> str:
    return str(_within("OPENVINO_WHISPER", size))


def recordings(name: str) -> list[Clip]:
    return read_manifest(public(f"audio/{name}/manifest.jsonl"))


def joined(clips: list[Clip]) -> Clip:
    return Clip(np.concatenate([clip.read() for clip in clips]), " ".join(clip.text or "" for clip in clips), "en")


@cache
def read_speech(seconds: float) -> Samples:
    """Read English, with its natural pauses."""
    return np.resize(joined(recordings("english")[:10]).read(), round(seconds * SAMPLE_RATE))


def meeting(*names: str) -> Samples:
    """Half a minute each of AMI's meetings: distant voices that overlap."""
    return np.concatenate([read_samples(public(f"audio/meetings/{name}.flac")) for name in names])


def miniature_speech(seconds: float) -> Samples:
    """What the miniatures understand, repeated as often as it takes."""
    pause = np.zeros(SAMPLE_RATE // 2, np.float32)
    clips = read_manifest(ROOT / "tests/data/speech/manifest.jsonl")
    once = np.concatenate([part for clip in clips for part in (clip.read(), pause)])
    return np.resize(once, round(seconds * SAMPLE_RATE))


def write_audio(path: Path, samples: Samples, rate: int = SAMPLE_RATE, layout: str = "mono") -> Path:
    """Save as 16-bit WAV or as MP3, by the name."""
    with av.open(path, "w") as file:
        stream = file.add_stream("mp3" if path.suffix == ".mp3" else "pcm_s16le", rate=rate, layout=layout)
        for start in range(0, len(samples), SAMPLE_RATE):
            frame = av.AudioFrame.from_ndarray(samples[None, start : start + SAMPLE_RATE], "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def pcm_bytes(samples: Samples) -> bytes:
    return (np.clip(samples, -1, 1) * 32767).astype("<i2").tobytes()
