"""What the two servers have in common: the model, its arguments, and the threads that decode."""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from stapes.nn.threads import POOL_SIZE, Share
from stapes.recognizer import Recognizer
from stapes.server.hints import Trial, Weights
from stapes.server.jobs import Job
from stapes.server.limits import Limits
from stapes.sources.catalog import CATALOG
from stapes.sources.checks import speech_like
from stapes.text.hotwords import LONGEST_HOTWORD
from stapes.text.languages import LANGUAGES

_MOST_HINTS = 1_000
_CHINESE_SCRIPTS = ["zh-CN", "zh-TW", "zh-HK"]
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
        self._threads = Share(POOL_SIZE)
        self._usable = lru_cache(maxsize=8)(self._try_hints)  # A client sends the same ones every time.

    @property
    def languages(self) -> list[str]:
        """Those to offer. Home Assistant uses a service only for the languages that it lists, so none means all."""
        codes = list(self.recognizer.info.languages or LANGUAGES)
        return codes + _CHINESE_SCRIPTS if "zh" in codes else codes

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
        arguments: dict[str, Any] = self._decoding | {"language": language}
        self._hotwords = Trial(self.recognizer, arguments).hotwords(self._hotwords)
        stream = self.recognizer.stream(**arguments, hotwords=self._hotwords)
        stream.feed(speech_like(1.0))
        stream.finish()

    def arguments(self, languages: Sequence[str], keywords: Sequence[str] = (), prompt: str = "") -> dict[str, Any]:
        """One request's arguments. Its keywords and its prompt's phrases become hotwords, as far as they can."""
        phrases = [phrase for part in prompt.rstrip(". ").split(",") if (phrase := part.strip())]
        return self._decoding | self._usable(_capped(languages), _capped(keywords), _capped(phrases))

    def _try_hints(
        self, languages: tuple[str, ...], keywords: tuple[str, ...], phrases: tuple[str, ...]
    ) -> dict[str, Any]:
        chosen = {"language": self._language_for(languages)}
        offered = self._hotwords | {hint: self._hotwords.get(hint) for hint in keywords + phrases}
        # A prompt is often the transcript so far, and that must stay out of the log.
        return chosen | {"hotwords": Trial(self.recognizer, self._decoding | chosen).hotwords(offered, set(phrases))}

    def _language_for(self, languages: tuple[str, ...]) -> Any:
        default = self._decoding.get("language")
        if len(languages) > 1:
            return Trial(self.recognizer, self._decoding).languages(languages) or default
        # OpenAI's clients send bare codes, and their "zh" must not undo the server's "zh-TW".
        return default if not languages or str(default).startswith(f"{languages[0]}-") else languages[0]


def _capped(hints: Sequence[str]) -> tuple[str, ...]:
    if len(hints) > _MOST_HINTS:
        _log.warning("left out all but the first %d of a request's %d hints", _MOST_HINTS, len(hints))
    return tuple(hint[: LONGEST_HOTWORD + 1] for hint in hints[:_MOST_HINTS])  # One that was too long still is.
