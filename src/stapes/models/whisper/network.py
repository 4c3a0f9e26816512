"""What decoding asks of Whisper's network, whether `engine` or `sessions` runs it."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.config import TEXT_POSITIONS, Config
from stapes.models.whisper.window import Window
from stapes.protocols import Floats
from stapes.search.seq2seq.search import Cached, Move

Memory: TypeAlias = Any
"""All that a network's decoder needs of one window."""


class Context(Cached, Protocol):
    def alignment(self, beam: int, n_positions: int) -> Floats: ...


class Decoder(Protocol):
    """`transformer.decoder` describes these."""

    def context(self, memory: Memory, n_beams: int, capacity: int, bias: Floats) -> Context: ...

    def read(self, readings: Sequence[Reading[Any]]) -> list[Floats]: ...

    def advance(self, moves: Sequence[Move[Any]]) -> list[Floats]: ...


class Network(Protocol):
    @property
    def config(self) -> Config: ...

    @property
    def decoder(self) -> Decoder: ...

    def listen(self, window: Window) -> Memory: ...


Encoded: TypeAlias = dict[str, Any]


def encode(network: Network, window: Window) -> Encoded:
    return {"memory": network.listen(window), "log_weights": window.log_weights}


class TextDecoder:
    """The decoder listening to one window: the search's `Step`, and whole passes over a prompt or a text."""

    def __init__(self, network: Network, encoded: Encoded, beams: int) -> None:
        self._decoder = network.decoder
        self._context = network.decoder.context(encoded["memory"], beams, TEXT_POSITIONS, encoded["log_weights"])
        self.cache = self._context.cache

    def read(self, tokens: Sequence[int], scored: Sequence[int]) -> Floats:
        """Start the first beam afresh with these tokens. Return the logits that follow those at the `scored` places."""
        return self._decoder.read([Reading(self._context, tokens, scored)])[0]

    def attention(self, tokens: Sequence[int]) -> Floats:
        """As `read`, but return the alignment heads' scores as [heads, tokens, frames]."""
        self.read(tokens, [0])
        return self._context.alignment(0, len(tokens))

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        return self._decoder.advance([(self._context, tokens, position)])[0]
