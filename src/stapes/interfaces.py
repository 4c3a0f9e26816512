"""The seam between the public API and the model families.

A family's package has a `bundle` module that satisfies `Family`. It loads a `SpeechModel`, which opens one `Decoder`
for each recording or live stream.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Final, Literal, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from stapes.results import ModelInfo, Segment

if TYPE_CHECKING:
    from stapes.text.vocabulary import Vocabulary

SAMPLE_RATE: Final = 16_000

Floats: TypeAlias = NDArray[np.float32]
Samples: TypeAlias = Floats
"""Contiguous, finite mono audio at `SAMPLE_RATE`, within about ±1."""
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
    translate_to: str | None = None
    beam_size: int | None = None
    hotwords: Mapping[str, float | None] = field(default_factory=dict)
    """Each phrase with its weight."""
    word_times: bool | None = None
    endpoint_silence: float | None = None
    options: object = None


class Decoder(Protocol):
    """All the state of one recording or live stream. Its results do not depend on how the samples are cut."""

    @property
    def language(self) -> str | None:
        """The language spoken, once it is known."""

    def accept(self, samples: Samples) -> list[Segment]:
        """Take more audio and keep no reference to it. Return any final segments, then at most one partial."""

    def finish(self) -> list[Segment]:
        """Return the remaining segments, all final."""

    def abandon(self) -> None:
        """Stop any work on other threads, for nobody will ask for the rest."""


class SpeechModel(Protocol):
    """A loaded model: immutable, and shared between threads."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def vocabulary(self) -> "Vocabulary": ...

    def open(self, request: Request) -> Decoder:
        """Start decoding, or raise `ArgumentError` for a request that the model cannot honour."""


Model_co = TypeVar("Model_co", covariant=True)


class Family(Protocol[Model_co]):
    """A family's `bundle` module, which imports nothing heavy until `load` is called."""

    def select_files(self, names: Sequence[str], settings: LoadSettings) -> list[str]:
        """Pick the files needed from the relative POSIX paths in a folder or hub repository.

        Return nothing if they are not this family's, and raise if they are but are incomplete or ambiguous.
        """

    def load(self, folder: Path, names: Sequence[str], settings: LoadSettings) -> Model_co:
        """Load the files that `select_files` picked."""
