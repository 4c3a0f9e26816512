"""Holding a prepared decoder against the published one, as the search will use it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stapes.models.canary.network import LONGEST_SECONDS, SHORTEST_SECONDS
from stapes.models.seq2seq.nemo import END_OF_TEXT, FRAMES_PER_SECOND, TextDecoder, build_prompt
from stapes.models.seq2seq.task import Task
from stapes.protocols import Floats
from stapes.sources.checks import require_agreement
from stapes.text.vocabulary import Vocabulary

_N_BEAMS = 2
_SCORE_RANGE = 50  # A few tokens that are all but forbidden must not drown the differences among the rest.


@dataclass(frozen=True, slots=True)
class _Run:
    """What the published decoder was fed, and the scores that it gave."""

    states: Floats
    tokens: Sequence[NDArray[np.int64]]
    scores: Floats


class DecoderProbe:
    """Records the published decoder on the shortest and longest pieces, so that it need not stay in memory."""

    def __init__(self, published: TextDecoder, speech: Floats, vocabulary: Vocabulary) -> None:
        """`speech` is what the encoder makes of a few seconds."""
        self._prompt = build_prompt(vocabulary, Task("en"), word_mark=False)
        self._end_token = vocabulary.id_of(END_OF_TEXT)
        self._runs = {
            seconds: self._run(published, _repeated(speech, math.ceil(seconds * FRAMES_PER_SECOND)), n_steps)
            for seconds, n_steps in ((SHORTEST_SECONDS, 12), (LONGEST_SECONDS, 2))
        }

    def require_agreement(self, prepared: TextDecoder, tolerance: float) -> None:
        for seconds, expected in self._runs.items():
            actual = self._run(prepared, expected.states, len(expected.tokens), expected.tokens)
            require_agreement(f"decoder at {seconds:g} s", actual.scores, expected.scores, tolerance)

    def _run(self, decoder: TextDecoder, states: Floats, n_steps: int, given: Sequence[NDArray[np.int64]] = ()) -> _Run:
        """Feed the tokens `given`, or else lead each beam along a likely text of its own."""
        step, first_scores = decoder.start(states, self._prompt, _N_BEAMS, n_steps)
        scores = [np.tile(first_scores, (_N_BEAMS, 1))]
        step.cache[:, 1:] = step.cache[:, :1]
        tokens = []
        for index in range(n_steps):
            tokens.append(given[index] if given else self._likely_tokens(scores[-1]))
            scores.append(step.advance(tokens[-1], len(self._prompt) + index).copy())
        rows = np.concatenate(scores)
        rows = np.maximum(rows, rows.max(axis=1, keepdims=True) - _SCORE_RANGE)
        return _Run(states, tokens, rows - rows.mean(axis=1, keepdims=True))  # Only differences within a row matter.

    def _likely_tokens(self, scores: Floats) -> NDArray[np.int64]:
        ranked = [row[row != self._end_token] for row in np.argsort(-scores)]
        return np.array([row[beam] for beam, row in enumerate(ranked)], np.int64)


def _repeated(states: Floats, n_frames: int) -> Floats:
    """A long piece from the states of a short one.

    They grow along the piece, for attention would not miss exact copies if some were lost.
    """
    growth = np.linspace(0.7, 1.4, n_frames, dtype=np.float32)[:, None]
    return np.take(states, np.arange(n_frames), axis=1, mode="wrap") * growth
