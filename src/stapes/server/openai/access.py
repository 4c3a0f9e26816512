"""Who may call the server: clients that have the key, and of web pages only its own and those that are allowed."""

import logging
import re
from dataclasses import dataclass
from secrets import compare_digest
from urllib.parse import unquote_to_bytes

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes.server.limits import RefusalError
from stapes.server.openai.replies import error_reply

_KEY_PROTOCOL = "openai-insecure-api-key."  # A browser can set no header of a WebSocket but its subprotocols.
_LOCAL_HOST = re.compile(r"([\d.]+|\[[\da-f:.]+\]|[\w-]+(\.local|\.localhost)?)(:\d+)?")
_log = logging.getLogger("stapes")


@dataclass(frozen=True, slots=True)
class Access:
    api_key: str | None = None
    origins: tuple[str, ...] = ()
    """Written as browsers send them. "*" stands for all."""

    def refusal(self, client: HTTPConnection) -> RefusalError | None:
        origin = client.headers.get("origin")
        if origin is not None and not self._allows(origin, client.headers.get("host", "")):
            message = f"pages of {origin[:200]} may not call this server unless it is started with --allow-origin"
            return RefusalError(403, "origin_not_allowed", message)
        if self.api_key and not compare_digest(_key_of(client), self.api_key.encode()):
            return RefusalError(401, "invalid_api_key", "send the server's API key as 'Authorization: Bearer KEY'")
        return None

    def _allows(self, origin: str, host: str) -> bool:
        if origin in self.origins or "*" in self.origins:
            return True
        # Any site can point its public name at this computer and so pass for our own page, but it has no key.
        return origin in (f"http://{host}", f"https://{host}") and bool(self.api_key or _LOCAL_HOST.fullmatch(host))


class AccessCheck:
    """ASGI middleware that guards everything under /v1."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/v1") and (refusal := self._access.refusal(HTTPConnection(scope))):
            _log.warning("refused a client at %s: %s", (scope["client"] or ["no address"])[0], refusal)
            await error_reply(refusal)(scope, receive, send)
        else:
            await self._app(scope, receive, send)


def _key_of(client: HTTPConnection) -> bytes:
    for protocol in client.scope.get("subprotocols", ()):
        if protocol.startswith(_KEY_PROTOCOL):
            return unquote_to_bytes(protocol.removeprefix(_KEY_PROTOCOL))
    scheme, _, key = client.headers.get("authorization", "").partition(" ")
    return key.encode("latin-1") if scheme.lower() == "bearer" else b""
