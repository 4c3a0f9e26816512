"""Speech to words and speakers on small CPUs."""

from stapes._version import __version__
from stapes.errors import StapesError
from stapes.results import ModelInfo, Segment, Token, Transcript, Turn, Word

__all__ = ["ModelInfo", "Segment", "StapesError", "Token", "Transcript", "Turn", "Word", "__version__"]
