"""The listening socket, and the conversation on each connection."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, nullcontext, suppress
from pathlib import Path
from urllib.parse import urlsplit

from wyoming.error import Error
from wyoming.event import Event, Eventable, async_get_stdin, async_get_stdout, async_write_event
from wyoming.info import AsrModel, AsrProgram, Attribution, Info
from wyoming.ping import Pong

from stapes._version import __version__
from stapes.errors import ArgumentError
from stapes.server.limits import Admission, as_refusal
from stapes.server.service import Service
from stapes.server.sockets import LOOPBACK, address_of, is_public, listen_on, listening_at
from stapes.server.wyoming.events import field, malformed, read_event
from stapes.server.wyoming.utterance import PcmFormat, Utterance

_USUAL_PORT = 10300
_NO_REQUEST = Event("transcribe")
_PARTING_SECONDS = 2.0
_log = logging.getLogger("stapes")


class WyomingServer:
    """With `end_turn`, the transcript is sent at the first pause of `endpoint_silence`, not at `audio-stop`."""

    def __init__(self, service: Service, *, end_turn: bool, endpoint_silence: float | None, zeroconf: bool) -> None:
        self._zeroconf = zeroconf
        self.service = service
        self.end_turn = end_turn
        self.endpoint_silence = endpoint_silence
        self.info = _describe(service, end_turn)
        self.admission = Admission(service.limits)
        self._connections: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def serving(self, uri: str, on_end_of_input: Callable[[], object]) -> AsyncIterator[str]:
        """Serve `tcp://HOST:PORT`, `unix://PATH` or `stdio://` within the block, and give the address in use."""
        try:
            if uri == "stdio://":
                task = self._accept(*await _standard_streams(), patient=True)
                task.add_done_callback(lambda _: on_end_of_input())
                yield uri
            elif uri.startswith("unix://") and (path := uri.removeprefix("unix://")):
                with (
                    listening_at(Path(path)) as listener,
                    closing(await asyncio.start_unix_server(self._accept, sock=listener)),
                ):
                    yield uri
            else:
                listener = listen_on(*_tcp_address(uri))
                if is_public(listener):
                    _log.warning("Wyoming has no authentication, so keep this port within a network that you trust")
                with closing(await asyncio.start_server(self._accept, sock=listener)):
                    async with _announcing(listener) if self._zeroconf else nullcontext():
                        yield f"tcp://{address_of(listener)}"
        finally:
            for task in self._connections:
                task.cancel()

    def _accept(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, patient: bool = False
    ) -> asyncio.Task[None]:
        idle_seconds = None if patient else self.service.limits.idle_seconds
        task = asyncio.create_task(_Connection(self, reader, writer, idle_seconds).run())
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        return task


class _Connection:
    def __init__(
        self,
        server: WyomingServer,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        idle_seconds: float | None,
    ) -> None:
        self._server = server
        self._reader = reader
        self._writer = writer
        self._idle_seconds = idle_seconds
        self._request = _NO_REQUEST
        self._utterance: Utterance | None = None
        self._answering: asyncio.Task[None] | None = None

    async def run(self) -> None:
        with closing(self._writer):
            try:
                with self._server.admission.admit():
                    async with asyncio.TaskGroup() as tasks:
                        while event := await self._next_event():
                            await self._handle(event, tasks)
                        # A client that has finished speaking may close its half and still wait for the reply.
                        if self._utterance and self._answering and not self._utterance.stopped:
                            self._answering.cancel()
            except* ConnectionError:
                pass
            except* Exception as errors:
                await self._refuse(errors.exceptions[0])
            finally:
                self._utterance = self._answering = None  # Frees the stream now; a failed task refers back here.

    async def _next_event(self) -> Event | None:
        try:
            async with asyncio.timeout(None) as self._deadline:
                self._start_idle_clock()
                return await read_event(self._reader)
        except TimeoutError:
            raise self._server.service.limits.idle() from None

    def _start_idle_clock(self, _answered: object = None) -> None:
        """A client that waits for its transcript is not idle, so then the clock starts with the reply."""
        waiting = self._utterance and self._utterance.stopped and self._answering and not self._answering.done()
        if self._idle_seconds and not waiting:
            with suppress(RuntimeError):  # No read is under way; the next starts its own clock.
                self._deadline.reschedule(asyncio.get_running_loop().time() + self._idle_seconds)

    async def _handle(self, event: Event, tasks: asyncio.TaskGroup) -> None:
        match event.type:
            case "describe":
                await self._send(self._server.info)
            case "ping":
                await self._send(Pong(field(event, "text", str)))
            case "transcribe":
                self._request = event
            case "audio-start":
                await self._begin(PcmFormat.of(event), tasks)
            case "audio-chunk":
                audio_format = PcmFormat.of(event)
                utterance = self._open_utterance() or await self._begin(audio_format, tasks)
                if audio_format != utterance.format:
                    raise malformed("the rate, width and channels may not change within an utterance")
                await utterance.add(event.payload or b"")
            case "audio-stop":
                (self._open_utterance() or await self._begin(PcmFormat(16_000, 2, 1), tasks)).stop()

    def _open_utterance(self) -> Utterance | None:
        return self._utterance if self._utterance and not self._utterance.stopped else None

    async def _begin(self, audio_format: PcmFormat, tasks: asyncio.TaskGroup) -> Utterance:
        if self._answering:
            if self._open_utterance():
                self._answering.cancel()  # The client starts over.
            await asyncio.wait([self._answering])
        server = self._server
        self._utterance = Utterance(
            self._request, audio_format, server.service, server.end_turn, server.endpoint_silence
        )
        self._request = _NO_REQUEST
        self._answering = tasks.create_task(self._answer(self._utterance))
        self._answering.add_done_callback(self._start_idle_clock)
        return self._utterance

    async def _answer(self, utterance: Utterance) -> None:
        with self._server.service.job("Wyoming", self._writer.get_extra_info("peername")) as job:
            async for replies in utterance.replies(job):
                await self._send(*replies)

    async def _send(self, *replies: Eventable) -> None:
        try:
            async with asyncio.timeout(self._idle_seconds):
                for reply in replies:
                    await async_write_event(reply.event(), self._writer)
        except TimeoutError:
            self._writer.transport.abort()
            raise ConnectionAbortedError("the client has stopped reading") from None

    async def _refuse(self, error: Exception) -> None:
        refusal = as_refusal(error)
        if refusal.status not in (408, 500):
            _log.warning("refused a Wyoming client: %s", refusal)  # Home Assistant shows only that it failed.
        with suppress(OSError):
            await self._send(Error(str(refusal), refusal.code))
            # Closing with audio unread would reset the connection, and the client might never see the error.
            self._writer.write_eof()
            async with asyncio.timeout(_PARTING_SECONDS):
                while await self._reader.read(2**16):
                    pass


def _announcing(listener: socket.socket) -> AbstractAsyncContextManager[None]:
    from stapes.server.wyoming.discovery import announcing  # zeroconf takes a while to import.

    return announcing(listener)


def _describe(service: Service, end_turn: bool) -> Info:
    credit = Attribution("stapes", "")
    if listing := service.listing:
        credit = Attribution(listing.repository.partition("/")[0], f"https://huggingface.co/{listing.repository}")
    model = AsrModel(service.name, credit, True, service.name, None, service.languages)
    program = AsrProgram(
        name="stapes",
        attribution=Attribution("stapes", ""),
        installed=True,
        description="Speech to text on small CPUs",
        version=__version__,
        models=[model],
        supports_transcript_streaming=True,
        requires_external_vad=not end_turn,
    )
    return Info(asr=[program])


async def _standard_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    try:
        return await async_get_stdin(), await async_get_stdout()
    except ValueError as error:
        raise ArgumentError("stdio:// needs standard input and output to be pipes or sockets, not files") from error


def _tcp_address(uri: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(uri)
        if parts.scheme == "tcp" and uri.startswith("tcp://"):
            return parts.hostname or LOOPBACK, _USUAL_PORT if parts.port is None else parts.port
    raise ArgumentError(f"a Wyoming address is tcp://HOST:PORT, unix://PATH or stdio://, not {uri!r}")
