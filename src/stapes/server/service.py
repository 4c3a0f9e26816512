"""What the two servers have in common: the model, its arguments, and the threads that decode."""

import asyncio
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

from stapes.errors import ArgumentError, AudioError, StapesError
from stapes.nn.threads import usable_cores
from stapes.recognizer import Recognizer
from stapes.server.limits import Limits, RefusalError
from stapes.sources.checks import speech_like
from stapes.text.hotwords import LONGEST_HOTWORD

Result = TypeVar("Result")

_MOST_HINTS = 200
_log = logging.getLogger("stapes")


class Service:
    """A model, and the decoding arguments that its clients start from."""

    def __init__(self, recognizer: Recognizer, name: str, decoding: Mapping[str, Any], limits: Limits) -> None:
        self.recognizer = recognizer
        self.name = name
        self.limits = limits
        self._decoding = {key: value for key, value in decoding.items() if key != "diarizer"}
        self.diarizer = decoding.get("diarizer")
        self._threads = ThreadPoolExecutor(max(usable_cores(), 2), "stapes-server")
        self._usable_hints = lru_cache(maxsize=8)(self._try_hints)  # A client sends the same ones every time.

    async def run(self, step: Callable[..., Result], *arguments: Any) -> Result:
        """Clients hand in short steps, so they take turns and none waits for another's long file."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, step, *arguments)

    def warm_up(self) -> None:
        """Refuse wrong arguments now, and spare the first client the cost of imports and of paging weights in."""
        languages = self.recognizer.info.languages
        language = self._decoding.get("language") or ("en" if "en" in languages or not languages else languages[0])
        stream = self.recognizer.stream(**self.arguments(language))
        stream.feed(speech_like(1.0))
        stream.finish()

    def arguments(
        self, language: str | None, keywords: Sequence[str] = (), hints: Sequence[str] = ()
    ) -> dict[str, Any]:
        """One request's arguments. `keywords` must become hotwords; `hints` do as far as the model can take them."""
        arguments: dict[str, Any] = self._decoding | ({"language": language} if language else {})
        arguments["hotwords"] = dict.fromkeys(keywords) | arguments.get("hotwords", {})
        if hints:
            short = [hint for hint in hints if len(hint) <= LONGEST_HOTWORD]
            usable = self._usable_hints(language, tuple(keywords), tuple(short[:_MOST_HINTS]))
            arguments["hotwords"] = dict.fromkeys(usable) | arguments["hotwords"]
        return arguments

    def _try_hints(self, language: str | None, taken: tuple[str, ...], hints: tuple[str, ...]) -> tuple[str, ...]:
        """The hints that the model accepts beside `taken`. Halving finds them, and favours the earlier ones."""
        try:
            self.recognizer.stream(**self.arguments(language, taken + hints))
        except ArgumentError:
            if not (half := len(hints) // 2):
                return ()
            first = self._try_hints(language, taken, hints[:half])
            return first + self._try_hints(language, taken + first, hints[half:])
        return hints


def as_refusal(error: Exception) -> RefusalError:
    """What to tell the client. The server's own faults, which may name its files, go only to its log."""
    if isinstance(error, RefusalError):
        return error
    if isinstance(error, AudioError | ArgumentError):
        return RefusalError(400, "invalid_audio" if isinstance(error, AudioError) else "invalid_value", str(error))
    _log.error("a request failed: %s", error, exc_info=None if isinstance(error, StapesError) else error)
    return RefusalError(500, "server_error", "the server failed; its log says why")
