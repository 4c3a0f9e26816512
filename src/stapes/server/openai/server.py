"""Running the application on uvicorn, within an event loop that the Wyoming server may share."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from stapes.server.openai.access import Access
from stapes.server.openai.app import make_app
from stapes.server.openai.realtime.connection import MAX_EVENT_BYTES
from stapes.server.service import Service
from stapes.server.sockets import address_of, is_public, listen_on

API_KEY_VARIABLE = "STAPES_API_KEY"
_SHUTDOWN_SECONDS = 5
_MOST_UNSENT_BYTES = 8 * 2**20
_log = logging.getLogger("stapes")


@asynccontextmanager
async def serving(service: Service, host: str, port: int, access: Access) -> AsyncIterator[str]:
    """Serve within the block, and give the base URL for clients."""
    with listen_on(host, port) as listener:
        if is_public(listener) and not access.api_key:
            _log.warning("anyone who can reach this port may use it; set %s to require a key", API_KEY_VARIABLE)
        config = uvicorn.Config(
            make_app(service, access),
            http=_ClosingWhenIdle,
            timeout_keep_alive=math.ceil(service.limits.idle_seconds),
            ws=_BoundedWebSocket,
            ws_max_size=min(MAX_EVENT_BYTES, service.limits.upload_megabytes * 2**20),
            ws_per_message_deflate=False,
            ws_ping_interval=None,  # The answer would wait behind a backlog of audio; the idle limit does this job.
            lifespan="off",
            log_config=None,
            log_level="critical",  # The application logs its own faults; a client's mistakes are no news.
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = _Server(config)
        running = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{address_of(listener)}/v1"
        finally:
            server.should_exit = True
            await running


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # The command handles them, for both servers.


class _ClosingWhenIdle(H11Protocol):
    """uvicorn itself waits for ever for a request's headers, and for a client that has stopped reading."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._watch()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _idle_state(self) -> tuple[object, int] | None:
        """None while the server is at work; otherwise something that changes when the client makes progress."""
        unsent = self.transport.get_write_buffer_size()
        upgraded = self.transport.get_protocol() is not self
        at_work = upgraded or (self.cycle and not self.cycle.response_complete)
        return None if at_work and not unsent else (self.cycle, unsent)

    def _watch(self, before: tuple[object, int] | None = None) -> None:
        if self.transport.is_closing() and not self.transport.get_write_buffer_size():
            return  # After an upgrade to a WebSocket, `connection_lost` goes to that protocol.
        now = self._idle_state()
        if now is not None and now == before:
            self.transport.abort()
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._watch, now)


class _BoundedWebSocket(WebSocketsSansIOProtocol):
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # The parser is in a cycle, which would keep megabytes of the last frame until the next garbage collection.
        self.conn.parser.close()
        self.conn.reader.discard()

    def data_received(self, data: bytes) -> None:
        """uvicorn answers every ping, even while the client reads none of the answers."""
        super().data_received(data)
        if self.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:
            self.transport.abort()
