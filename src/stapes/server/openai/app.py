"""The ASGI application: its routes, and the small ones' replies."""

import time
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from stapes.errors import StapesError
from stapes.server.limits import Admission, RefusalError, as_refusal
from stapes.server.openai.access import Access, AccessCheck
from stapes.server.openai.form import check_model
from stapes.server.openai.realtime.connection import RealtimeEndpoint
from stapes.server.openai.replies import error_reply
from stapes.server.openai.uploads import UploadEndpoint
from stapes.server.service import Service

_PAGE = Path(__file__).parent.parent / "page"


def make_app(service: Service, access: Access) -> ASGIApp:
    admission = Admission(service.limits)
    status = _Status(service, admission)
    routes = [
        Route("/", _page),
        Mount("/page", StaticFiles(directory=_PAGE)),
        Route("/health", status.health),
        Route("/v1/models", status.models),
        Route("/v1/models/{name:path}", status.model),
        Route("/v1/audio/transcriptions", UploadEndpoint(service, admission, translate=False), methods=["POST"]),
        Route("/v1/audio/translations", UploadEndpoint(service, admission, translate=True), methods=["POST"]),
        WebSocketRoute("/v1/realtime", RealtimeEndpoint(service, admission)),
    ]
    handlers = dict.fromkeys((StapesError, HTTPException, ClientDisconnect, Exception), _explain)
    app = Starlette(routes=routes, middleware=[Middleware(AccessCheck, access)], exception_handlers=handlers)
    # This goes around the whole, so that an allowed page can read the reply to a fault of the server's too.
    return CORSMiddleware(app, access.origins, ["GET", "POST"], allow_headers=["*"], expose_headers=["Stapes-Damage"])


async def _page(_: Request) -> Response:
    return FileResponse(_PAGE / "index.html")


class _Status:
    def __init__(self, service: Service, admission: Admission) -> None:
        self._service = service
        self._admission = admission
        self._started = int(time.time())

    async def health(self, _: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": self._admission.clients})

    async def models(self, _: Request) -> Response:
        return JSONResponse({"object": "list", "data": [self._fields(self._service.name), self._fields("whisper-1")]})

    async def model(self, request: Request) -> Response:
        check_model(request.path_params["name"], self._service)
        return JSONResponse(self._fields(request.path_params["name"]))

    def _fields(self, name: str) -> dict[str, Any]:
        fields = {"id": name, "object": "model", "created": self._started, "owned_by": "stapes"}
        return fields | {"languages": self._service.languages}


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        misdirected = error.status_code == 404 and not request.url.path.startswith("/v1")
        remedy = "; the base URL must end in /v1" if misdirected else ""
        error = RefusalError(error.status_code, "invalid_request", f"{request.url.path}: {error.detail}{remedy}")
    elif isinstance(error, ClientDisconnect):
        error = RefusalError(400, "disconnected", "the client has left")
    return error_reply(as_refusal(error))
