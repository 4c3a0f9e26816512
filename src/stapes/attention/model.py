"""The `SpeechModel` of every attention family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from stapes.attention.search import Hypothesis
from stapes.attention.task import Abilities, Task, check_request
from stapes.interfaces import SAMPLE_RATE, Request, Samples
from stapes.pieces import PieceDecoder, PieceLengths
from stapes.results import ModelInfo, Segment
from stapes.text.segments import build_segment
from stapes.text.vocabulary import Vocabulary


@dataclass(frozen=True, slots=True)
class Reading:
    """What a model made of one piece and, if it can tell, when each token starts and ends within the piece."""

    hypothesis: Hypothesis
    starts: Sequence[float] | None = None
    ends: Sequence[float] | None = None


class Reader(Protocol):
    """A family's part of one stream."""

    @property
    def language(self) -> str | None: ...

    def read(self, samples: Samples) -> Reading: ...


@dataclass(frozen=True, slots=True)
class AttentionModel:
    """Cuts audio at pauses and gives a family's reader the pieces that may hold speech."""

    info: ModelInfo
    vocabulary: Vocabulary
    abilities: Abilities
    lengths: PieceLengths
    open_reader: Callable[[Task], Reader]

    def open(self, request: Request) -> PieceDecoder:
        reader = self.open_reader(check_request(request, self.info, self.abilities))

        def decode(samples: Samples) -> list[Segment]:
            return [self._segment(reader.read(samples), len(samples) / SAMPLE_RATE)]

        return PieceDecoder(decode, request, self.lengths, gated=True, language=lambda: reader.language)

    def _segment(self, reading: Reading, seconds: float) -> Segment:
        found, starts, ends = reading.hypothesis, reading.starts, reading.ends
        return build_segment(
            self.vocabulary,
            found.tokens,
            found.logprobs,
            starts,
            ends,
            start=starts[0] if starts else 0.0,
            end=ends[-1] if ends else seconds,
            truncated=found.truncated,
        )
