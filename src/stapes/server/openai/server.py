"""Running the application on uvicorn, within an event loop that the Wyoming server may share."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from stapes.server.openai.access import Access
from stapes.server.openai.app import make_app
from stapes.server.service import Service
from stapes.server.sockets import address_of, is_public, listen_on

API_KEY_VARIABLE = "STAPES_API_KEY"
_SHUTDOWN_SECONDS = 5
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
            ws="none",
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
        at_work = self.cycle and not self.cycle.response_complete and not unsent
        return None if at_work else (self.cycle, unsent)

    def _watch(self, before: tuple[object, int] | None = None) -> None:
        now = self._idle_state()
        if now is not None and now == before:
            self.transport.abort()
        self._timer = self.loop.call_later(self.timeout_keep_alive, self._watch, now)
