"""Whisper's network on onnxruntime, one text at a time."""

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.config import HEAD_SIZE, Config
from stapes.models.whisper.window import Window
from stapes.nn.pages import reserve
from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats, LoadSettings, Tree
from stapes.search.seq2seq.search import Move

Memory: TypeAlias = dict[str, Floats]
"""The encoder's outputs, by the names of the decoder's inputs."""


class PlainNetwork:
    """Made from the tree of `graphs.write_graphs`."""

    most_pieces = most_calls = 1

    def __init__(self, files: Tree, config: Config, n_tokens: int, settings: LoadSettings) -> None:
        self.config = config
        self.decoder = PlainDecoder(Session(files["decoder"], settings, optimize=False), config, n_tokens)
        self._encoder = Session(files["encoder"], settings, optimize=False, plan_memory=False)

    def listen(self, window: Window) -> Memory:
        outputs = self._encoder.run({name: getattr(window, name) for name in self._encoder.inputs})
        return dict(zip(self._encoder.outputs, outputs, strict=True))


class PlainDecoder:
    def __init__(self, session: Session, config: Config, n_tokens: int) -> None:
        self.session, self.config, self.n_tokens = session, config, n_tokens

    def context(self, memory: Memory, n_beams: int, capacity: int, bias: Floats) -> "PlainContext":
        return PlainContext(self, memory | {"bias": bias}, n_beams, capacity)

    def read(self, readings: Sequence[Reading["PlainContext"]]) -> list[Floats]:
        return [one.context.run(np.array([one.tokens]), one.position, one.scored) for one in readings]

    def advance(self, moves: Sequence[Move["PlainContext"]]) -> list[Floats]:
        return [context.run(tokens[:, None], position, [0]) for context, tokens, position in moves]


class PlainContext:
    """The cache's last planes hold the alignment heads' queries, so that these follow a hypothesis to another beam."""

    def __init__(self, decoder: PlainDecoder, audio: Memory, n_beams: int, capacity: int) -> None:
        config = decoder.config
        self._decoder, self._audio = decoder, audio
        self._n_past, n_watched = 2 * config.decoder_layers, len(config.alignment_heads)
        n_planes = self._n_past + math.ceil(n_watched / config.heads)
        self.cache = reserve((n_planes, n_beams, config.heads, capacity, HEAD_SIZE), np.dtype(np.float32))
        self._planes, self._heads = np.divmod(self._n_past * config.heads + np.arange(n_watched), config.heads)

    def run(self, tokens: NDArray[np.int64], position: int, scored: Sequence[int]) -> Floats:
        """Feed [beams, length] tokens to the first beams."""
        n_beams, stop = len(tokens), position + tokens.shape[1]
        binding = Binding(self._decoder.session)
        inputs = {"tokens": tokens, "positions": np.arange(position, stop), "scored": np.array(scored, np.int64)}
        for name, array in (inputs | self._audio).items():
            binding.input(name, array)
        for index, plane in enumerate(self.cache[: self._n_past, :n_beams]):
            binding.input(f"past.{index}", plane)
            binding.output(f"present.{index}", plane)
        logits = np.empty((n_beams * len(scored), self._decoder.n_tokens), np.float32)
        queries = np.empty((len(self._heads), tokens.size, HEAD_SIZE), np.float32)
        binding.output("logits", logits)
        binding.output("queries", queries)
        binding.run()
        self.cache[self._planes, :n_beams, self._heads, position:stop] = queries.reshape(-1, *tokens.shape, HEAD_SIZE)
        return logits

    def alignment(self, beam: int, n_positions: int) -> Floats:
        keys = np.stack([self._audio[f"keys.{layer}"][head] for layer, head in self._decoder.config.alignment_heads])
        scores: Floats = self.cache[self._planes, beam, self._heads, :n_positions] @ keys + self._audio["bias"]
        return scores
