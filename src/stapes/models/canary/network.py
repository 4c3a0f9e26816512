"""Running Canary's graphs: the encoder, and the decoder both as published and as split."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.models.seq2seq.steps import BoundStep, InPlaceCache, empty_cache, stated_vocabulary
from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats, LoadSettings
from stapes.search.seq2seq.search import Step

SHORTEST_SECONDS = 1
LONGEST_SECONDS = 39  # It was trained on clips under 40 s.


class CanaryEncoder:
    def __init__(self, session: Session) -> None:
        session.require("Canary's encoder", ["audio_signal", "length"], ["encoder_embeddings"])
        self._session = session
        self.n_mels = session.size_of("audio_signal", 1, default=128)

    def encode(self, features: Floats) -> Floats:
        signal, length = np.ascontiguousarray(features.T)[None], np.array([len(features)], np.int64)
        return self._session.run({"audio_signal": signal, "length": length}, ["encoder_embeddings"])[0]


class PublishedDecoder:
    """The untouched graph. At each step it projects the encoder's states and its whole history again."""

    def __init__(self, session: Session) -> None:
        inputs = ["input_ids", "encoder_embeddings", "encoder_mask", "decoder_mems"]
        session.require("Canary's decoder", inputs, ["logits", "decoder_hidden_states"])
        self._session = session
        self._no_history = np.zeros(
            (session.size_of("decoder_mems", 0), 1, 0, session.size_of("decoder_mems", 3)), np.float32
        )
        self.n_vocabulary = stated_vocabulary(session)

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        first = _PublishedStep(self._session, states, self._no_history)
        scores = first.run(np.array([prompt], np.int64))[0]
        return _PublishedStep(self._session, states.repeat(n_beams, 0), first.history.repeat(n_beams, 1)), scores


@dataclass(slots=True)
class _PublishedStep:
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


class SplitDecoder:
    """The two graphs of `graphs.canary_decoder`: one runs once for each piece, the other for each token."""

    FILES = ("cross.onnx", "step.onnx")

    def __init__(self, folder: Path, settings: LoadSettings) -> None:
        self._cross, self._step = (Session(folder / name, settings) for name in self.FILES)
        self._names = {name: name.replace("past", "present") for name in self._step.inputs if "past" in name}
        self.n_vocabulary = stated_vocabulary(self._step)

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        planes = self._cross.run({"encoder_embeddings": states})
        cross = {f"cross.{index}": plane for index, plane in enumerate(planes)}
        inputs = {"input_ids": np.array([prompt], np.int64), "position": np.zeros(1, np.int64), **cross}
        inputs |= {name: empty_cache(self._step, name) for name in self._names}
        first = dict(zip(self._step.outputs, self._step.run(inputs), strict=True))
        binding = Binding(self._step)
        for name, plane in cross.items():
            binding.input(name, plane)
        cache = InPlaceCache(binding, self._names, first, n_beams, len(prompt) + max_tokens)
        position = np.zeros(1, np.int64)
        binding.input("position", position)
        return BoundStep(binding, cache, first["logits"], position.fill), first["logits"][0, -1]
