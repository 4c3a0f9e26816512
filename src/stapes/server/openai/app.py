"""The ASGI application."""

import time
from collections.abc import AsyncIterator
from secrets import compare_digest
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from stapes.audio.recording import Recording
from stapes.errors import StapesError
from stapes.recognizer import Transcription
from stapes.results import Segment
from stapes.server.limits import RefusalError
from stapes.server.openai.form import Order, check_model, read_order, receive_form
from stapes.server.openai.replies import error_reply, events, reply
from stapes.server.service import Service, Workers, as_refusal


def make_app(service: Service, workers: Workers, api_key: str | None = None) -> Starlette:
    started = int(time.time())

    def model_fields(name: str) -> dict[str, Any]:
        return {"id": name, "object": "model", "created": started, "owned_by": "stapes"}

    async def health(_: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": workers.clients})

    async def models(request: Request) -> Response:
        _check_key(request, api_key)
        return JSONResponse({"object": "list", "data": [model_fields(service.name), model_fields("whisper-1")]})

    async def model(request: Request) -> Response:
        _check_key(request, api_key)
        check_model(request.path_params["name"], service)
        return JSONResponse(model_fields(request.path_params["name"]))

    routes = [
        Route("/health", health),
        Route("/v1/models", models),
        Route("/v1/models/{name:path}", model),
        Route("/v1/audio/transcriptions", _AudioEndpoint(service, workers, api_key, False), methods=["POST"]),
        Route("/v1/audio/translations", _AudioEndpoint(service, workers, api_key, True), methods=["POST"]),
    ]
    handled = (StapesError, HTTPException, ClientDisconnect, Exception)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _explain))


class _AudioEndpoint:
    """Plain ASGI, because the upload and the client's place must be held until a streamed reply has ended."""

    def __init__(self, service: Service, workers: Workers, api_key: str | None, translate: bool) -> None:
        self._service = service
        self._workers = workers
        self._api_key = api_key
        self._translate = translate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        _check_key(request, self._api_key)
        with self._workers.admit():
            form = await receive_form(request, self._service.limits)
            try:
                response = await self._respond(request, read_order(form, self._service, translate=self._translate))
                await response(scope, receive, send)
            finally:
                await form.close()

    async def _respond(self, request: Request, order: Order) -> Response:
        transcription, segments = await self._workers.run(self._begin, order)
        if order.stream:
            body = events(self._segments(transcription, segments), transcription.result, order)
            return StreamingResponse(body, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
        while await self._workers.run(next, transcription.steps, None) is not None:
            if await request.is_disconnected():
                raise ClientDisconnect
        return await self._workers.run(reply, transcription.result(), order)

    def _begin(self, order: Order) -> tuple[Transcription, list[Segment]]:
        """Take the first step too, so that what is not audio, or is too long, is refused before a reply starts."""
        limits = self._service.limits
        recording = Recording(order.file, progress=lambda done, total: limits.check_length(total or done))
        transcription = self._service.recognizer.begin(recording, **order.arguments(self._service))
        return transcription, next(transcription.steps) + next(transcription.steps, [])

    async def _segments(self, transcription: Transcription, segments: list[Segment] | None) -> AsyncIterator[Segment]:
        while segments is not None:
            for segment in segments:
                yield segment
            segments = await self._workers.run(next, transcription.steps, None)


def _check_key(request: Request, api_key: str | None) -> None:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if api_key and not (scheme.lower() == "bearer" and compare_digest(given.encode("latin-1"), api_key.encode())):
        raise RefusalError(401, "invalid_api_key", "send the server's API key as 'Authorization: Bearer KEY'")


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        misdirected = error.status_code == 404 and not request.url.path.startswith("/v1")
        remedy = "; the base URL must end in /v1" if misdirected else ""
        error = RefusalError(error.status_code, "invalid_request", f"{request.url.path}: {error.detail}{remedy}")
    elif isinstance(error, ClientDisconnect):
        error = RefusalError(400, "disconnected", "the client has left")
    return error_reply(as_refusal(error))
