"""The phrases that a caller wants favoured, however they are given."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import TypeAlias, cast

from stapes.errors import ArgumentError
from stapes.text.files import read_text

Hotwords: TypeAlias = Iterable[str] | Mapping[str, float | None] | os.PathLike[str]
"""Phrases, phrases with their weights, or the path of a file of them."""

LONGEST_HOTWORD = 200
HEAVIEST_WEIGHT = 100  # Far past the weight at which a model hears nothing else.

# A colon between two digits, as in "10:30", belongs to the phrase.
_WEIGHTED = re.compile(r"(.*?)(?:(?<![0-9])[:：]|[:：] ) *([-+]?(?:[0-9]*[.,])?[0-9]+)")
_BAD_WEIGHT = re.compile(r" :[^ ]*$")


def collect_hotwords(hotwords: Hotwords) -> dict[str, float | None]:
    """Map each tidied phrase to its weight, or to None for the model's default."""
    if isinstance(hotwords, os.PathLike):
        return read_hotwords(Path(hotwords))
    if isinstance(hotwords, str | bytes) or not isinstance(hotwords, Iterable):
        raise ArgumentError(f"hotwords must be a list of phrases, a mapping to weights or a Path, not {hotwords!r}")
    pairs = hotwords.items() if isinstance(hotwords, Mapping) else [(phrase, None) for phrase in hotwords]
    collected: dict[str, float | None] = {}
    for phrase, weight in pairs:
        if not isinstance(phrase, str):
            raise ArgumentError(f"a hotword must be text, not {phrase!r}")
        if weight is not None and not (isinstance(weight, Real) and 0 < cast(float, weight) <= HEAVIEST_WEIGHT):
            raise ArgumentError(
                f"the weight of hotword {phrase!r} must be a positive number up to {HEAVIEST_WEIGHT}, not {weight!r}"
            )
        if phrase := _tidy(phrase):
            collected[phrase] = None if weight is None else float(weight)
    return collected


def parse_hotword(line: str) -> dict[str, float | None]:
    """Read `phrase` or `phrase :weight`."""
    line = _tidy(line)
    weighted = _WEIGHTED.fullmatch(line)
    if weighted and weighted[1]:
        return collect_hotwords({weighted[1]: float(weighted[2].replace(",", "."))})
    if weighted or _BAD_WEIGHT.search(line):
        raise ArgumentError(f"expected a phrase and then a weight such as ':2.5', but found {line!r}")
    return collect_hotwords([line])


def read_hotwords(path: Path) -> dict[str, float | None]:
    """Read one phrase a line. Blank lines, and those that start with '#', are skipped."""
    hotwords: dict[str, float | None] = {}
    for number, line in enumerate(read_text(path, ArgumentError).splitlines(), start=1):
        if not line.lstrip().startswith("#"):
            try:
                hotwords |= parse_hotword(line)
            except ArgumentError as error:
                raise ArgumentError(f"{path}, line {number}: {error}") from None
    return hotwords


def _tidy(phrase: str) -> str:
    visible = phrase.replace("\ufeff", "").replace("\u200b", "")
    spaced = " ".join(visible.split())
    if len(spaced) > LONGEST_HOTWORD:
        raise ArgumentError(
            f"the hotword {spaced[:40]!r}... is over {LONGEST_HOTWORD} characters; give one phrase each"
        )
    return unicodedata.normalize("NFC", spaced)
