"""Messages and progress, on standard error."""

import logging
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event, Lock

from stapes.writers.display import printable

CLEAR_LINE = "\r\x1b[K"
_subject = ContextVar("subject", default="")


def say(message: str) -> None:
    """Print one line, over the progress bar or partial result if there is one."""
    sys.stderr.write(f"{CLEAR_LINE if sys.stderr.isatty() else ''}stapes: {printable(message)}\n")
    sys.stderr.flush()


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        message, subject = record.getMessage(), _subject.get()
        if subject and not message.startswith(f"{subject} "):
            message = f"{subject}: {message}"
        say(("warning: " if record.levelno >= logging.WARNING else "") + message)
        if record.exc_info:
            print(logging.Formatter().formatException(record.exc_info), file=sys.stderr)


@contextmanager
def show_log() -> Iterator[None]:
    log, handler = logging.getLogger("stapes"), _Handler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def messages_about(name: str) -> Iterator[None]:
    """Name a recording in whatever this thread logs."""
    token = _subject.set(name)
    try:
        yield
    finally:
        _subject.reset(token)


class ProgressBar:
    """One bar for a batch of recordings, which any thread may move. Outside a terminal it shows nothing."""

    def __init__(self, weights: list[int]) -> None:
        """`weights` are the recordings' shares of the work."""
        self._weights = weights
        self._done = [0.0] * len(weights)
        self._lock = Lock()
        self._bar = None
        if sys.stderr.isatty():
            from tqdm import tqdm

            layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(
                total=sum(weights), bar_format=layout, leave=False, dynamic_ncols=True, miniters=0, smoothing=0
            )

    def move(self, index: int, name: str, fraction: float) -> None:
        if self._bar is not None:
            with self._lock:
                place = f"{index + 1}/{len(self._done)} " if len(self._done) > 1 else ""
                self._bar.set_description_str(place + printable(name)[-30:], refresh=False)
                self._bar.update((fraction - self._done[index]) * self._weights[index])
                self._done[index] = fraction

    def print(self, text: str) -> None:
        """Write results to standard output, which may be the same terminal."""
        with self._lock:
            if self._bar is not None:
                self._bar.clear()
            print(text, end="", flush=True)

    def close(self) -> None:
        with self._lock:
            if self._bar is not None:
                self._bar.close()


@dataclass(frozen=True, slots=True)
class RecordingProgress:
    """The `progress` of one recording in a batch. It also ends the work once `stopping` is set."""

    bar: ProgressBar
    index: int
    name: str
    stopping: Event = field(default_factory=Event)

    def __call__(self, done: float, total: float | None) -> None:
        if self.stopping.is_set():
            raise CancelledError
        self.bar.move(self.index, self.name, done / total if total else 0.0)
