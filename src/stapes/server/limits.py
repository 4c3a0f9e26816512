"""What a server accepts."""

from dataclasses import dataclass

from stapes.errors import StapesError


@dataclass(frozen=True, slots=True)
class Limits:
    upload_megabytes: int = 1024
    audio_minutes: float = 360
    idle_seconds: float = 60
    """How long a client may send nothing while the server waits for it."""
    requests: int = 64
    """How many each server handles at once."""

    def check_length(self, seconds: float) -> None:
        if seconds > 60 * self.audio_minutes:
            message = f"the audio is longer than {self.audio_minutes:g} minutes; split it, or raise --max-minutes"
            raise RefusalError(413, "audio_too_long", message)

    def idle(self) -> "RefusalError":
        return RefusalError(408, "idle", f"nothing arrived for {self.idle_seconds:g} s")


class RefusalError(StapesError):
    """Why a request is not served: an HTTP status, a word for programs and a sentence for people."""

    def __init__(self, status: int, code: str, message: str, parameter: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.parameter = parameter
