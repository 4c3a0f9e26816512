"""What a server accepts, and how it refuses the rest."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from stapes.errors import ArgumentError, AudioError, StapesError

_log = logging.getLogger("stapes")


@dataclass(frozen=True, slots=True)
class Limits:
    upload_megabytes: int = 1024
    audio_minutes: float = 360
    idle_seconds: float = 60
    """How long a client may send nothing while the server waits for it."""
    requests: int = 64
    """How many each server handles at once."""

    def check_size(self, n_bytes: int) -> None:
        if n_bytes > self.upload_megabytes * 2**20:
            message = f"the upload is over {self.upload_megabytes} MB; compress it, or raise --max-megabytes"
            raise RefusalError(413, "upload_too_large", message)

    def check_length(self, seconds: float) -> None:
        if seconds > 60 * self.audio_minutes:
            message = f"the audio is longer than {self.audio_minutes:g} minutes; split it, or raise --max-minutes"
            raise RefusalError(413, "audio_too_long", message)

    def idle(self) -> "RefusalError":
        return RefusalError(
            408, "idle", f"nothing arrived for {self.idle_seconds:g} s; keep sending, or raise --idle-seconds"
        )


class Admission:
    """Counts the clients of one protocol, and turns away those over the limit."""

    def __init__(self, limits: Limits) -> None:
        self._most_clients = limits.requests
        self.clients = 0

    @contextmanager
    def admit(self) -> Iterator[None]:
        if self.clients >= self._most_clients:
            message = f"the server is busy with {self.clients} requests; try again, or raise --max-requests"
            raise RefusalError(429, "busy", message)
        self.clients += 1
        try:
            yield
        finally:
            self.clients -= 1


class RefusalError(StapesError):
    """Why a request is not served: an HTTP status, a word for programs and a sentence for people."""

    def __init__(self, status: int, code: str, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.parameter = parameter


def invalid(parameter: str, message: str) -> RefusalError:
    return RefusalError(400, "invalid_value", message, parameter)


def as_refusal(error: Exception) -> RefusalError:
    """What to tell the client. The server's own faults, which may name its files, go only to its log."""
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, AudioError | ArgumentError):
        return RefusalError(400, "invalid_audio" if isinstance(error, AudioError) else "invalid_value", str(error))
    _log.error("a request failed: %s", error, exc_info=None if isinstance(error, StapesError) else error)
    return RefusalError(500, "server_error", "the server failed; its log says why")
