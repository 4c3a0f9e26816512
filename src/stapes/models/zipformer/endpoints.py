"""Where a streaming transducer's tokens are divided into segments. The search runs on across them."""

import math
from collections.abc import Sequence

from stapes.models.zipformer.encoders import FRAMES_PER_SECOND
from stapes.protocols import STREAMING_ENDPOINT_SILENCE
from stapes.search.transducer.emissions import Emission
from stapes.text import spacing
from stapes.text.vocabulary import Vocabulary


class Endpoints:
    def __init__(self, vocabulary: Vocabulary, silence: float | None, longest: float, *, live: bool) -> None:
        self._vocabulary = vocabulary
        self._silence = math.ceil(round((silence or STREAMING_ENDPOINT_SILENCE) * FRAMES_PER_SECOND, 6))
        self._longest = longest * FRAMES_PER_SECOND
        self._live = live

    def settled(self, emissions: Sequence[Emission], frame: int) -> int:
        """How many of the first emissions make a finished segment, once `frame` frames have been searched."""
        if not emissions:
            return 0
        for index in range(1, len(emissions)):
            if emissions[index][1] - emissions[index - 1][1] > self._silence and self._starts_word(emissions[index][0]):
                return index
        # A recording can wait for the next token, which may be a late full stop or the end of a drawn-out word.
        if frame - emissions[-1][1] > (self._silence if self._live else self._longest):
            return len(emissions)
        return self._longest_pause(emissions) if emissions[-1][1] - emissions[0][1] >= self._longest else 0

    def _longest_pause(self, emissions: Sequence[Emission]) -> int:
        word_starts = [index for index in range(1, len(emissions)) if self._starts_word(emissions[index][0])]
        later = [index for index in word_starts if 4 * index >= len(emissions)]  # No tiny segments.
        return max(
            later or word_starts,
            key=lambda index: emissions[index][1] - emissions[index - 1][1],
            default=len(emissions),
        )

    def _starts_word(self, token: int) -> bool:
        text = self._vocabulary[token].decode(errors="replace")
        letters = text.lstrip()
        if letters and letters[0] in spacing.CLOSING_MARKS:
            return False
        return letters != text or bool(spacing.is_unspaced(text))
