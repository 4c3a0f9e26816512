"""From pieces to their words: the model's first attempt, the gate, and further attempts where speech was missed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise

from stapes.audio.speech import FRAME, Activity
from stapes.pipeline.gate import is_believable, may_be_speech
from stapes.pipeline.missed import choose_cuts, recovers_speech
from stapes.pipeline.word_times import move_stray_words
from stapes.protocols import Piece, PieceModel, Recognition
from stapes.results import Segment
from stapes.text.spans import words_between

_SHORTEST_PIECE = 0.1
_SHORTEST_PAUSE = 0.2
_MOST_DIVISIONS = 4  # Bounds the work on a decoder that fails whatever it hears.
_CLEAR_LANGUAGE = 0.8  # Its probability.
_NOTHING = Recognition(Segment("", 0, 0))


@dataclass(frozen=True, slots=True)
class Utterance:
    """A piece in which words were found."""

    piece: Piece
    found: Recognition

    @property
    def segment(self) -> Segment:
        """On the stream's clock."""
        segment, moved = self.found.segment, self._moved
        words = [
            word if word.start is None else replace(word, start=moved(word.start), end=moved(word.end or 0))
            for word in segment.words
        ]
        tokens = [
            token if token.start is None else replace(token, start=moved(token.start)) for token in segment.tokens
        ]
        return replace(
            segment, start=moved(segment.start), end=moved(segment.end), words=tuple(words), tokens=tuple(tokens)
        )

    def _moved(self, seconds: float) -> float:
        return min(round(self.piece.start + max(seconds, 0), 3), self.piece.end)


def recognize(model: PieceModel, pieces: Sequence[Piece], divisions: int = _MOST_DIVISIONS) -> list[Utterance]:
    """The utterances in some pieces, in order. A piece may be divided, and its parts too, `divisions` times in all."""
    measured = [(piece, Activity(piece.samples)) for piece in pieces if piece.seconds >= _SHORTEST_PIECE]
    activities = [activity for _, activity in measured if may_be_speech(activity)]
    pieces = [replace(piece, pauses=of.pauses(_SHORTEST_PAUSE)) for piece, of in measured if may_be_speech(of)]
    attempts = zip(pieces, model.recognize(pieces) if pieces else [], activities, strict=True)
    return list(chain.from_iterable(_complete(model, *attempt, divisions) for attempt in attempts))


def _complete(
    model: PieceModel, piece: Piece, found: Recognition, activity: Activity, divisions: int
) -> list[Utterance]:
    found = (
        replace(found, segment=move_stray_words(found.segment, activity))
        if is_believable(found, activity)
        else _NOTHING
    )
    whole = [Utterance(piece, found)] if found.segment.text else []
    if not divisions or not (cuts := choose_cuts(found, activity)):
        return whole
    bounds = pairwise([0, *(cut * FRAME for cut in cuts), len(piece.samples)])
    divided = [piece.part(first, stop) for first, stop in bounds]
    parts = recognize(model, divided, divisions - 1)
    languages = {part.found.segment.language for part in parts if _is_clear(part.found)}
    if found.language_change is not None and found.segment.language not in languages:
        # Had two languages been spoken, one part would clearly be in that of the whole. This is an accent.
        return _complete(model, piece, replace(found, language_change=None), activity, divisions)
    if found.stumbled or found.segment.truncated or found.language_change is not None:
        return whole if any(_loses_words(part, whole, parts) for part in divided) else parts or whole
    words = [word for part in parts for word in part.found.segment.words]
    return parts if recovers_speech(found.segment.words, words) else whole


def _is_clear(found: Recognition) -> bool:
    return max(found.languages.values(), default=1) >= _CLEAR_LANGUAGE


def _loses_words(part: Piece, whole: list[Utterance], parts: list[Utterance]) -> bool:
    """Whether a part gave nothing where the whole piece had words, and the other parts do not make up for them."""
    if any(part.offset <= other.piece.offset < part.offset + len(part.samples) for other in parts):
        return False
    there = words_between([utterance.segment for utterance in whole], part.start, part.end)
    return bool(there) and _count_words(parts) < _count_words(whole)


def _count_words(utterances: list[Utterance]) -> int:
    return sum(len(utterance.found.segment.words) for utterance in utterances)
