"""How a request becomes a search."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from stapes.errors import ArgumentError
from stapes.protocols import Request
from stapes.search._hotwords import HotwordGraph
from stapes.search.hotwords import DEFAULT_WEIGHT, Speller
from stapes.search.transducer._beam import BeamSearch
from stapes.search.transducer._head import Head
from stapes.search.transducer._search import GreedySearch, Search
from stapes.search.transducer.options import TransducerOptions
from stapes.text.vocabulary import Vocabulary

_HOTWORD_BEAM = 4  # A beam can give up a phrase that it began, so hotwords do less harm in it.


@dataclass(frozen=True, slots=True)
class SearchPlan:
    """What every search of one request has in common."""

    head: Head
    beam_size: int
    rules: dict[str, Any]

    def new_search(self) -> Search:
        if self.beam_size == 1:
            return GreedySearch(self.head, **self.rules)
        return BeamSearch(self.head, self.beam_size, **self.rules)


class SearchPlanner:
    def __init__(
        self,
        head: Head,
        vocabulary: Vocabulary,
        *,
        most_symbols: int = 1,
        hotword_weight: float = DEFAULT_WEIGHT,
        unknown: int | None = None,
    ) -> None:
        """The family gives its tokens per frame, its weight for hotwords, and a token that acts as blank."""
        self._head, self._vocabulary = head, vocabulary
        self._most_symbols, self._hotword_weight, self._unknown = most_symbols, hotword_weight, unknown
        # A server opens a stream per utterance, each with the same phrases.
        self._hotword_graph = lru_cache(maxsize=4)(self._build_hotword_graph)

    def plan(self, request: Request, suppressed: Sequence[int] = ()) -> SearchPlan:
        options = options_of(request)
        if request.translate_to:
            raise ArgumentError("this model cannot translate; use Whisper or Canary")
        beam_size = request.beam_size or (_HOTWORD_BEAM if request.hotwords else 1)
        if beam_size > BeamSearch.widest:
            raise ArgumentError(f"beam_size can be at most {BeamSearch.widest}, not {beam_size}")
        hotwords = tuple(request.hotwords.items())
        rules = {
            "unknown": self._unknown,
            "blank_penalty": options.blank_penalty,
            "most_symbols": options.max_symbols_per_frame or self._most_symbols,
            "hotwords": self._hotword_graph(hotwords, beam_size == 1) if hotwords else None,
            "suppressed": suppressed,
        }
        return SearchPlan(self._head, beam_size, rules)

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self._vocabulary, self._hotword_weight)

    def _build_hotword_graph(self, hotwords: tuple[tuple[str, float | None], ...], greedy: bool) -> HotwordGraph:
        return self._speller.graph(dict(hotwords), greedy=greedy)


def options_of(request: Request) -> TransducerOptions:
    if not isinstance(request.options, TransducerOptions | None):
        raise ArgumentError(f"this model takes TransducerOptions, not {type(request.options).__name__}")
    return request.options or TransducerOptions()
