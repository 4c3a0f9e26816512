"""Transcripts and errors in the shapes that OpenAI's clients expect."""

import zlib
from collections.abc import AsyncIterator, Iterable
from statistics import fmean
from typing import Any

from starlette.responses import JSONResponse, Response

from stapes.pipeline.transcription import Transcription
from stapes.results import Segment, Transcript
from stapes.server.limits import RefusalError, as_refusal
from stapes.server.openai.form import Upload
from stapes.text.languages import language_name
from stapes.text.spacing import separator
from stapes.writers import render
from stapes.writers.display import printable
from stapes.writers.fields import json_line, rounded


def reply(transcript: Transcript, upload: Upload) -> Response:
    headers = {"Stapes-Damage": transcript.damage} if transcript.damage else {}
    if upload.format == "text":
        return Response(printable(transcript.text) + "\n", headers=headers, media_type="text/plain")
    if upload.format in ("srt", "vtt"):
        media_type = "text/vtt" if upload.format == "vtt" else "text/plain"
        return Response(render(transcript, upload.format), headers=headers, media_type=media_type)
    fields = _summary(transcript, upload) | {"usage": {"type": "duration", "seconds": rounded(transcript.duration)}}
    if upload.format != "json":
        fields |= {"task": "translate" if upload.translate else "transcribe", "duration": rounded(transcript.duration)}
    if upload.format == "diarized_json":
        fields["segments"] = [_spoken_by(index, segment) for index, segment in enumerate(transcript.segments)]
    elif upload.format == "verbose_json":
        fields |= _details(transcript, upload)
    return Response(json_line(fields), headers=headers, media_type="application/json")


async def events(segments: AsyncIterator[Segment], transcription: Transcription, upload: Upload) -> AsyncIterator[str]:
    """Server-sent events: each segment as it is decoded, then the whole text."""
    previous, index = "", 0
    try:
        async for segment in segments:
            if upload.format == "diarized_json":
                yield _event(_spoken_by(index, segment))
            else:
                delta = separator(previous, segment.text) + segment.text
                yield _event({"type": "transcript.text.delta", "delta": delta})
            previous, index = segment.text, index + 1
        yield _event({"type": "transcript.text.done"} | _summary(transcription.result(), upload))
    except Exception as error:  # The status has been sent, so the failure must travel as an event.
        yield _event({"error": error_fields(as_refusal(error))})
    yield "data: [DONE]\n\n"


def error_reply(refusal: RefusalError) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 429: {"Retry-After": "1"}}
    return JSONResponse({"error": error_fields(refusal)}, refusal.status, headers.get(refusal.status))


def error_fields(refusal: RefusalError) -> dict[str, Any]:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    return {"message": printable(str(refusal)), "type": kind, "param": refusal.parameter, "code": refusal.code}


def _event(fields: dict[str, Any]) -> str:
    return f"data: {json_line(fields)}\n\n"


def _summary(transcript: Transcript, upload: Upload) -> dict[str, Any]:
    fields: dict[str, Any] = {"text": transcript.text, "languages": languages_of(transcript.segments)}
    if transcript.damage:
        fields["damage"] = transcript.damage
    if "subtitles" in upload.include:
        fields |= {"srt": render(transcript, "srt"), "vtt": render(transcript, "vtt")}
    if "logprobs" in upload.include:
        fields["logprobs"] = logprobs_of(transcript.segments)
    return fields


def languages_of(segments: Iterable[Segment]) -> list[dict[str, str]]:
    return [{"code": code} for code in dict.fromkeys(segment.language for segment in segments) if code]


def logprobs_of(segments: Iterable[Segment]) -> list[dict[str, Any]]:
    tokens = (token for segment in segments for token in segment.tokens)
    return [{"token": token.text, "bytes": list(token.text.encode()), "logprob": token.logprob} for token in tokens]


def _spoken_by(index: int, segment: Segment) -> dict[str, Any]:
    return {
        "type": "transcript.text.segment",
        "id": f"seg_{index}",
        "start": rounded(segment.start),
        "end": rounded(segment.end),
        "speaker": "unknown" if segment.speaker is None else chr(ord("A") + segment.speaker),
        "text": segment.text,
    }


def _details(transcript: Transcript, upload: Upload) -> dict[str, Any]:
    language = "en" if upload.translate else transcript.language
    fields: dict[str, Any] = {"language": language_name(language) if language else "unknown"}
    fields["segments"] = [_segment_details(index, segment) for index, segment in enumerate(transcript.segments)]
    if "word" in upload.granularities:
        words = transcript.words
        fields["words"] = [{"word": w.text, "start": rounded(w.start), "end": rounded(w.end)} for w in words]
    return fields


def _segment_details(index: int, segment: Segment) -> dict[str, Any]:
    text = segment.text.encode()
    return {
        "id": index,
        "seek": round(100 * segment.start),
        "start": rounded(segment.start),
        "end": rounded(segment.end),
        "text": segment.text,
        "tokens": [token.id for token in segment.tokens],
        "temperature": 0.0,
        "avg_logprob": fmean([token.logprob for token in segment.tokens] or [0.0]),
        "compression_ratio": len(text) / len(zlib.compress(text)),
        "no_speech_prob": 0.0,  # Clients require it, to drop silent segments, and those are gone already.
    }
