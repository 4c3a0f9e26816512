"""Which language a piece is in, and whether that changes within it."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stapes.models.whisper.config import FRAME_SAMPLES
from stapes.models.whisper.network import Encoded, Network, TextDecoder
from stapes.models.whisper.prompts import Prompts
from stapes.protocols import SAMPLE_RATE, Floats, Piece

_MOST_LANGUAGES = 8
_HIDDEN = -1e4
_SHORTEST_UTTERANCE, _SHORTEST_PAUSE = 1.2, 0.3  # Seconds.
_MOST_PAUSES = 4
_SURE, _CERTAIN = 0.6, 0.995


class LanguageDetector:
    def __init__(self, network: Network, encoded: Encoded, prompts: Prompts, allowed: Sequence[str]) -> None:
        self._network, self._encoded, self._start = network, encoded, prompts.start
        self._languages = allowed or prompts.languages
        self._tokens = [prompts.language_tokens[prompts.languages.index(language)] for language in self._languages]

    def detect(self, piece: Piece, lead_in: int) -> tuple[dict[str, float], float | None]:
        """The likeliest languages, first to last, and any time at which the language changes.

        Whisper would translate or skip an utterance in another language than the rest. So the decoder is asked again
        for each utterance, with the others hidden from its attention.
        """
        languages = self._probabilities(self._encoded["log_weights"])
        main, share = next(iter(languages.items()))
        bounds = _utterance_bounds(piece)
        if share >= _CERTAIN or len(bounds) == 2:
            return languages, None
        frames = [lead_in + round(seconds * SAMPLE_RATE / FRAME_SAMPLES) for seconds in bounds]
        is_foreign = []
        for first, stop in pairwise(frames):
            log_weights = self._encoded["log_weights"].copy()
            log_weights[frames[0] : first] = log_weights[stop : frames[-1]] = _HIDDEN
            language, share = next(iter(self._probabilities(log_weights).items()))
            is_foreign.append(language != main and share >= _SURE)
        changes = (bounds[index] for index in range(1, len(is_foreign)) if is_foreign[index] != is_foreign[index - 1])
        return languages, next(changes, None)

    def _probabilities(self, log_weights: Floats) -> dict[str, float]:
        decoder = TextDecoder(self._network, self._encoded | {"log_weights": log_weights}, beams=1)
        shares = softmax(decoder.read([self._start], [0])[0, self._tokens])
        return {self._languages[index]: float(shares[index]) for index in np.argsort(-shares)[:_MOST_LANGUAGES]}


def _utterance_bounds(piece: Piece) -> list[float]:
    """The ends of the piece, and the middles of its longest pauses."""
    bounds = [0, piece.seconds]
    for start, end in sorted(piece.pauses, key=lambda pause: pause[0] - pause[1]):
        apart = all(bound < start - _SHORTEST_UTTERANCE or bound > end + _SHORTEST_UTTERANCE for bound in bounds)
        if apart and end - start >= _SHORTEST_PAUSE and len(bounds) < _MOST_PAUSES + 2:
            bounds.append((start + end) / 2)
    return sorted(bounds)


def softmax(logits: Floats) -> Floats:
    weights: Floats = np.exp(logits - logits.max())
    weights /= weights.sum()
    return weights
