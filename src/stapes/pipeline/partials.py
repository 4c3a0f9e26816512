"""The text of an utterance that is still being spoken.

Words that are well behind are kept as they are, and only the last few seconds are decoded again. So an update costs
the same however long the utterance has lasted.
"""

import math
from dataclasses import replace
from itertools import pairwise

from stapes.audio.speech import FRAME, Activity, best_dip
from stapes.pipeline.languages import LanguageChooser
from stapes.pipeline.recognition import Utterance, recognize
from stapes.protocols import SAMPLE_RATE, Piece, PieceModel
from stapes.results import Segment
from stapes.text.segments import join_segments
from stapes.text.spans import is_timed, span_of, words_between

# In seconds.
_MOST_OPEN, _LEAST_OPEN = 3.0, 1.2  # Of the audio whose words may still change.
_CONTEXT = 1.5  # Heard again before it, so that the first open word does not seem to begin a sentence.
_BEFORE_WORD = 0.08
_UNFINISHED = 0.12  # A word that ends this close to the end of the audio is probably half of another.
_MOST_OPEN_UNTIMED = 6.0  # Without word times, keeping words takes a decoding of its own.
_MOST_UNDECIDED = 8.0  # Bounds the work while the model writes nothing.

_LEAST_LANGUAGE_PROBABILITY = 0.5


class PartialText:
    """Times are on the stream's clock."""

    def __init__(self, model: PieceModel, languages: LanguageChooser) -> None:
        self._model, self._languages = model, languages
        self._kept: list[Segment] = []
        self._kept_until = 0.0
        self._open: list[Segment] = []

    def segment_from(self, start: float) -> Segment:
        """Forget what lies before `start`, and return the rest as one partial segment."""
        self._kept, self._open = words_between(self._kept, start), words_between(self._open, start)
        segments = self._kept + self._open
        return join_segments(segments) if segments else Segment("", start, start, final=False)

    def keep_all(self, segments: list[Segment], end: float) -> None:
        """Take a decoding of the whole utterance, which ends in a pause."""
        self._kept, self._kept_until, self._open = segments, end, []

    def update(self, utterance: Piece) -> None:
        self._kept_until = max(self._kept_until, utterance.start, utterance.end - _MOST_UNDECIDED)
        timed = all(map(is_timed, self._kept + self._open))
        if not timed and utterance.end - self._kept_until > _MOST_OPEN_UNTIMED:
            self._keep_up_to_a_dip(_from(utterance, self._kept_until))
        if not (found := self._decode(_from(utterance, self._start_of_context() if timed else self._kept_until))):
            return
        self._open = words_between(found, self._kept_until)
        if all(map(is_timed, found)):
            self._open = _without_unfinished_word(self._open, utterance.end)
            if utterance.end - self._kept_until > _MOST_OPEN:
                self._keep_up_to_a_gap(utterance.end)

    def _start_of_context(self) -> float:
        """Just before a kept word, so that the model does not begin inside one."""
        wanted = self._kept_until - _CONTEXT
        starts = [span_of(word)[0] - _BEFORE_WORD for segment in self._kept for word in segment.words]
        return max((start for start in starts if wanted - _CONTEXT < start <= wanted), default=wanted)

    def _decode(self, piece: Piece) -> list[Segment]:
        piece = replace(piece, language=self._kept[-1].language if self._kept else None)
        # Models are apt to skip audio that begins in the middle of a phrase, so missed speech gets one more try.
        return [segment for one in recognize(self._model, [piece], divisions=1) for segment in self._segments_of(one)]

    def _segments_of(self, utterance: Utterance) -> list[Segment]:
        if (language := self._languages.language_of(utterance)) != utterance.found.segment.language:
            again = recognize(self._model, [replace(utterance.piece, language=language)], divisions=0)
            return [one.segment for one in again]
        # Half a word sounds like any language, and text in the wrong script is worse than none for a moment.
        unsure = max(utterance.found.languages.values(), default=1) < _LEAST_LANGUAGE_PROBABILITY
        return [] if unsure and utterance.piece.seconds < _MOST_OPEN else [utterance.segment]

    def _keep_up_to_a_gap(self, end: float) -> None:
        spans = [span_of(word) for segment in self._open for word in segment.words]
        gaps = [(after[0] - before[1], (before[1] + after[0]) / 2) for before, after in pairwise(spans)]
        late_enough = [gap for gap in gaps if end - 2 * _LEAST_OPEN <= gap[1] <= end - _LEAST_OPEN]
        _, self._kept_until = max(late_enough, default=(0, end - _LEAST_OPEN))
        self._kept += words_between(self._open, -math.inf, self._kept_until)
        self._open = words_between(self._open, self._kept_until)

    def _keep_up_to_a_dip(self, window: Piece) -> None:
        levels = Activity(window.samples).levels
        third = len(levels) // 3
        head = window.part(0, FRAME * best_dip(levels, third, len(levels) - third // 2, 2 * third))
        self._kept += self._decode(head)
        self._kept_until = head.end


def _without_unfinished_word(segments: list[Segment], end: float) -> list[Segment]:
    start, stop = span_of(segments[-1].words[-1]) if segments else (0, 0)
    return words_between(segments, -math.inf, (start + stop) / 2) if stop > end - _UNFINISHED else segments


def _from(piece: Piece, start: float) -> Piece:
    return piece.part(max(round(start * SAMPLE_RATE) - piece.offset, 0))
