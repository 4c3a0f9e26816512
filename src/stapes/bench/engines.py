"""One shape for everything that is timed, and stapes in that shape."""

from abc import ABC, abstractmethod
from enum import IntEnum
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from stapes._version import __version__
from stapes.bench.agreement import spell_turns
from stapes.bench.setups import Setup
from stapes.errors import ArgumentError
from stapes.protocols import SAMPLE_RATE, Samples
from stapes.results import ModelInfo, Turn
from stapes.text.spacing import join_texts

if TYPE_CHECKING:
    from stapes.diarizer import DiarizerStream
    from stapes.pipeline.stream import Stream


class Heard(IntEnum):
    """What a piece of live audio brought."""

    NOTHING = 0
    PARTIAL = 1
    FINAL = 2


class Live(Protocol):
    def feed(self, piece: Samples) -> Heard: ...

    def finish(self) -> str:
        """Return everything that the stream has said."""


class Engine(ABC):
    """A loaded model. `language` is a recording's own, for the models that must be told."""

    version: str
    precision: str
    method: str = ""
    """How the engine runs the model, where it has several ways."""
    finds_pauses = False
    """Whether live text becomes final by itself when the speaker stops."""

    @abstractmethod
    def run(self, samples: Samples, language: str | None) -> str:
        """Take a whole recording."""

    def open(self, language: str | None) -> Live:
        """An engine that cannot stream starts when the audio ends."""
        return _Collector(self, language)


def open_stapes(setup: Setup) -> "StapesEngine":
    from stapes.loading import is_diarizer

    return _Diarizer(setup) if is_diarizer(setup.model) else _Recognizer(setup)


class StapesEngine(Engine):
    def __init__(self, info: ModelInfo) -> None:
        self.info = info
        self.version, self.precision, self.method = __version__, info.precision, info.engine


def _load_arguments(setup: Setup) -> dict[str, Any]:
    return {name: getattr(setup, name) for name in ("model", "precision", "variant", "threads", "accelerate")}


class _Recognizer(StapesEngine):
    finds_pauses = True

    def __init__(self, setup: Setup) -> None:
        from stapes.loading import load

        if setup.latency:
            raise ArgumentError(f"latency is a diarizer's setting, and {setup.model} is not one; leave it out")
        self._setup = setup
        self._recognizer = load(**_load_arguments(setup))
        super().__init__(self._recognizer.info)

    def run(self, samples: Samples, language: str | None) -> str:
        return self._recognizer.transcribe(samples, sample_rate=SAMPLE_RATE, **self._decoding(language)).text

    def open(self, language: str | None) -> Live:
        return _LiveText(self._recognizer.stream(**self._decoding(language)))

    def _decoding(self, language: str | None) -> dict[str, Any]:
        told = (language or "en") if self.info.family in ("canary", "cohere") else None
        return {"language": self._setup.language or told, "beam_size": self._setup.beam_size, **self._setup.decoding}


class _Diarizer(StapesEngine):
    def __init__(self, setup: Setup) -> None:
        from stapes.loading import load_diarizer

        if setup.language or setup.beam_size:
            raise ArgumentError(f"{setup.model} is a diarizer, which has no language or beam; leave those out")
        self._diarizer = load_diarizer(**_load_arguments(setup)).using(latency=setup.latency)
        super().__init__(self._diarizer.info)

    def run(self, samples: Samples, language: str | None) -> str:
        return spell_turns(self._diarizer.diarize(samples, sample_rate=SAMPLE_RATE))

    def open(self, language: str | None) -> Live:
        return _LiveTurns(self._diarizer.stream())


class _LiveText:
    def __init__(self, stream: "Stream") -> None:
        self._stream = stream
        self._texts: list[str] = []

    def feed(self, piece: Samples) -> Heard:
        if not (segments := self._stream.feed(piece)):
            return Heard.NOTHING
        self._texts += [segment.text for segment in segments if segment.final]
        return Heard.FINAL if segments[-1].final else Heard.PARTIAL

    def finish(self) -> str:
        return join_texts([*self._texts, *(segment.text for segment in self._stream.finish())])


class _LiveTurns:
    def __init__(self, stream: "DiarizerStream") -> None:
        self._stream = stream
        self._turns: list[Turn] = []

    def feed(self, piece: Samples) -> Heard:
        self._turns += (turns := self._stream.feed(piece))
        return Heard.FINAL if turns else Heard.NOTHING

    def finish(self) -> str:
        return spell_turns(sorted(self._turns + self._stream.finish(), key=lambda turn: (turn.start, turn.speaker)))


class _Collector:
    def __init__(self, engine: Engine, language: str | None) -> None:
        self._engine, self._language = engine, language
        self._pieces: list[Samples] = []

    def feed(self, piece: Samples) -> Heard:
        self._pieces.append(piece)
        return Heard.NOTHING

    def finish(self) -> str:
        return self._engine.run(np.concatenate(self._pieces), self._language)
