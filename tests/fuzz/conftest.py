import json
import os
import resource
import shutil
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from safetensors.numpy import save_file

import stapes
from stapes.sources.checks import speech_like

from reference import cohere
from support import MINIATURES, RATE, clips

HEADROOM = 2 << 30
FAMILIES = ["zipformer-streaming", "zipformer-offline", "parakeet-tdt", "canary", "cohere", "whisper", "sortformer"]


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


def write_whisper(folder, width=64):
    """An untrained Whisper of one layer on each side, whose tokens are letters."""
    controls = "endoftext startoftranscript en de translate transcribe startoflm startofprev nospeech notimestamps"
    pieces = [*map(chr, range(33, 127)), "Ġ", *(f"<|{name}|>" for name in controls.split())]
    layers = {"encoder.conv1": (width, 80, 3), "encoder.conv2": (width, width, 3)}
    for side, attentions in {"encoder": ["self_attn"], "decoder": ["self_attn", "encoder_attn"]}.items():
        inner = {"fc1": (2 * width, width), "fc2": (width, 2 * width), "final_layer_norm": (width,)}
        inner |= {f"{name}.{part}_proj": (width, width) for name in attentions for part in ("q", "k", "v", "out")}
        inner |= {f"{name}_layer_norm": (width,) for name in attentions}
        layers |= {f"{side}.layers.0.{name}": shape for name, shape in inner.items()} | {f"{side}.layer_norm": (width,)}
    shapes = {f"{name}.bias": shape[:1] for name, shape in layers.items()}
    layers |= {"encoder.embed_positions": (1500, width), "decoder.embed_positions": (448, width)}
    layers |= {"decoder.embed_tokens": (len(pieces), width)}
    shapes |= {f"{name}.weight": shape for name, shape in layers.items()}
    sizes = {f"{side}_{size}": 1 for side in ("encoder", "decoder") for size in ("layers", "attention_heads")}
    files = {
        "config": {"model_type": "whisper", "d_model": width, "num_mel_bins": 80, "vocab_size": 51_865, **sizes},
        "generation_config": {"suppress_tokens": [1, 7], "begin_suppress_tokens": [94], "alignment_heads": [[0, 0]]},
        "tokenizer": {"model": {"vocab": {piece: token for token, piece in enumerate(pieces)}}},
    }
    folder.mkdir()
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    normal = np.random.default_rng(0).standard_normal
    save_file({name: 0.1 * normal(shape, np.float32) for name, shape in shapes.items()}, folder / "model.safetensors")
