"""Speech to words and speakers on small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from stapes._version import __version__
from stapes.errors import StapesError
from stapes.results import ModelInfo, Segment, Token, Transcript, Turn, Word

if TYPE_CHECKING:
    from stapes import features
    from stapes.diarizer import Diarizer, DiarizerStream
    from stapes.loading import load, load_diarizer
    from stapes.models.sortformer.geometry import Geometry
    from stapes.pipeline.speakers.options import TurnOptions
    from stapes.pipeline.stream import Stream
    from stapes.recognizer import Recognizer
    from stapes.search.seq2seq.options import SCORE_FILTER_SIGNATURE, AttentionOptions
    from stapes.search.transducer.options import TransducerOptions

__all__ = [
    "SCORE_FILTER_SIGNATURE",
    "AttentionOptions",
    "Diarizer",
    "DiarizerStream",
    "Geometry",
    "ModelInfo",
    "Recognizer",
    "Segment",
    "StapesError",
    "Stream",
    "Token",
    "Transcript",
    "TransducerOptions",
    "Turn",
    "TurnOptions",
    "Word",
    "__version__",
    "features",
    "load",
    "load_diarizer",
]

# These are imported on first use, so that `import stapes` and `stapes --help` need not even load numpy.
_HOMES = {
    "SCORE_FILTER_SIGNATURE": "stapes.search.seq2seq.options",
    "AttentionOptions": "stapes.search.seq2seq.options",
    "Diarizer": "stapes.diarizer",
    "DiarizerStream": "stapes.diarizer",
    "Geometry": "stapes.models.sortformer.geometry",
    "Recognizer": "stapes.recognizer",
    "Stream": "stapes.pipeline.stream",
    "TurnOptions": "stapes.pipeline.speakers.options",
    "TransducerOptions": "stapes.search.transducer.options",
    "load": "stapes.loading",
    "load_diarizer": "stapes.loading",
}

if not TYPE_CHECKING:  # A type checker would take this to mean that every name exists.

    def __getattr__(name: str) -> object:
        if name == "features":
            return import_module("stapes.features")
        if name in _HOMES:
            return getattr(import_module(_HOMES[name]), name)
        raise AttributeError(f"module 'stapes' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
