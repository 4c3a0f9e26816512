"""What stapes returns. Times are seconds from the start of the audio, or None where the model cannot tell."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Token:
    """One piece of the model's vocabulary, with the natural logarithm of its probability."""

    id: int
    text: str
    start: float | None
    logprob: float


@dataclass(frozen=True, slots=True)
class Word:
    """A word with its punctuation, or one character of a script that has no spaces."""

    text: str
    start: float | None
    end: float | None
    confidence: float
    speaker: int | None = None


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of speech. One that is not `final` is replaced by the next that its stream returns."""

    text: str
    start: float
    end: float
    final: bool = True
    truncated: bool = False
    """The decoder looped or reached its token limit, so words may be missing at the end."""
    speaker: int | None = None
    words: tuple[Word, ...] = ()
    tokens: tuple[Token, ...] = ()
    language: str | None = None
    """The code of the language spoken, if the model can tell or was told."""


@dataclass(frozen=True, slots=True)
class Transcript:
    """Everything said in one recording."""

    text: str
    segments: tuple[Segment, ...]
    language: str | None
    """The one spoken most."""
    duration: float
    damage: str | None = None
    """What could not be read, if the file is damaged or cut short. The rest has been transcribed."""

    @property
    def words(self) -> tuple[Word, ...]:
        return tuple(word for segment in self.segments for word in segment.words)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Turn:
    """A stretch in which one person speaks. Speakers count from 0, and turns may overlap."""

    speaker: int
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a loaded model is and how it runs."""

    family: str
    languages: tuple[str, ...]
    """ISO 639 codes; empty where the files do not say."""
    precision: str
    engine: str
    fallback_reason: str | None = None
    """Why the engine is not the family's fastest, if it is not."""
    streaming: bool = False
    """Whether the encoder hears each sound once, as it arrives. Other models decode again for partial text."""
    word_times: bool = False
    """Whether the model can tell when each word was spoken."""
