"""The decoding that one request needs, and its line in the log."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor
from time import perf_counter
from typing import Any, Self, TypeVar

from stapes.errors import ArgumentError, AudioError
from stapes.server.limits import RefusalError, as_refusal

Result = TypeVar("Result")

UNFINISHED = "unfinished"
_log = logging.getLogger("stapes")


class Job:
    """Leaving its `with` block logs how much audio there was and how long it took, but none of the words."""

    def __init__(self, threads: Executor, route: str, address: tuple[Any, ...] | None) -> None:
        self._threads = threads
        self._name = f"{route} from {address[0]}" if address else route
        self._decoding_seconds = 0.0
        self.audio_seconds = 0.0
        self.outcome = UNFINISHED

    async def run(self, step: Callable[..., Result], *arguments: Any) -> Result:
        """Steps are short and run in the order of arrival, so no client waits for another's long file."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._timed, step, *arguments)

    def _timed(self, step: Callable[..., Result], *arguments: Any) -> Result:
        started = perf_counter()
        try:
            return step(*arguments)
        finally:
            self._decoding_seconds += perf_counter() - started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, RefusalError | AudioError | ArgumentError):
            self.outcome = as_refusal(error).code
        times = f"{self.audio_seconds:.1f} s of audio in {self._decoding_seconds:.2f} s"
        _log.info("%s: %s, %s", self._name, self.outcome, times)
