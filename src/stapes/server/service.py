"""What the two servers have in common: the model, its arguments, and the threads that decode."""

import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from stapes.nn.threads import usable_cores
from stapes.recognizer import Recognizer
from stapes.server.hints import HotwordTrial, Weights
from stapes.server.jobs import Job
from stapes.server.limits import Limits
from stapes.sources.catalog import CATALOG
from stapes.sources.checks import speech_like
from stapes.text.hotwords import LONGEST_HOTWORD

_MOST_HINTS = 1_000
_log = logging.getLogger("stapes")


class Service:
    """A model, and the decoding arguments that its clients start from."""

    def __init__(self, recognizer: Recognizer, name: str, decoding: Mapping[str, Any], limits: Limits) -> None:
        self.recognizer = recognizer
        self.name = name
        self.listing = next((known for known in CATALOG.values() if name in (known.name, known.repository)), None)
        self.limits = limits
        self._decoding = dict(decoding)
        self.diarizer = self._decoding.pop("diarizer", None)
        self._hotwords: Weights = self._decoding.pop("hotwords", {})
        self._threads = ThreadPoolExecutor(max(usable_cores(), 2), "stapes-server")
        self._hotwords_with = lru_cache(maxsize=8)(self._choose_hotwords)  # A client sends the same ones every time.

    def answers_to(self, name: str) -> bool:
        """Whether this is the model's name in the catalogue or on the hub, with or without its publisher."""
        names = [self.name, *([self.listing.name, self.listing.repository] if self.listing else [])]
        return any(name.lower() in (own.lower(), own.lower().rpartition("/")[2]) for own in names)

    def job(self, route: str, address: tuple[Any, ...] | None) -> Job:
        return Job(self._threads, route, address)

    def warm_up(self) -> None:
        """Refuse wrong arguments now, and spare the first client the cost of imports and of paging weights in."""
        languages = self.recognizer.info.languages
        language = self._decoding.get("language") or ("en" if "en" in languages or not languages else languages[0])
        self._hotwords = self._choose_hotwords(language, (), ())
        stream = self.recognizer.stream(**self.arguments(language))
        stream.feed(speech_like(1.0))
        stream.finish()

    def arguments(self, language: str | None, keywords: Sequence[str] = (), prompt: str = "") -> dict[str, Any]:
        """One request's arguments. Its keywords and its prompt's phrases become hotwords, as far as they can."""
        language = language or self._decoding.get("language")
        phrases = [phrase.strip() for phrase in prompt.rstrip(". ").split(",")]
        hotwords = self._hotwords_with(language, _capped(keywords), _capped([phrase for phrase in phrases if phrase]))
        return self._decoding | {"language": language, "hotwords": hotwords}

    def _choose_hotwords(self, language: str | None, keywords: tuple[str, ...], phrases: tuple[str, ...]) -> Weights:
        offered = self._hotwords | {hint: self._hotwords.get(hint) for hint in keywords + phrases}
        # A prompt is often the transcript so far, and that must stay out of the log.
        return HotwordTrial(self.recognizer, self._decoding | {"language": language}).usable(offered, set(phrases))


def _capped(hints: Sequence[str]) -> tuple[str, ...]:
    if len(hints) > _MOST_HINTS:
        _log.warning("left out all but the first %d of a request's %d hints", _MOST_HINTS, len(hints))
    return tuple(hint[: LONGEST_HOTWORD + 1] for hint in hints[:_MOST_HINTS])  # One that was too long still is.
