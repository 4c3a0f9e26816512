import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

import stapes
from stapes.server.limits import Limits
from stapes.server.service import Service
from stapes.server.wyoming import discovery
from stapes.server.wyoming.server import WyomingServer

from support import STREAMING_MODEL


@pytest.mark.parametrize("asked", [True, False])
def test_the_server_is_announced_only_when_asked_and_only_while_it_serves(asked, monkeypatch):
    announced = []

    @asynccontextmanager
    async def network(interfaces):
        async def register(service, **_):
            announced.append((interfaces, service.type, service.parsed_addresses(), service.port))

        yield SimpleNamespace(async_register_service=register)
        announced.clear()

    async def serve():
        service = Service(stapes.load(STREAMING_MODEL), "small", {}, Limits())
        server = WyomingServer(service, end_turn=False, endpoint_silence=None, zeroconf=asked)
        async with server.serving("tcp://127.0.0.1:0", print) as address:
            port = int(address.rpartition(":")[2])
            assert announced == [(["127.0.0.1"], "_wyoming._tcp.local.", ["127.0.0.1"], port)] * asked

    monkeypatch.setattr(discovery, "AsyncZeroconf", network)
    asyncio.run(serve())
    assert announced == []
