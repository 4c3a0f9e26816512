"""Transcripts as text, JSON and subtitles."""

from stapes.writers.cues import CueLimits
from stapes.writers.formats import FORMATS, render

__all__ = ["FORMATS", "CueLimits", "render"]
