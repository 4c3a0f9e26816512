"""Running the two graphs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.models.seq2seq.steps import reserve
from stapes.models.whisper.config import HEAD_SIZE, TEXT_POSITIONS, Config
from stapes.models.whisper.window import Window
from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats, LoadSettings

ENCODER: Final = "encoder.onnx"
DECODER: Final = "decoder.onnx"

Encoded: TypeAlias = dict[str, NDArray[Any]]
"""All that the decoder needs of a window, by the names of its inputs."""


class Network:
    """The sessions of a prepared model, which all its streams share."""

    def __init__(self, folder: Path, config: Config, n_tokens: int, settings: LoadSettings) -> None:
        self.config = config
        self.n_tokens = n_tokens
        self.decoder = Session(folder / DECODER, settings, optimize=False)
        self._encoder = Session(folder / ENCODER, settings, optimize=False, plan_memory=False)

    def encode(self, window: Window) -> Encoded:
        outputs = self._encoder.run({name: getattr(window, name) for name in self._encoder.inputs})
        encoded = dict(zip(self._encoder.outputs, outputs, strict=True))
        return encoded | {"log_weights": window.log_weights}


class TextDecoder:
    """The decoder listening to one window: the search's `Step`, and whole passes over a prompt or a text."""

    def __init__(self, network: Network, encoded: Encoded, beams: int) -> None:
        config = network.config
        shape = 2 * config.decoder_layers, beams, config.heads, TEXT_POSITIONS, HEAD_SIZE
        self.cache = reserve(shape, np.dtype(np.float32))
        self._network = network
        self._encoded = encoded
        self._tokens = np.zeros((beams, 1), np.int64)
        self._position = np.zeros(1, np.int64)
        self._step, self._logits = self._bind(self._tokens, self._position, scored=[0])

    def read(self, tokens: Sequence[int], scored: Sequence[int]) -> Floats:
        """Start the first beam afresh with these tokens. Return the logits that follow those at the `scored` places."""
        binding, logits = self._bind(np.array([tokens], np.int64), np.arange(len(tokens)), scored)
        binding.run()
        return logits

    def attention(self, tokens: Sequence[int]) -> Floats:
        """As `read`, but return the alignment heads' scores as [heads, tokens, frames]."""
        heads, frames = len(self._network.config.alignment_heads), len(self._encoded["log_weights"])
        scores = np.empty((heads, len(tokens), frames), np.float32)
        binding, _ = self._bind(np.array([tokens], np.int64), np.arange(len(tokens)), scored=[0])
        binding.output("alignment", scores)
        binding.run()
        return scores

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        self._tokens[:, 0] = tokens
        self._position[0] = position
        self._step.run()
        return self._logits

    def _bind(
        self, tokens: NDArray[np.int64], positions: NDArray[np.int64], scored: Sequence[int]
    ) -> tuple[Binding, Floats]:
        binding = Binding(self._network.decoder)
        inputs = {"tokens": tokens, "positions": positions, "scored": np.array(scored, np.int64)}
        for name, array in (inputs | self._encoded).items():
            binding.input(name, array)
        for index, plane in enumerate(self.cache[:, : len(tokens)]):
            binding.input(f"past.{index}", plane)
            binding.output(f"present.{index}", plane)
        logits = np.empty((len(tokens) * len(scored), self._network.n_tokens), np.float32)
        binding.output("logits", logits)
        return binding, logits
