"""Greedy and beam search over any decoder that can take one step at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats
from stapes.search.seq2seq._beams import Beams
from stapes.search.seq2seq._scorer import Scorer
from stapes.search.seq2seq.options import AttentionOptions, filter_address


class Cached(Protocol):
    """A decoder with one row per beam, of which the first has read the prompt."""

    @property
    def cache(self) -> NDArray[Any]:
        """What each row remembers, as contiguous `[planes, beams, heads, positions, size]`. The search edits it."""


class Step(Cached, Protocol):
    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        """Feed each row its token at `position`. Return `[beams, vocabulary]` logits, which the search may edit."""


Decoding = TypeVar("Decoding", bound=Cached)
Move: TypeAlias = tuple[Decoding, NDArray[np.int64], int]
"""A decoder, with the arguments of `Step.advance`."""


@dataclass(frozen=True, slots=True)
class Rules:
    """What a family asks of the search for one piece of audio."""

    end_token: int
    prompt_length: int
    max_tokens: int
    usual_tokens: int
    """As many tokens as real speech could fill the piece with. The loop guard believes any shorter text."""
    n_frames: int = 0
    """The length of the piece in frames of 80 ms."""
    suppressed: Sequence[int] = ()
    suppressed_first: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """The best text, with the model's own log-probabilities: those before any gate or filter."""

    tokens: tuple[int, ...] = ()
    logprobs: tuple[float, ...] = ()
    end_logprob: float = 0.0
    looped: bool = False
    """It began to repeat itself, and was cut after the first copy."""
    capped: bool = False
    beam: int = 0
    """The row of the decoder's cache that has read it, all but the last token if it was capped."""

    @property
    def truncated(self) -> bool:
        return self.looped or self.capped

    @property
    def mean_logprob(self) -> float:
        return (sum(self.logprobs) + self.end_logprob) / (len(self.tokens) + 1)


@dataclass(frozen=True, slots=True)
class Start(Generic[Decoding]):
    """Where the search for one piece's text begins."""

    step: Decoding
    scores: Floats
    """The logits that follow the prompt."""
    rules: Rules


def search_in_step(
    starts: Sequence[Start[Decoding]],
    advance: Callable[[Sequence[Move[Decoding]]], Sequence[Floats]],
    beam_size: int,
    options: AttentionOptions,
) -> list[Hypothesis]:
    """Search for several texts. `advance` takes the next step of all that are unfinished, so they can share a pass."""
    searches = [_open(start, beam_size, options) for start in starts]
    going = list(zip(starts, searches, strict=True))
    scores: Sequence[Floats] = [np.array(start.scores, np.float32, ndmin=2) for start in starts]
    n_steps = 0
    while going := [pair for pair, logits in zip(going, scores, strict=True) if _extend(*pair, logits)]:
        moves = [(start.step, beams.next_tokens, start.rules.prompt_length + n_steps) for start, beams in going]
        scores = advance(moves)
        n_steps += 1
    return [Hypothesis(*beams.best()) for beams in searches]


def _open(start: Start[Any], beam_size: int, options: AttentionOptions) -> Beams:
    rules = start.rules
    max_tokens = min(rules.max_tokens, options.max_tokens or rules.max_tokens)
    scorer = Scorer(len(start.scores), rules, options, filter_address(options.score_filter))
    return Beams(beam_size, scorer, rules.prompt_length, max_tokens, rules.usual_tokens, options.length_penalty)


def _extend(start: Start[Any], beams: Beams, logits: Floats) -> bool:
    goes_on = beams.extend(logits)
    if beams.forked:
        beams.copy_forks(start.step.cache.view(np.uint8))
    return goes_on


def advance_each(moves: Sequence[Move[Step]]) -> list[Floats]:
    """For decoders that gain nothing from sharing a pass."""
    return [step.advance(tokens, position) for step, tokens, position in moves]
