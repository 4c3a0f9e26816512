"""Canary's published graphs on onnxruntime."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.onnx.published import open_published
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings
from stapes.search.seq2seq.search import Step, advance_each


class SessionEncoder:
    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = session = open_published(file, settings)
        session.require("Canary's encoder", ["audio_signal", "length"], ["encoder_embeddings"])
        self.n_mels = session.size_of("audio_signal", 1, default=128)

    def encode(self, features: Floats) -> Floats:
        signal, length = np.ascontiguousarray(features.T)[None], np.array([len(features)], np.int64)
        return self._session.run({"audio_signal": signal, "length": length}, ["encoder_embeddings"])[0]


class SessionDecoder:
    """At each step it projects the encoder's states and its whole history again."""

    most_pieces = 1
    advance = staticmethod(advance_each)

    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = session = open_published(file, settings)
        inputs = ["input_ids", "encoder_embeddings", "encoder_mask", "decoder_mems"]
        session.require("Canary's decoder", inputs, ["logits", "decoder_hidden_states"])
        self._no_history = np.zeros(
            (session.size_of("decoder_mems", 0), 1, 0, session.size_of("decoder_mems", 3)), np.float32
        )
        self.n_vocabulary = session.stated_width("logits")

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        first = _Step(self._session, states, self._no_history)
        scores = first.run(np.array([prompt], np.int64))[0]
        return _Step(self._session, states.repeat(n_beams, 0), first.history.repeat(n_beams, 1)), scores


@dataclass(slots=True)
class _Step:
    session: Session
    states: Floats
    history: Floats

    @property
    def cache(self) -> Floats:
        return self.history[:, :, None]

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        return self.run(tokens[:, None])

    def run(self, tokens: NDArray[np.int64]) -> Floats:
        inputs: dict[str, NDArray[Any]] = {
            "input_ids": tokens,
            "encoder_embeddings": self.states,
            "encoder_mask": np.ones(self.states.shape[:2], np.int64),
            "decoder_mems": self.history,
        }
        logits, self.history = self.session.run(inputs, ["logits", "decoder_hidden_states"])
        return np.ascontiguousarray(logits[:, -1])
