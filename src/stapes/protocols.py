"""The seam between the public API and the model families.

A family's `loading` module returns a `SpeechModel`. For each recording or live stream, a model that
streams opens a `Transcriber`. Any other opens a `PieceModel`, of which `pipeline` makes a `Transcriber`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final, Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from stapes.results import ModelInfo, Segment

if TYPE_CHECKING:
    from stapes.text.vocabulary import Vocabulary

SAMPLE_RATE: Final = 16_000
# The default `endpoint_silence`. A streaming model's is longer, because it emits tokens late.
PIECE_ENDPOINT_SILENCE: Final = 0.8
STREAMING_ENDPOINT_SILENCE: Final = 1.0

Floats: TypeAlias = NDArray[np.float32]
Samples: TypeAlias = Floats
"""Contiguous, finite mono audio at `SAMPLE_RATE`, within about ±1."""
Tree: TypeAlias = Any
"""A network's weights: dictionaries and lists, with numbers and arrays at the leaves."""
Precision: TypeAlias = Literal["auto", "float32", "int8"]


@dataclass(frozen=True, slots=True)
class LoadSettings:
    """The arguments of `load`, checked."""

    precision: Precision = "auto"
    variant: str | None = None
    threads: int = 1
    accelerate: bool = True
    providers: tuple[str, ...] = ("CPUExecutionProvider",)

    @property
    def on_cpu(self) -> bool:
        return self.providers == ("CPUExecutionProvider",)


@dataclass(frozen=True, slots=True)
class Request:
    """The decoding arguments of `transcribe` or `stream`. None leaves a choice to the model."""

    live: bool = False
    """Whether someone waits for each result. A recording needs no partial segments and may be decoded in batches."""
    language: str | None = None
    """An ISO 639 code, as is `translate_to`; names have been resolved."""
    languages: tuple[str, ...] = ()
    """Without `language`, the only ones that may be spoken. Empty allows all."""
    script: str | None = None
    """Of Chinese. The pipeline converts to it, so models need not."""
    translate_to: str | None = None
    beam_size: int | None = None
    hotwords: Mapping[str, float | None] = field(default_factory=dict)
    """Each phrase with its weight."""
    word_times: bool | None = None
    endpoint_silence: float | None = None
    partial_interval: float | None = None
    """Seconds of audio between the partial segments of a `PieceModel`. None asks for none."""
    options: object = None


class Transcriber(Protocol):
    """All the state of one recording or live stream. Its results do not depend on how the samples are cut."""

    @property
    def settled(self) -> float:
        """The time before which every final segment has been returned."""

    def accept(self, samples: Samples) -> list[Segment]:
        """Take more audio and keep no reference to it. Return any final segments, then at most one partial."""

    def finish(self) -> list[Segment]:
        """Return the remaining segments, all final."""

    def abandon(self) -> None:
        """Stop any work on other threads, for nobody will ask for the rest."""


class StreamingTranscriber(Transcriber, Protocol):
    """What a model with a streaming encoder opens."""

    def accept_features(self, frames: Floats) -> list[Segment]:
        """As `accept`, for the model's own log-mel frames."""


@dataclass(frozen=True, slots=True)
class PieceLengths:
    """In seconds: what a model decodes best when speech has to be divided, and the most that it is given."""

    preferred: float
    longest: float


@dataclass(frozen=True, slots=True)
class Piece:
    """A stretch of a stream's audio, and the position of its first sample in the stream."""

    samples: Samples
    offset: int
    language: str | None = None
    """For a model that detects languages: the one to take instead."""
    pauses: tuple[tuple[float, float], ...] = ()
    """The start and end of each stretch without sound, in seconds from the start of the piece."""

    @property
    def start(self) -> float:
        return self.offset / SAMPLE_RATE

    @property
    def end(self) -> float:
        return (self.offset + len(self.samples)) / SAMPLE_RATE

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    def part(self, first: int, stop: int | None = None) -> "Piece":
        """Some of its samples."""
        return Piece(self.samples[first:stop], self.offset + first, self.language)


@dataclass(frozen=True, slots=True)
class Recognition:
    """What a model made of one piece."""

    segment: Segment
    """Its times count from the start of the piece."""
    sure: bool | None = None
    """Whether the model is sure that someone spoke. None leaves that to the confidence of the words."""
    stumbled: bool = False
    """The text repeats itself, and the model cannot be trusted to have counted."""
    translated: bool = False
    """The words' times then say little about what was heard."""
    languages: Mapping[str, float] = field(default_factory=dict)
    """The probabilities of the likely languages, if the model had to detect one."""
    language_change: float | None = None
    """A time at which another language seems to begin."""


@runtime_checkable
class PieceModel(Protocol):
    """A model that needs a whole piece of speech at once, set up for one request. It keeps nothing between calls."""

    @property
    def lengths(self) -> PieceLengths: ...

    @property
    def batch_size(self) -> int:
        """How many pieces of a recording are best given to `recognize` at once."""

    @property
    def threads(self) -> int:
        """How many calls of `recognize` should run at once. It is 1 if a call spreads itself over the threads."""

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        """Each piece lasts at least 0.1 s, and its result does not depend on the others."""


class SpeechModel(Protocol):
    """A loaded model: immutable, and shared between threads."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def vocabulary(self) -> "Vocabulary": ...

    def open(self, request: Request) -> StreamingTranscriber | PieceModel:
        """Start decoding, or raise `ArgumentError` for a request that the model cannot honour."""
