"""What decoding asks of Whisper's network, whether `engine` or `sessions` runs it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.config import Config
from stapes.models.whisper.window import Window
from stapes.protocols import Floats, Piece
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

    @property
    def most_pieces(self) -> int:
        """That are worth decoding in step."""

    @property
    def most_calls(self) -> int:
        """That are worth running at once."""

    def listen(self, window: Window) -> Memory: ...


@dataclass(frozen=True, slots=True)
class Encoded:
    """A piece, as the decoder attends to it."""

    piece: Piece
    memory: Memory
    log_weights: Floats
    lead_in: int
    """The frames of its window that come before the piece."""
