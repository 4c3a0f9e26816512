"""`stapes serve`: one loaded model behind OpenAI's HTTP API, the Wyoming protocol, or both."""

import os
import re
import signal
from contextlib import AsyncExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stapes.cli.options import (
    decoding_arguments,
    decoding_options,
    endpoint_option,
    load_recognizer,
    model_options,
    wants_speakers,
)
from stapes.cli.terminal import say
from stapes.errors import MissingExtraError
from stapes.server.limits import Limits

if TYPE_CHECKING:
    from stapes.server.service import Service

_USUAL_PORT = 8000
_LIMITS = Limits()
_COUNT = click.IntRange(min=1)
_AMOUNT = click.FloatRange(min=0, min_open=True)


def _as_origins(_context: click.Context, _option: click.Parameter, addresses: tuple[str, ...]) -> tuple[str, ...]:
    """Browsers send an origin in lower case, with no path and no default port."""
    origins = []
    for address in addresses:
        found = re.fullmatch(r"\*|([a-z][\w+.-]*://[^/*\s]+)(/.*)?", address.lower())
        if not found:
            raise click.BadParameter(
                f"give a site such as https://example.com or http://localhost:3000, not {address!r}"
            )
        origins.append(re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", found[1] or "*"))
    return tuple(origins)


@click.command(context_settings={"show_default": True})
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Serve OpenAI's API and a web page here.")
@click.option("--host", help="The address for --port; 0.0.0.0 lets other computers in.  [default: 127.0.0.1]")
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    callback=_as_origins,
    help="Let a site, such as https://example.com, call the server from its pages. May be repeated.",
)
@click.option("--wyoming", metavar="URI", help="Serve Home Assistant on tcp://HOST:PORT, unix://PATH or stdio://.")
@click.option("--end-turn", is_flag=True, help="Wyoming: reply when the speaker stops, without waiting for the client.")
@click.option("--zeroconf", is_flag=True, help="Wyoming: announce the server, so that Home Assistant finds it.")
@endpoint_option
@model_options()
@decoding_options
@click.option("--max-megabytes", type=_COUNT, default=_LIMITS.upload_megabytes, help="The largest upload.")
@click.option("--max-minutes", type=_AMOUNT, default=_LIMITS.audio_minutes, help="The longest audio.")
@click.option("--idle-seconds", type=_AMOUNT, default=_LIMITS.idle_seconds, help="How long a client may send nothing.")
@click.option("--max-requests", type=_COUNT, default=_LIMITS.requests, help="How many clients at once.")
def serve(**given: Any) -> None:
    """Serve a model over OpenAI's API or to Home Assistant.

    With neither --port nor --wyoming, the port is 8000. If STAPES_API_KEY is set, HTTP clients must send it.
    """
    import asyncio

    from stapes.pipeline.requests import check_request
    from stapes.server.service import Service

    if given["zeroconf"] and not (given["wyoming"] or "").startswith("tcp://"):
        raise click.UsageError("--zeroconf needs --wyoming with a tcp:// address")
    if given["wyoming"]:
        _require("wyoming", "wyoming", *(["zeroconf"] if given["zeroconf"] else []))
    elif given["end_turn"] or given["endpoint_silence"] is not None:
        raise click.UsageError("--end-turn and --endpoint-silence need --wyoming")
    elif given["port"] is None:
        given["port"] = _USUAL_PORT
    if given["port"] is not None:
        _require("http", "python_multipart", "starlette", "uvicorn", "websockets")
    elif given["host"]:
        raise click.UsageError("--host needs --port; Wyoming takes its host in the address, as in tcp://0.0.0.0:10300")
    elif given["allow_origin"]:
        raise click.UsageError("--allow-origin needs --port")
    elif wants_speakers(given):
        raise click.UsageError("--speakers needs --port, because Wyoming's transcripts have no speakers")
    check_request(live=True, endpoint_silence=given["endpoint_silence"])
    limits = Limits(given["max_megabytes"], given["max_minutes"], given["idle_seconds"], given["max_requests"])
    decoding = decoding_arguments(given)
    # Clients see the name, so a folder's path is left out of it.
    name = Path(given["model"]).resolve().name if Path(given["model"]).exists() else given["model"]
    service = Service(load_recognizer(given), name, decoding, limits)
    service.warm_up()
    asyncio.run(_serve(service, given))


async def _serve(service: "Service", given: dict[str, Any]) -> None:
    import asyncio

    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as servers:
        addresses = []
        if given["wyoming"]:
            from stapes.server.wyoming.server import WyomingServer

            wyoming = WyomingServer(
                service, **{name: given[name] for name in ("end_turn", "endpoint_silence", "zeroconf")}
            )
            addresses.append(await servers.enter_async_context(wyoming.serving(given["wyoming"], stop.set)))
        if given["port"] is not None:
            from stapes.server.openai.access import Access
            from stapes.server.openai.server import API_KEY_VARIABLE, serving
            from stapes.server.sockets import LOOPBACK

            access = Access(os.environ.get(API_KEY_VARIABLE), given["allow_origin"])
            http = serving(service, given["host"] or LOOPBACK, given["port"], access)
            addresses.append(await servers.enter_async_context(http))
        say(f"serving {service.name} on {' and '.join(addresses)}")
        await stop.wait()


def _require(extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise MissingExtraError(f"this server needs more packages: pip install 'stapes[{extra}]'")
