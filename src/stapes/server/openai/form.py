"""Receiving and checking a request's form."""

import asyncio
import re
from dataclasses import dataclass
from typing import Any, BinaryIO

from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.types import Message

from stapes.server.limits import Limits, RefusalError, invalid
from stapes.server.service import Service

FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")

_STREAMED_FORMATS = ("json", "text", "diarized_json")
_OPENAI_MODEL = re.compile(r"whisper-1|gpt-.*transcribe.*|gpt-realtime.*")
_MOST_FIELD_BYTES = 2**16


@dataclass(frozen=True, slots=True)
class Upload:
    """What a client asks for. `temperature` and `chunking_strategy` are accepted and have no effect."""

    file: BinaryIO
    translate: bool
    format: str
    stream: bool
    languages: list[str]
    prompt: str
    keywords: list[str]
    granularities: list[str]
    include: list[str]

    def arguments(self, service: Service) -> dict[str, Any]:
        arguments = service.arguments(self.languages, self.keywords, self.prompt)
        if self.translate:
            arguments["translate_to"] = "en"
        if self.format == "diarized_json":
            arguments["diarizer"] = service.diarizer
        if "word" in self.granularities:
            arguments["word_times"] = True  # So that a model which has none refuses.
        return arguments


async def receive_form(request: Request, limits: Limits) -> FormData:
    """The upload is spooled to a temporary file with no name. The caller closes the form."""
    limits.check_size(int(request.headers.get("content-length", 0)))
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise invalid("file", "send the file and the model's name as multipart/form-data")
    try:
        limited = Request(request.scope, _LimitedBody(request, limits).receive)
        return await limited.form(max_files=1, max_part_size=_MOST_FIELD_BYTES)
    except FormParserError as error:  # Older versions of Starlette let it through.
        raise RefusalError(400, "invalid_form", f"the body is not a valid form: {error}") from error


class _LimitedBody:
    def __init__(self, request: Request, limits: Limits) -> None:
        self._request = request
        self._limits = limits
        self._n_bytes = 0

    async def receive(self) -> Message:
        try:
            async with asyncio.timeout(self._limits.idle_seconds):
                part = await self._request.receive()
        except TimeoutError:
            raise self._limits.idle() from None
        self._n_bytes += len(part.get("body", b""))
        self._limits.check_size(self._n_bytes)
        return part


def read_upload(form: FormData, service: Service, *, translate: bool) -> Upload:
    file = form.get("file")
    if not isinstance(file, UploadFile):
        raise invalid("file", "the form has no file; send the recording itself, as curl does with -F file=@talk.mp3")
    for model in _texts(form, "model"):
        check_model(model, service)
    for name in ("known_speaker_names", "known_speaker_references"):
        if _texts(form, name):
            raise invalid(name, f"{name} is not supported; speakers are lettered in the order in which they speak")
    response_format = (_choices(form, "response_format", *FORMATS) or ["json"])[-1]
    stream = "true" in _choices(form, "stream", "true", "false")
    if stream and response_format not in _STREAMED_FORMATS and "whisper-1" not in _texts(form, "model"):
        raise invalid("stream", f"{response_format} cannot be streamed; use json, text or diarized_json")
    upload = Upload(
        file=file.file,
        translate=translate,
        format=response_format,
        stream=stream and response_format in _STREAMED_FORMATS,  # OpenAI ignores it for whisper-1.
        languages=_texts(form, "language") or _texts(form, "languages"),
        prompt=" ".join(_texts(form, "prompt")),
        keywords=_texts(form, "keywords"),
        granularities=_choices(form, "timestamp_granularities", "word", "segment"),
        include=_choices(form, "include", "logprobs", "subtitles"),
    )
    if upload.granularities and upload.format != "verbose_json":
        raise invalid("timestamp_granularities", "timestamp_granularities needs response_format=verbose_json")
    if upload.format == "diarized_json" and service.diarizer is None:
        raise invalid("response_format", "diarized_json needs a server that was started with --speakers")
    return upload


def _texts(form: FormData, name: str) -> list[str]:
    return [value for value in form.getlist(name) + form.getlist(f"{name}[]") if isinstance(value, str) and value]


def _choices(form: FormData, name: str, *allowed: str) -> list[str]:
    for value in _texts(form, name):
        if value.lower() not in allowed:
            raise invalid(name, f"{name} must be one of {', '.join(allowed)}, not {value[:40]!r}")
    return [value.lower() for value in _texts(form, name)]


def check_model(name: str, service: Service) -> None:
    """OpenAI's own names mean the loaded model. No name ever loads one."""
    if not service.answers_to(name) and not _OPENAI_MODEL.fullmatch(name):
        message = f"this server has no model {name[:80]!r}; ask for {service.name!r} or 'whisper-1'"
        raise RefusalError(404, "model_not_found", message, "model")
