"""What the decoders need of an encoder, whichever engine runs it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final, Protocol, TypeAlias

from stapes.protocols import Floats

MELS_PER_FRAME: Final = 4
FRAMES_PER_SECOND: Final = 25
LONGEST_UTTERANCE: Final = 20
"""The most seconds that an offline encoder takes at once. Some exports have positions for no more."""
FEWEST_MEL_FRAMES: Final = 9

EnterStage: TypeAlias = Callable[[int], None]


class Encode(Protocol):
    def __call__(self, mels: Floats, enter_stage: EnterStage | None = None) -> Floats:
        """To [frames, joiner width]. An encoder whose stages keep separate state calls `enter_stage` between them."""


@dataclass(frozen=True, slots=True)
class Chunking:
    """A streaming encoder reads `window` mel frames per chunk, and moves on by `shift`."""

    window: int
    shift: int

    @property
    def frames(self) -> int:
        """Output frames per chunk."""
        return self.shift // MELS_PER_FRAME

    def mels_for(self, n_chunks: int) -> int:
        return self.window + (n_chunks - 1) * self.shift

    def chunks_in(self, n_mel_frames: int) -> int:
        return max((n_mel_frames - self.window) // self.shift + 1, 0)


class Encoder(Protocol):
    @property
    def chunking(self) -> Chunking | None:
        """None for an offline encoder."""

    @property
    def width(self) -> int:
        """The size of an output frame."""

    @property
    def most_chunks(self) -> int:
        """How many chunks one call takes."""

    def open(self) -> Encode:
        """Start a stream, which keeps its own state. Offline, each call is one utterance, from any thread."""
