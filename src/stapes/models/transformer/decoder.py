"""A transformer decoder that attends to audio. Texts that are given to it together share one pass over its weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
from numpy.typing import NDArray

from stapes.models.transformer._layers import Cache, Memory, Stack
from stapes.models.transformer._tokens import Embedding, Output
from stapes.protocols import Floats, Tree
from stapes.search.seq2seq.search import Decoding, Move


@dataclass(frozen=True, slots=True)
class Reading(Generic[Decoding]):
    """Known tokens for a context's first beam, and the places among them after which the logits are wanted."""

    context: Decoding
    tokens: Sequence[int]
    scored: Sequence[int]
    position: int = 0
    """That of the first token. The beam keeps what it has read before it, and forgets the rest."""


class Decoder:
    """Made from the tree of `prepare.write_decoder`. Any number of threads may use it at once.

    All the logits after one token may be moved by the same amount.
    """

    def __init__(self, tree: Tree, threads: int = 1) -> None:
        self._embed = Embedding(tree["embedding"])
        self._stack = Stack(tree["stack"])
        self._output = Output(tree["output"])
        self._threads = threads
        self.n_tokens, self.n_positions = self._output.n_tokens, self._stack.n_positions

    def listen(self, states: Floats) -> Memory:
        """Take the encoder's [frames, width]. Any number of contexts may attend to the result."""
        return self._stack.listen(states, self._threads)

    def context(self, memory: Memory, n_beams: int, capacity: int, bias: Floats | None = None) -> "Context":
        """Room for `capacity` tokens in each beam. `bias` is added to every score for attending to each frame."""
        return Context(self, Cache(memory, n_beams, capacity, bias))

    def read(self, readings: Sequence[Reading["Context"]]) -> list[Floats]:
        """Return [scored, vocabulary] logits for each."""
        if not readings:
            return []
        stream = self._transform([(one.context, np.array([one.tokens], np.int64), one.position) for one in readings])
        texts = _split(stream, [len(one.tokens) for one in readings])
        scored = np.concatenate([text[list(one.scored)] for text, one in zip(texts, readings, strict=True)])
        return _split(self._output(scored, self._threads), [len(one.scored) for one in readings])

    def advance(self, moves: Sequence[Move["Context"]]) -> list[Floats]:
        """Feed every beam of each context one token. Return [beams, vocabulary] logits for each."""
        stream = self._transform([(context, tokens[:, None], position) for context, tokens, position in moves])
        return _split(self._output(stream, self._threads), [len(tokens) for _, tokens, _ in moves])

    def _transform(self, moves: Sequence[Move["Context"]]) -> Floats:
        """Here the tokens are [beams, length]."""
        stream = np.concatenate([self._embed(tokens, position) for _, tokens, position in moves])
        texts = [(context.kept, len(tokens), tokens.shape[1], position) for context, tokens, position in moves]
        self._stack.transform(stream, texts, self._threads)
        return stream


@dataclass(frozen=True, slots=True)
class Context:
    """One text as it is being decoded, with its beams. It is a `Step` of the search."""

    decoder: Decoder
    kept: Cache

    @property
    def cache(self) -> Floats:
        return self.kept.array

    def read(self, tokens: Sequence[int], scored: Sequence[int], position: int = 0) -> Floats:
        return self.decoder.read([Reading(self, tokens, scored, position)])[0]

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        return self.decoder.advance([(self, tokens, position)])[0]

    def alignment(self, beam: int, n_positions: int) -> Floats:
        """The watched heads' scores before their softmax, at a beam's first positions: [heads, positions, frames]."""
        return self.kept.alignment(beam, n_positions)


def _split(rows: Floats, counts: list[int]) -> list[Floats]:
    parts, first = [], 0
    for count in counts:
        parts.append(rows[first : first + count])
        first += count
    return parts
