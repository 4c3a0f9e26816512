"""Reading a client's events, within limits on their size."""

import asyncio
from typing import Any, TypeVar, cast

from wyoming.event import Event, async_read_event

from stapes.server.limits import RefusalError

Value = TypeVar("Value")

MAX_PART_BYTES = 16 * 2**20
"""For an event's data and for its payload: over eight minutes of audio in one chunk."""


class _CappedReader:
    """The library reads as much as an event's header says, and takes a malformed event for the end of the stream."""

    def __init__(self, reader: asyncio.StreamReader) -> None:
        self._reader = reader
        self.at_end = False

    async def readline(self) -> bytes:
        line = await self._reader.readline()
        self.at_end = not line.endswith(b"\n")
        return line

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_PART_BYTES:
            raise RefusalError(413, "event_too_large", f"an event may carry {MAX_PART_BYTES} bytes, not {count}")
        return await self._reader.readexactly(count)


async def read_event(reader: asyncio.StreamReader) -> Event | None:
    """The next event, or None once the client has left."""
    capped = _CappedReader(reader)
    try:
        event = await async_read_event(cast(asyncio.StreamReader, capped))
    except (asyncio.IncompleteReadError, ConnectionError):
        return None
    except (AttributeError, KeyError, TypeError, RecursionError):
        event = None
    if event is None and capped.at_end:
        return None
    if event is None or not isinstance(event.data or {}, dict):
        raise malformed("each event must start with one short line of JSON that has a type")
    event.data = event.data or {}
    return event


def field(event: Event, name: str, kind: type[Value]) -> Value | None:
    value: Any = event.data.get(name)
    if value is not None and not isinstance(value, kind):
        raise malformed(f"the {name} of {event.type} must be of type {kind.__name__}")
    return value


def malformed(message: str) -> RefusalError:
    return RefusalError(400, "malformed", message)
