"""What every segment gets before a caller sees it, whichever model wrote it."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from stapes.protocols import Request
from stapes.results import Segment
from stapes.text.chinese import in_script

_log = logging.getLogger("stapes")


def finish_segments(segments: list[Segment], request: Request) -> list[Segment]:
    """Fill in the language and write the script that was asked for. Warn of words that could not be recovered."""
    finished = []
    for segment in segments:
        if segment.language is None and request.language:
            segment = replace(segment, language=request.language)
        if request.script and (request.translate_to or segment.language or "zh") in ("zh", "yue"):
            segment = in_script(segment, request.script)
        if segment.truncated and segment.final:
            minutes, seconds = divmod(int(segment.end), 60)
            time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
            _log.warning("Words may be missing near %s, where the model repeated itself or reached its limit", time)
        finished.append(segment)
    return finished


def language_spoken_most(segments: Iterable[Segment]) -> str | None:
    seconds: defaultdict[str, float] = defaultdict(float)
    for segment in segments:
        if segment.language:
            seconds[segment.language] += segment.end - segment.start
    return max(seconds, key=seconds.__getitem__, default=None)
