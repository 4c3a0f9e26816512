"""Other runtimes, each used as its own documentation shows and otherwise left at its defaults."""

import math
import os
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from stapes.bench.engines import Engine, Heard, Live, open_stapes
from stapes.bench.setups import UNTOUCHED, Chunks, Setup
from stapes.errors import ArgumentError, ModelError
from stapes.protocols import SAMPLE_RATE, Samples

_HOP = SAMPLE_RATE // 100
_WHISPER_WINDOW = 30 * SAMPLE_RATE
_SPARE_FRAMES = 2  # A frame reaches past its hop, and sherpa-onnx waits for one frame more than a chunk needs.


def _precision_of_files(setup: Setup) -> str:
    return "int8" if ".int8." in setup.files[0].name else "float32"


class SherpaOnnx(Engine):
    def __init__(self, setup: Setup) -> None:
        sherpa = import_module("sherpa_onnx")
        self.version, self.precision = sherpa.__version__, _precision_of_files(setup)
        self._chunks = setup.chunks
        beam_size = setup.beam_size or 1
        self._recognizer = (sherpa.OnlineRecognizer if setup.chunks else sherpa.OfflineRecognizer).from_transducer(
            **dict(zip(("encoder", "decoder", "joiner", "tokens"), map(str, setup.files), strict=False)),
            num_threads=setup.threads,
            decoding_method="modified_beam_search" if beam_size > 1 else "greedy_search",
            max_active_paths=beam_size,
            **({"model_type": "nemo_transducer"} if setup.family == "parakeet" else {}),
        )

    def run(self, samples: Samples, language: str | None) -> str:
        if self._chunks:
            live = self.open(language)
            live.feed(samples)
            return live.finish()
        stream = self._recognizer.create_stream()
        stream.accept_waveform(SAMPLE_RATE, samples)
        self._recognizer.decode_stream(stream)
        return str(stream.result.text)

    def open(self, language: str | None) -> Live:
        return _SherpaStream(self._recognizer, self._chunks) if self._chunks else super().open(language)


class _SherpaStream:
    def __init__(self, recognizer: Any, chunks: Chunks) -> None:
        self._recognizer, self._chunks = recognizer, chunks
        self._stream = recognizer.create_stream()
        self._n_samples = 0
        self.feed(np.zeros(round(chunks.lead_in_seconds * SAMPLE_RATE), np.float32))

    def feed(self, piece: Samples) -> Heard:
        self._n_samples += len(piece)
        self._stream.accept_waveform(SAMPLE_RATE, piece)
        if not self._recognizer.is_ready(self._stream):
            return Heard.NOTHING
        while self._recognizer.is_ready(self._stream):
            self._recognizer.decode_stream(self._stream)
        return Heard.PARTIAL if self._recognizer.get_result(self._stream) else Heard.NOTHING

    def finish(self) -> str:
        """Add just the silence that makes it decode as many chunks as stapes does."""
        chunks = self._chunks
        n_chunks = math.ceil((self._n_samples + chunks.tail_seconds * SAMPLE_RATE) / (_HOP * chunks.shift))
        n_frames = chunks.window + (n_chunks - 1) * chunks.shift + _SPARE_FRAMES
        self.feed(np.zeros(n_frames * _HOP - self._n_samples, np.float32))
        return str(self._recognizer.get_result(self._stream))


class OnnxAsr(Engine):
    def __init__(self, setup: Setup) -> None:
        onnx_asr = import_module("onnx_asr")
        self.version, self.precision = onnx_asr.__version__, _precision_of_files(setup)
        self._language = setup.language
        options = import_module("onnxruntime").SessionOptions()
        options.intra_op_num_threads, options.inter_op_num_threads = setup.threads, 1
        self._model = onnx_asr.load_model(
            "nemo-conformer-tdt" if setup.family == "parakeet" else "nemo-conformer-aed",
            setup.files[0].parent,
            quantization="int8" if self.precision == "int8" else None,
            sess_options=options,
            providers=["CPUExecutionProvider"],
        )

    def run(self, samples: Samples, language: str | None) -> str:
        return str(self._model.recognize(samples, language=self._language or language))


class FasterWhisper(Engine):
    def __init__(self, setup: Setup) -> None:
        faster_whisper = import_module("faster_whisper")
        self.version, self.precision = faster_whisper.__version__, setup.precision
        self._setup = setup
        self._model = faster_whisper.WhisperModel(
            setup.model, device="cpu", compute_type=setup.precision, cpu_threads=setup.threads
        )

    def run(self, samples: Samples, language: str | None) -> str:
        segments, _ = self._model.transcribe(
            samples, language=self._setup.language, beam_size=self._setup.beam_size or 1
        )
        return "".join(segment.text for segment in segments)


class FasterWhisperBatched(FasterWhisper):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._model = import_module("faster_whisper").BatchedInferencePipeline(self._model)


class OpenVino(Engine):
    def __init__(self, setup: Setup) -> None:
        os.environ.setdefault("CI", "true")  # That keeps its telemetry off.
        genai = import_module("openvino_genai")
        self.version = genai.__version__.partition("-")[0]
        self.precision = "int8" if Path(setup.model, "openvino_config.json").exists() else "float32"
        self._pipeline = genai.WhisperPipeline(setup.model, "CPU", INFERENCE_NUM_THREADS=setup.threads)
        self._arguments: dict[str, Any] = {"num_beams": setup.beam_size or 1}
        if setup.language and self._pipeline.get_generation_config().is_multilingual:
            self._arguments["language"] = f"<|{setup.language}|>"

    def run(self, samples: Samples, language: str | None) -> str:
        """It needs time tokens to move from one window to the next."""
        is_long = len(samples) > _WHISPER_WINDOW
        return str(self._pipeline.generate(samples, return_timestamps=is_long, **self._arguments).texts[0])


PEER_ENGINES: dict[str, Callable[[Setup], Engine]] = {
    "sherpa-onnx": SherpaOnnx,
    "onnx-asr": OnnxAsr,
    "faster-whisper": FasterWhisper,
    "faster-whisper-batched": FasterWhisperBatched,
    "openvino-genai": OpenVino,
}


def open_engine(setup: Setup) -> Engine:
    if setup.engine == "stapes":
        return open_stapes(setup)
    if setup.engine == UNTOUCHED:
        try:
            return open_stapes(setup)
        except ArgumentError:  # This precision is of our own making, so the published one is the baseline.
            return open_stapes(replace(setup, precision="auto"))
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Peers import onnxruntime themselves.
    try:
        return PEER_ENGINES[setup.engine](setup)
    except Exception as error:  # Each has errors of its own.
        raise ModelError(f"{setup.engine} cannot load {setup.model}: {' '.join(str(error).split())}") from error
