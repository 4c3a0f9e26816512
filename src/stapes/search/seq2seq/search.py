"""Greedy and beam search over any decoder that can take one step at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats
from stapes.search.seq2seq._beams import Beams
from stapes.search.seq2seq._scorer import Scorer
from stapes.search.seq2seq.options import AttentionOptions, filter_address


class Step(Protocol):
    """A decoder with one row per beam, of which the first has read the prompt."""

    @property
    def cache(self) -> NDArray[Any]:
        """What each row remembers, as contiguous `[planes, beams, heads, positions, size]`. The search edits it."""

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        """Feed each row its token at `position`. Return `[beams, vocabulary]` logits, which the search may edit."""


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

    @property
    def truncated(self) -> bool:
        return self.looped or self.capped

    @property
    def mean_logprob(self) -> float:
        return (sum(self.logprobs) + self.end_logprob) / (len(self.tokens) + 1)


def search(step: Step, first_scores: Floats, rules: Rules, beam_size: int, options: AttentionOptions) -> Hypothesis:
    """Continue from `first_scores`, the logits that follow the prompt. One beam is greedy search."""
    max_tokens = min(rules.max_tokens, options.max_tokens or rules.max_tokens)
    scorer = Scorer(len(first_scores), rules, options, filter_address(options.score_filter))
    beams = Beams(beam_size, scorer, rules.prompt_length, max_tokens, rules.usual_tokens, options.length_penalty)
    scores, position = np.array(first_scores, np.float32, ndmin=2), rules.prompt_length
    while beams.extend(scores):
        if beams.forked:
            beams.copy_forks(step.cache.view(np.uint8))
        scores = step.advance(beams.next_tokens, position)
        position += 1
    return Hypothesis(*beams.best())
