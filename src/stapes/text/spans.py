"""Choosing the words of segments by their times."""

import math
from collections.abc import Iterable

from stapes.results import Segment, Word
from stapes.text.segments import split_segment


def is_timed(segment: Segment) -> bool:
    return bool(segment.words) and all(word.start is not None for word in segment.words)


def span_of(part: Word | Segment) -> tuple[float, float]:
    return part.start or 0, part.end or 0


def words_between(segments: Iterable[Segment], start: float, end: float = math.inf) -> list[Segment]:
    """The words whose middle lies between two times. Without word times, a segment stays or goes as a whole."""
    parts = []
    for segment in segments:
        spans = map(span_of, segment.words) if is_timed(segment) else [span_of(segment)] * len(segment.words)
        inside = [index for index, span in enumerate(spans) if start <= sum(span) / 2 < end]
        if len(inside) == len(segment.words):
            parts.append(segment)
        elif inside:
            cuts = [cut for cut in (inside[0], inside[-1] + 1) if 0 < cut < len(segment.words)]
            parts.append(split_segment(segment, cuts)[inside[0] > 0])
    return parts
