"""Who may call the server."""

from secrets import compare_digest

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from stapes.server.limits import RefusalError
from stapes.server.openai.replies import error_reply


class AccessCheck:
    """ASGI middleware that guards everything under /v1."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = api_key

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(HTTPConnection(scope)) if scope["path"].startswith("/v1") else None
        await (error_reply(refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, client: HTTPConnection) -> RefusalError | None:
        if self._api_key and not compare_digest(_key_of(client), self._api_key.encode()):
            return RefusalError(401, "invalid_api_key", "send the server's API key as 'Authorization: Bearer KEY'")
        return None


def _key_of(client: HTTPConnection) -> bytes:
    scheme, _, key = client.headers.get("authorization", "").partition(" ")
    return key.encode("latin-1") if scheme.lower() == "bearer" else b""
