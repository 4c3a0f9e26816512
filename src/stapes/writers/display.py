"""Text as a screen shows it."""

import re
import unicodedata
from collections.abc import Sequence

from stapes.results import Segment

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out, as JSON does, each character that could move a cursor, break a line or reorder what follows."""
    return _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def columns(text: str) -> int:
    """The width of text. A Chinese, Japanese or Korean character takes two columns, and a combining mark none."""
    return len(text) if text.isascii() else sum(map(_character_columns, text))


def fitting(text: str, width: int) -> int:
    """How many characters from the start of `text` fit in `width` columns."""
    for count, character in enumerate(text):
        width -= _character_columns(character)
        if width < 0:
            return count
    return len(text)


def table(rows: Sequence[Sequence[str]], numbers_from: int | None = None) -> str:
    """Lines of aligned cells. The columns from `numbers_from` on are aligned at the right."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        padding = " " * (widths[index] - columns(cell))
        return cell + padding if numbers_from is None or index < numbers_from else padding + cell

    return "".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() + "\n" for row in cells)


def speaker_name(speaker: int) -> str:
    """People count from 1."""
    return f"Speaker {speaker + 1}"


def segment_line(segment: Segment) -> str:
    name = "" if segment.speaker is None else f"{speaker_name(segment.speaker)}: "
    return name + printable(segment.text)


def clock(time: float, decimal_mark: str = ".") -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"


def _character_columns(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
