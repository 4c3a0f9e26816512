"""Which language a piece is in, and whether that changes within it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.config import FRAME_SAMPLES
from stapes.models.whisper.network import Decoder, Encoded
from stapes.models.whisper.prompts import Prompts
from stapes.protocols import SAMPLE_RATE, Floats, Piece

_MOST_LANGUAGES = 8
_HIDDEN = -1e4
_SHORTEST_UTTERANCE, _SHORTEST_PAUSE = 1.2, 0.3  # Seconds.
_MOST_PAUSES = 4
_SURE, _CERTAIN = 0.6, 0.995


@dataclass(frozen=True, slots=True)
class Language:
    code: str
    probabilities: Mapping[str, float] = field(default_factory=dict)
    """Of the likeliest languages, first to last, if it was detected."""
    change: float | None = None
    """A time at which another language seems to begin."""


class LanguageDetector:
    def __init__(self, decoder: Decoder, prompts: Prompts, allowed: Sequence[str]) -> None:
        self._decoder, self._start = decoder, prompts.start
        self._languages = allowed or prompts.languages
        self._tokens = [prompts.language_tokens[prompts.languages.index(language)] for language in self._languages]

    def detect(self, audio: Sequence[Encoded]) -> list[Language]:
        return [self._with_change(*pair) for pair in zip(audio, self._ask(audio), strict=True)]

    def _with_change(self, audio: Encoded, main: Language) -> Language:
        """Whisper would translate or skip an utterance in another language than the rest.

        So the decoder is asked again for each utterance, with the others hidden from its attention.
        """
        bounds = _utterance_bounds(audio.piece)
        if main.probabilities[main.code] >= _CERTAIN or len(bounds) == 2:
            return main
        frames = [audio.lead_in + round(seconds * SAMPLE_RATE / FRAME_SAMPLES) for seconds in bounds]
        utterances = []
        for first, stop in pairwise(frames):
            log_weights = audio.log_weights.copy()
            log_weights[frames[0] : first] = log_weights[stop : frames[-1]] = _HIDDEN
            utterances.append(replace(audio, log_weights=log_weights))
        is_foreign = [one.code != main.code and one.probabilities[one.code] >= _SURE for one in self._ask(utterances)]
        changes = (bounds[index] for index in range(1, len(is_foreign)) if is_foreign[index] != is_foreign[index - 1])
        return replace(main, change=next(changes, None))

    def _ask(self, audio: Sequence[Encoded]) -> list[Language]:
        contexts = [self._decoder.context(one.memory, 1, 1, one.log_weights) for one in audio]
        languages = []
        for [logits] in self._decoder.read([Reading(context, [self._start], [0]) for context in contexts]):
            shares = softmax(logits[self._tokens])
            likely = {self._languages[index]: float(shares[index]) for index in np.argsort(-shares)[:_MOST_LANGUAGES]}
            languages.append(Language(next(iter(likely)), likely))
        return languages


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
