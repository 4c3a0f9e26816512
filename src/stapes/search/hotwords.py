"""Turns phrases into an automaton that rewards the tokens that spell them.

tokens.txt does not say how the model splits a word, so the automaton matches text: a state is the start of a phrase,
and every token that continues it is an edge, in any letter case. A phrase earns its bonus bit by bit as it is spelt,
and the bonus is provisional until the phrase is complete. A match goes on after that, so "new york" does not hide
"new york city".
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Final, NamedTuple

from stapes.errors import ArgumentError
from stapes.search._hotwords import HotwordGraph
from stapes.text.vocabulary import Vocabulary

DEFAULT_WEIGHT: Final = 1.5
"""The bonus in log-probability for each token of a phrase's shortest spelling."""

# Greedy search cannot take a token back. So a phrase gets little help to begin, and more the more of it has been heard:
# a token gains this share of its usual bonus, and this many times the bonus that the phrase has earned before it.
_GREEDY_SHARE, _GREEDY_TRUST = 0.25, 2.5

# Some vocabularies put a space before each Chinese or Japanese character and wide mark, and others none.
_SPACE_BEFORE_WIDE_CHARACTER = re.compile(rb" (?=[\xe3-\xe9\xef])")


class Automaton(NamedTuple):
    provisional: list[float]
    edges: list[dict[int, tuple[int, float]]]


class Speller:
    """A vocabulary's tokens, by the text that they spell."""

    def __init__(self, vocabulary: Vocabulary, default_weight: float = DEFAULT_WEIGHT) -> None:
        self._vocabulary, self._default_weight = vocabulary, default_weight
        self._tokens: defaultdict[bytes, list[int]] = defaultdict(list)
        for token in range(len(vocabulary)):
            self._tokens[_comparable(vocabulary[token])].append(token)
        self._longest = max(map(len, self._tokens))
        self._marks_word_starts = any(text.startswith(b" ") for text in self._tokens)

    def graph(self, hotwords: Mapping[str, float | None], *, greedy: bool = False) -> HotwordGraph:
        return HotwordGraph(*self.automaton(hotwords, greedy=greedy), len(self._vocabulary))

    def automaton(self, hotwords: Mapping[str, float | None], *, greedy: bool = False) -> Automaton:
        earned = {b"": 0.0}  # By state: the bonus so far.
        complete: dict[bytes, float] = {}
        steps: defaultdict[bytes, dict[int, bytes]] = defaultdict(dict)
        for phrase, weight in hotwords.items():
            text, pieces, n_tokens = self._spell(phrase)
            complete[text] = n_tokens * (self._default_weight if weight is None else weight)
            for start, end in pieces:
                steps[text[:start]] |= dict.fromkeys(self._tokens[text[start:end]], text[:end])
                bonus = complete[text] * len(text[:end].lstrip()) / len(text.lstrip())
                earned[text[:end]] = max(earned.get(text[:end], bonus), bonus)

        states = sorted(earned, key=len)
        numbers = {state: number for number, state in enumerate(states)}
        kept = {b"": 0.0}  # By state: the part of its bonus that complete phrases have secured.
        edges: list[dict[int, tuple[int, float]]] = []

        def gain(source: bytes, target: bytes) -> float:
            usual, before = earned[target] - kept[source], earned[source] - kept[source]
            return _GREEDY_SHARE * usual + _GREEDY_TRUST * before if greedy else usual

        for state in states:
            # When a match fails, the next may have begun within it. The longest ending that a token continues wins.
            endings = [state[start:] for start in reversed(range(len(state))) if state[start:] in earned]
            beginnings = [state[:end] for end in range(len(state)) if state[:end] in earned]
            kept[state] = complete.get(state, max((kept[part] for part in beginnings + endings[:-1]), default=0.0))
            edges.append(
                {
                    token: (numbers[target], gain(ending, target))
                    for ending in endings or [state]
                    for token, target in steps[ending].items()
                }
            )
        return Automaton([earned[state] - kept[state] for state in states], edges)

    def _spell(self, phrase: str) -> tuple[bytes, list[tuple[int, int]], int]:
        """A phrase's text, every span of it that is a token in some whole spelling, and the fewest tokens needed."""
        words = unicodedata.normalize("NFC", phrase).split()
        text = _comparable(((" " if self._marks_word_starts else "") + " ".join(words)).encode(errors="replace"))
        to_end = {len(text): 0}
        for start in reversed(range(len(text))):
            if counts := [to_end[end] for end in self._token_ends(text, start) if end in to_end]:
                to_end[start] = min(counts) + 1
        if not words or 0 not in to_end:
            raise ArgumentError(
                f"{self._vocabulary.source} cannot spell the hotword {phrase!r}; write it as the model would, "
                "for example with numbers as words and without punctuation"
            )
        reached, pieces = {0}, []
        for start in range(len(text)):
            ends = [end for end in self._token_ends(text, start) if end in to_end] if start in reached else []
            pieces += [(start, end) for end in ends]
            reached.update(ends)
        return text, pieces, to_end[0]

    def _token_ends(self, text: bytes, start: int) -> Iterator[int]:
        ends = range(start + 1, min(start + self._longest, len(text)) + 1)
        return (end for end in ends if text[start:end] in self._tokens)


def _comparable(text: bytes) -> bytes:
    lowered = text.decode(errors="surrogateescape").lower().replace("’", "'").encode(errors="surrogateescape")
    return _SPACE_BEFORE_WIDE_CHARACTER.sub(b"", lowered)
