"""Simplified and traditional characters. Models write either, whichever was asked for, so their text is converted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from stapes.results import Segment

# OpenCC's conversions that change characters and not vocabulary.
_CONVERSIONS = {"Hans": "t2s", "Hant": "s2tw", "Hant-HK": "s2hk"}


def in_script(segment: Segment, script: str) -> Segment:
    """`script` is one that `languages.chinese_script` returns."""
    words = _convert_together([word.text for word in segment.words], script)
    tokens = _convert_together([token.text for token in segment.tokens], script)
    # Spaces are left out of the conversion, so that the text holds each word exactly.
    signs = iter("".join("".join(words).split()) or _converter(script).convert("".join(segment.text.split())))
    return replace(
        segment,
        text="".join(sign if sign.isspace() else next(signs, sign) for sign in segment.text),
        words=tuple(replace(word, text=text) for word, text in zip(segment.words, words, strict=True)),
        tokens=tuple(replace(token, text=text) for token, text in zip(segment.tokens, tokens, strict=True)),
    )


def _convert_together(texts: Sequence[str], script: str) -> list[str]:
    """A character's form depends on its neighbours, and each character stays one."""
    converted = _converter(script).convert("".join(texts))
    return [converted[start:stop] for start, stop in pairwise([0, *accumulate(map(len, texts))])]


@cache
def _converter(script: str) -> Any:
    from opencc import OpenCC

    return OpenCC(_CONVERSIONS[script])
