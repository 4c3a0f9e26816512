"""One function for each output format."""

import json
import re
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any, Final

from stapes.errors import ArgumentError
from stapes.results import Segment, Transcript, Word
from stapes.writers.cues import Cue, CueLimits, make_cues
from stapes.writers.display import printable, speaker_name

FORMATS: Final = ("txt", "json", "srt", "vtt")

# SubRip has no escapes. An invisible word joiner keeps players from taking text for a tag, an entity or a time line.
_SRT_SYNTAX = re.compile(r"[<{]|\\(?=[Nnh])|&(?=#?\w+;)|--(?=>)")


def render(transcript: Transcript, format: str, limits: CueLimits | None = None) -> str:
    """The content of a "txt", "json", "srt" or "vtt" file."""
    limits = limits or CueLimits()
    match format:
        case "txt":
            return "".join(segment_line(segment) + "\n" for segment in transcript.segments)
        case "json":
            return json_line(transcript_fields(transcript)) + "\n"
        case "srt":
            return _srt(make_cues(transcript, limits, name_speakers=True))
        case "vtt":
            return _vtt(make_cues(transcript, limits))
    raise ArgumentError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")


def segment_line(segment: Segment) -> str:
    name = "" if segment.speaker is None else f"{speaker_name(segment.speaker)}: "
    return name + printable(segment.text)


def json_line(fields: Mapping[str, Any]) -> str:
    return printable(json.dumps(fields, ensure_ascii=False))


def transcript_fields(transcript: Transcript) -> dict[str, Any]:
    return {
        "text": transcript.text,
        "language": transcript.language,
        "duration": rounded(transcript.duration),
        "damage": transcript.damage,
        "segments": list(map(segment_fields, transcript.segments)),
    }


def segment_fields(segment: Segment) -> dict[str, Any]:
    words = [_spoken_fields(word) | {"confidence": rounded(word.confidence)} for word in segment.words]
    return _spoken_fields(segment) | {"final": segment.final, "truncated": segment.truncated, "words": words}


def rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 3)


def clock(time: float, decimal_mark: str = ".") -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{milliseconds:03}"


def _spoken_fields(spoken: Segment | Word) -> dict[str, Any]:
    return {"text": spoken.text, "start": rounded(spoken.start), "end": rounded(spoken.end), "speaker": spoken.speaker}


def _srt(cues: Iterable[Cue]) -> str:
    blocks = []
    for number, cue in enumerate(cues, start=1):
        text = _SRT_SYNTAX.sub("\\g<0>\u2060", "\n".join(cue.lines))
        blocks.append(f"{number}\n{_time_line(cue, ',')}\n{text}\n\n")
    return "".join(blocks)


def _vtt(cues: Iterable[Cue]) -> str:
    blocks = ["WEBVTT\n\n"]
    for cue in cues:
        voice = "" if cue.speaker is None else f"<v {speaker_name(cue.speaker)}>"
        text = escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_time_line(cue, '.')}\n{voice}{text}\n\n")
    return "".join(blocks)


def _time_line(cue: Cue, decimal_mark: str) -> str:
    return f"{clock(cue.start, decimal_mark)} --> {clock(cue.end, decimal_mark)}"
