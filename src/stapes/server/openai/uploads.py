"""The routes that take a file: /v1/audio/transcriptions and /v1/audio/translations."""

from collections.abc import AsyncIterator

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from stapes.audio.recording import Recording
from stapes.recognizer import Transcription
from stapes.results import Segment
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
        with self._admission.admit():
            form = await receive_form(request, self._service.limits)
            try:
                response = await self._respond(request, read_upload(form, self._service, translate=self._translate))
                await response(scope, receive, send)
            finally:
                await form.close()

    async def _respond(self, request: Request, upload: Upload) -> Response:
        transcription, segments = await self._service.run(self._begin, upload)
        if upload.stream:
            body = events(self._segments(transcription, segments), transcription.result, upload)
            return StreamingResponse(body, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
        while await self._service.run(next, transcription.steps, None) is not None:
            if await request.is_disconnected():
                raise ClientDisconnect
        return await self._service.run(reply, transcription.result(), upload)

    def _begin(self, upload: Upload) -> tuple[Transcription, list[Segment]]:
        """Take the first step too, so that what is not audio, or is too long, is refused before a reply starts."""
        recording = Recording(upload.file, progress=self._check_length)
        transcription = self._service.recognizer.begin(recording, **upload.arguments(self._service))
        return transcription, next(transcription.steps) + next(transcription.steps, [])

    def _check_length(self, done: float, total: float | None) -> None:
        self._service.limits.check_length(total or done)

    async def _segments(self, transcription: Transcription, segments: list[Segment] | None) -> AsyncIterator[Segment]:
        while segments is not None:
            for segment in segments:
                yield segment
            segments = await self._service.run(next, transcription.steps, None)
