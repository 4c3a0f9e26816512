"""A client's WebSocket: its events in order, within the server's limits."""

import asyncio
import json
from base64 import b64decode
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

from starlette.status import WS_1001_GOING_AWAY, WS_1008_POLICY_VIOLATION
from starlette.types import Message, Receive, Scope, Send
from starlette.websockets import WebSocket, WebSocketDisconnect

from stapes.errors import ArgumentError
from stapes.server.backlog import Backlog
from stapes.server.jobs import UNFINISHED, Job
from stapes.server.limits import Admission, RefusalError, as_refusal, invalid
from stapes.server.openai.form import check_model
from stapes.server.openai.realtime.buffer import InputBuffer
from stapes.server.openai.realtime.session import Fields
from stapes.server.openai.replies import error_fields
from stapes.server.service import Service

MAX_EVENT_BYTES = 21 * 2**20
"""OpenAI takes 15 MiB of audio in one event, which base64 makes a third larger."""
_MOST_CHARACTERS_WITHOUT_AUDIO = 2**16
_APPEND = "input_audio_buffer.append"


class RealtimeEndpoint:
    def __init__(self, service: Service, admission: Admission) -> None:
        self._service = service
        self._admission = admission

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        socket = WebSocket(scope, receive, send)
        with self._service.job(scope["path"], socket.client) as job, self._admission.admit():
            check_model(socket.query_params.get("model") or self._service.name, self._service)
            await socket.accept("realtime" if "realtime" in scope["subprotocols"] else None)
            await _Connection(socket, self._service, job).run()


class _Connection:
    """It goes on reading while a task decodes, so that a client that has fallen behind catches up in larger steps."""

    def __init__(self, socket: WebSocket, service: Service, job: Job) -> None:
        self._socket = socket
        self._limits = service.limits
        self._job = job
        self._buffer = InputBuffer(service)
        self._backlog = self._new_backlog()
        self._decoding: asyncio.Task[None] | None = None
        self._command_waits = False
        self._event_numbers = count(1)

    async def run(self) -> None:
        try:
            async with self._closing_on_error():
                await self._send({"type": "session.created", "session": self._buffer.session.fields()})
                while True:
                    await self._handle(await self._next_text())
        finally:
            if self._decoding:
                self._decoding.cancel()
                self._decoding = None  # Frees the stream now; a cancelled task refers back here.

    @asynccontextmanager
    async def _closing_on_error(self) -> AsyncIterator[None]:
        """Each task ends in this. A task group would keep the client's last event until the next garbage collection."""
        try:
            yield
        except WebSocketDisconnect:
            self._backlog.clear()
            if self._job.outcome == UNFINISHED:
                self._job.outcome = "done"
        except Exception as error:
            self._backlog.clear()
            await self._close(as_refusal(error))

    async def _next_text(self) -> str:
        """A client that waits for its audio to be decoded is not idle."""
        while True:
            waiting = self._is_decoding
            with suppress(TimeoutError):
                async with asyncio.timeout(self._limits.idle_seconds):
                    return _text_of(await self._socket.receive())
            if not waiting:
                raise self._limits.idle()

    async def _handle(self, text: str) -> None:
        event: Fields = {}
        try:
            event = _parse(text)
            if event.get("type") != _APPEND:
                return await self._command(event)
            audio = _audio_of(event)
        except (RefusalError, ArgumentError) as error:
            return await self._send(_error(as_refusal(error), event.get("event_id")))
        return await self._append(audio)

    async def _append(self, audio: bytes) -> None:
        self._job.audio_seconds += len(audio) / self._backlog.bytes_per_second
        self._limits.check_length(self._job.audio_seconds)
        await self._backlog.add(audio)
        if not self._is_decoding:
            self._decoding = asyncio.create_task(self._decode_backlog())

    async def _command(self, event: Fields) -> None:
        if self._decoding:
            self._command_waits = True
            await asyncio.wait([self._decoding])  # A command concerns all the audio before it.
            self._command_waits = False
        match event.get("type"):
            case "session.update":
                before = self._buffer.session.format
                await self._step(self._buffer.update, event.get("session"))
                if self._buffer.session.format != before:
                    self._backlog = self._new_backlog()
            case "input_audio_buffer.commit":
                await self._step(self._buffer.commit)
            case "input_audio_buffer.clear":
                self._backlog.clear()
                await self._step(self._buffer.clear)
            case kind:
                raise invalid("type", f"this server only transcribes, and has no event {kind!r:.80}")

    @property
    def _is_decoding(self) -> bool:
        return self._decoding is not None and not self._decoding.done()

    async def _decode_backlog(self) -> None:
        async with self._closing_on_error():
            while self._backlog:
                await self._step(self._buffer.append, self._backlog.take(ending=self._command_waits))

    async def _step(self, step: Callable[..., list[Fields]], *arguments: Any) -> None:
        try:
            events = await self._job.run(step, *arguments)
        except (RefusalError, ArgumentError):
            raise
        except Exception as error:
            events = self._buffer.fail(as_refusal(error))
        await self._send(*events)

    def _new_backlog(self) -> Backlog:
        return Backlog(self._buffer.session.format.rate, self._buffer.session.format.sample_bytes)

    async def _send(self, *events: Fields) -> None:
        try:
            for event in events:
                await self._socket.send_text(json.dumps({"event_id": f"event_{next(self._event_numbers)}", **event}))
        except RuntimeError:  # The other task has closed the socket, or uvicorn has, for a bad frame.
            raise WebSocketDisconnect from None

    async def _close(self, refusal: RefusalError) -> None:
        self._job.outcome = refusal.code
        with suppress(WebSocketDisconnect):
            if refusal.code == "idle":  # Agents keep spare sockets. They replace a closed one, but stop at an error.
                await self._socket.close(WS_1001_GOING_AWAY, refusal.code)
            else:
                await self._send(_error(refusal))
                await self._socket.close(WS_1008_POLICY_VIOLATION, refusal.code)


def _text_of(message: Message) -> str:
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect(message["code"])
    return message.get("text") or ""


def _parse(text: str) -> Fields:
    too_large = f"only {_APPEND} may have more than {_MOST_CHARACTERS_WITHOUT_AUDIO} characters"
    if text.count(",") > _MOST_CHARACTERS_WITHOUT_AUDIO:  # Millions of small values would take 30 times their size.
        raise RefusalError(413, "event_too_large", too_large)
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        event = None
    if not isinstance(event, dict):
        raise RefusalError(400, "invalid_json", "each event must be one JSON object, in a text frame")
    if event.get("type") != _APPEND and len(text) > _MOST_CHARACTERS_WITHOUT_AUDIO:
        raise RefusalError(413, "event_too_large", too_large)
    return event


def _audio_of(event: Fields) -> bytes:
    try:
        return b64decode(event["audio"], validate=True)
    except (KeyError, TypeError, ValueError):
        raise invalid("audio", "audio must be a string of base64") from None


def _error(refusal: RefusalError, event_id: object = None) -> Fields:
    cause = event_id if isinstance(event_id, str) else None
    return {"type": "error", "error": error_fields(refusal) | {"event_id": cause}}
