"""The routes that take a file: /v1/audio/transcriptions and /v1/audio/translations."""

from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from stapes.audio.recording import Recording
from stapes.pipeline.transcription import Transcription
from stapes.results import Segment
from stapes.server.jobs import Job
from stapes.server.limits import Admission
from stapes.server.openai.form import Upload, read_upload, receive_form
from stapes.server.openai.replies import events, reply
from stapes.server.service import Service


class UploadEndpoint:
    """Plain ASGI, because the file and the client's place must be held until a streamed reply has ended."""

    def __init__(self, service: Service, admission: Admission, *, translate: bool) -> None:
        self._service = service
        self._admission = admission
        self._translate = translate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        with self._service.job(scope["path"], request.client) as job, self._admission.admit():
            form = await receive_form(request, self._service.limits)
            try:
                upload = read_upload(form, self._service, translate=self._translate)
                response = await _Decoding(self._service, job, upload).respond(request)
                await response(scope, receive, send)
            finally:
                await form.close()


class _Decoding:
    def __init__(self, service: Service, job: Job, upload: Upload) -> None:
        self._service = service
        self._job = job
        self._upload = upload

    async def respond(self, request: Request) -> Response:
        transcription, first = await self._job.run(self._begin)
        if self._upload.stream:
            body = events(self._segments(transcription, first), transcription, self._upload)
            return StreamingResponse(body, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
        while await self._step(transcription) is not None:
            if await request.is_disconnected():
                raise ClientDisconnect
        return await self._job.run(reply, transcription.result(), self._upload)

    def _begin(self) -> tuple[Transcription, list[Segment]]:
        """Take the first step too, so that what is not audio, or is too long, is refused before a reply starts."""
        recording = Recording(self._upload.file, progress=self._note_progress)
        transcription = self._service.recognizer.begin(recording, **self._upload.arguments(self._service))
        return transcription, next(transcription.steps) + next(transcription.steps, [])

    def _note_progress(self, done: float, total: float | None) -> None:
        self._job.audio_seconds = done
        self._service.limits.check_length(total or done)

    async def _step(self, transcription: Transcription) -> list[Segment] | None:
        segments: list[Segment] | None = await self._job.run(next, transcription.steps, None)
        if segments is None:
            self._job.outcome = "done"
        return segments

    async def _segments(self, transcription: Transcription, segments: list[Segment] | None) -> AsyncIterator[Segment]:
        while segments is not None:
            for segment in segments:
                yield segment
            segments = await self._step(transcription)
