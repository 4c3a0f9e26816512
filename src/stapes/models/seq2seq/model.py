"""The `SpeechModel` of every encoder-decoder family."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from stapes.models.seq2seq.task import Abilities, Task, check_request
from stapes.protocols import Piece, PieceModel, Request
from stapes.results import ModelInfo, Segment
from stapes.search.seq2seq.search import Hypothesis
from stapes.text.segments import build_segment
from stapes.text.vocabulary import Vocabulary


class EncoderDecoder(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    def open(self, task: Task) -> PieceModel: ...


@dataclass(frozen=True, slots=True)
class Seq2SeqModel:
    """Holds a request against the family's abilities before its network sees it."""

    info: ModelInfo
    abilities: Abilities
    network: EncoderDecoder

    @property
    def vocabulary(self) -> Vocabulary:
        return self.network.vocabulary

    def open(self, request: Request) -> PieceModel:
        return self.network.open(check_request(request, self.info, self.abilities))


def segment_of(
    found: Hypothesis,
    vocabulary: Vocabulary,
    piece: Piece,
    starts: Sequence[float] | None = None,
    ends: Sequence[float] | None = None,
) -> Segment:
    """Without each token's times, the segment spans the piece."""
    start, end = starts[0] if starts else 0.0, ends[-1] if ends else piece.seconds
    return build_segment(
        vocabulary, found.tokens, found.logprobs, starts, ends, start=start, end=end, truncated=found.truncated
    )
