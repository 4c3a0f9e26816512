"""Announcing the server by zeroconf (multicast DNS), so that Home Assistant offers to add it."""

import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from stapes.errors import ArgumentError

_SERVICE_TYPE = "_wyoming._tcp.local."
_MULTICAST_DNS = ("224.0.0.251", 5353)


@asynccontextmanager
async def announcing(listener: socket.socket) -> AsyncIterator[None]:
    """Only on the network that the server listens on."""
    if listener.family != socket.AF_INET:
        raise ArgumentError("--zeroconf needs an IPv4 address, as in tcp://0.0.0.0:10300")
    host, port = listener.getsockname()
    name = f"stapes-{socket.gethostname().partition('.')[0][:40]}-{port}.{_SERVICE_TYPE}"
    async with AsyncExitStack() as stack:
        try:
            host = _own_address() if host == "0.0.0.0" else host
            zeroconf = await stack.enter_async_context(AsyncZeroconf(interfaces=[host]))
        except OSError as error:
            raise ArgumentError(f"cannot announce the server ({error}); is this computer on a network?") from error
        service = AsyncServiceInfo(_SERVICE_TYPE, name, port, parsed_addresses=[host])
        await zeroconf.async_register_service(service, allow_name_change=True)
        yield


def _own_address() -> str:
    """Connecting a datagram socket sends nothing, but has the system choose among its addresses."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(_MULTICAST_DNS)
        return str(probe.getsockname()[0])
