import os
import resource
import shutil
import sys
from pathlib import Path
from random import Random

import pytest

import stapes
from stapes.sources.checks import speech_like

from reference import cohere
from reference.whisper import write_whisper
from support import MINIATURES, RATE, clips

HEADROOM = 2 << 30
FAMILIES = ["zipformer-streaming", "zipformer-offline", "parakeet-tdt", "canary", "cohere", "whisper", "sortformer"]
FAMILIES += ["canary-checkpoint", "cohere-fine-tuned"]


@pytest.fixture
def random(request):
    return Random(request.node.name)


@pytest.fixture(autouse=True)
def limited_memory():
    """Turn a huge allocation into a MemoryError. Under AddressSanitizer an option of its own does that."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and "ASAN_OPTIONS" not in os.environ:
        in_use = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (in_use + HEADROOM, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)


class SmallModel:
    """A copy of one family's files, for a test to damage."""

    def __init__(self, family, folder):
        self.family, self.folder = family, folder
        if family == "whisper":
            write_whisper(folder)
        elif family == "cohere":
            cohere.write_export(folder, "quantized")
        else:  # Only the files that a load reads.
            shutil.copytree(MINIATURES / family, folder, ignore=shutil.ignore_patterns("*.model", "*.md"))
            for file in list(folder.glob("*.int8.onnx")):
                (file if family == "zipformer-offline" else file.with_suffix("").with_suffix(".onnx")).unlink()

    def use(self, **settings):
        """Load the model and run it. Return what it heard, which however wrong must be well formed."""
        if self.family == "sortformer":
            diarizer = stapes.load_diarizer(self.folder, threads=1, **settings)
            turns = diarizer.diarize(speech_like(3), sample_rate=RATE, latency="1s")
            assert all(0 <= turn.start < turn.end <= 3 for turn in turns)
            return turns
        recognizer = stapes.load(self.folder, threads=1, **settings)
        options = stapes.AttentionOptions(max_tokens=8) if self.family in ("canary", "cohere", "whisper") else None
        transcript = recognizer.transcribe(clips()[0].path, language="en", beam_size=2, options=options)
        assert all(0 <= segment.start <= segment.end <= transcript.duration for segment in transcript.segments)
        assert all(0 <= word.confidence <= 1 for word in transcript.words)
        return transcript.text


@pytest.fixture(params=FAMILIES)
def model(request, tmp_path, empty_cache, monkeypatch):
    monkeypatch.delenv("STAPES_STRICT")  # What a user gets is the point.
    yield SmallModel(request.param, tmp_path / "model")
    shutil.rmtree(tmp_path)  # A long run would fill the disk.
