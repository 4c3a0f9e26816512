"""Speech to words and speakers on small CPUs."""

from importlib import import_module
from typing import TYPE_CHECKING

from stapes._version import __version__
from stapes.errors import StapesError
from stapes.results import ModelInfo, Segment, Token, Transcript, Turn, Word

if TYPE_CHECKING:
    from stapes import features
    from stapes.attention.options import SCORE_FILTER_SIGNATURE, AttentionOptions
    from stapes.loading import load
    from stapes.recognizer import Recognizer, Stream

__all__ = [
    "SCORE_FILTER_SIGNATURE",
    "AttentionOptions",
    "ModelInfo",
    "Recognizer",
    "Segment",
    "StapesError",
    "Stream",
    "Token",
    "Transcript",
    "Turn",
    "Word",
    "__version__",
    "features",
    "load",
]

# These are imported on first use, so that `import stapes` and `stapes --help` need not even load numpy.
_HOMES = {
    "SCORE_FILTER_SIGNATURE": "stapes.attention.options",
    "AttentionOptions": "stapes.attention.options",
    "Recognizer": "stapes.recognizer",
    "Stream": "stapes.recognizer",
    "load": "stapes.loading",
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
