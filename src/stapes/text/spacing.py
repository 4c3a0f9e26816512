"""Where text has spaces, and where words end in scripts that have none."""

import re
from collections.abc import Iterable

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_KANA = "\u3005-\u3007\u3041-\u30ff\uff66-\uff9f"
_THAI_LAO_MYANMAR_KHMER = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WIDE_OPENING = "（《〈【「『“‘"
_WIDE_CLOSING = "，。！？；：、）》〉】」』”’"
_ASCII_CLOSING = ",.!?;:%)]}"

OPENING_MARKS = _WIDE_OPENING + "\"'¿¡«„([{-"
CLOSING_MARKS = _WIDE_CLOSING + _ASCII_CLOSING + "\"'…»،؟।"
SENTENCE_ENDS = tuple(".!?…。！？؟।")
FRENCH_SPACED_MARKS = "!?;:%»"

is_unspaced = re.compile(f"[{_HAN}{_KANA}{_THAI_LAO_MYANMAR_KHMER}]").match
"""Whether text starts in a script that writes no spaces between words. Korean does write them."""
is_wide_mark = re.compile("[，。！？；：、）》〉】」』（《〈【「『]").match
_is_wide = re.compile(f"[{_HAN}{_KANA}{_WIDE_OPENING}{_WIDE_CLOSING}]").match
_starts_with_closing_mark = re.compile(f"[{re.escape(_ASCII_CLOSING)}]+(?: |$)|[，。！？；：、）]").match


def is_training_space(before: str, after: str) -> bool:
    """Whether a space between two characters only served to split tokens, by the rule of X-ASR's authors."""
    return after in _ASCII_CLOSING or bool(_is_wide(after) and _is_wide(before))


def separator(before: str, after: str) -> str:
    """What stands between two stretches of text that follow each other: a space or nothing."""
    if not before or not after or _starts_with_closing_mark(after):
        return ""
    quotes_meet = before[-1] in "”’" and after[0] in "“‘"  # These marks are English too.
    return "" if _is_wide(before[-1]) and _is_wide(after) and not quotes_meet else " "


def join_texts(texts: Iterable[str]) -> str:
    """Join the texts of segments: with spaces, but not within Chinese or Japanese, or before a closing mark."""
    parts = [""]
    for text in filter(None, texts):
        parts += separator(parts[-1], text), text
    return "".join(parts)
