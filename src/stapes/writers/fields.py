"""Results as JSON."""

import json
from collections.abc import Mapping
from typing import Any

from stapes.results import Segment, Transcript, Word
from stapes.writers.display import printable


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
    flags = {"language": segment.language, "final": segment.final, "truncated": segment.truncated}
    return _spoken_fields(segment) | flags | {"words": words}


def rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 3)


def _spoken_fields(spoken: Segment | Word) -> dict[str, Any]:
    return {"text": spoken.text, "start": rounded(spoken.start), "end": rounded(spoken.end), "speaker": spoken.speaker}
