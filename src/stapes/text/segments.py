"""From tokens to a segment with its text and words.

A word is made of whole tokens, so its times are the model's own. In a script without spaces it is therefore one
character, or the few that one token spells. Punctuation joins its word's text, but not its times or confidence.
"""

from codecs import utf_8_decode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, repeat
from math import exp
from typing import NamedTuple
from unicodedata import category

from stapes.results import Segment, Token, Word
from stapes.text import spacing
from stapes.text.vocabulary import Vocabulary

_MARKS = spacing.OPENING_MARKS + spacing.CLOSING_MARKS


class _Heard(NamedTuple):
    token: int
    logprob: float
    start: float | None
    end: float | None


@dataclass(slots=True)
class _OpenWord:
    """The last word, to which more tokens may come."""

    text: str
    letters: list[_Heard]
    marks: list[_Heard]
    unspaced: bool = False

    def close(self) -> Word:
        heard = self.letters or self.marks
        confidence = sum([exp(min(token.logprob, 0.0)) for token in heard]) / len(heard)
        return Word(self.text, heard[0].start, heard[-1].end, confidence)


class SegmentBuilder:
    """Builds the segments of one stream. When tokens extend those of the last call, only the new ones cost time."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._clear()

    def _clear(self) -> None:
        self._heard: list[tuple[int, float, float | None, float | None]] = []
        self._tokens: list[Token] = []
        self._words: list[Word] = []
        self._word: _OpenWord | None = None
        self._text = ""
        # Tokens wait here until they spell whole characters that are not all spaces.
        self._waiting: list[_Heard] = []
        self._waiting_text = ""
        self._half_character = b""

    def build(
        self,
        ids: Sequence[int],
        logprobs: Sequence[float],
        starts: Sequence[float] | None = None,
        ends: Sequence[float] | None = None,
        *,
        start: float,
        end: float,
        final: bool = True,
        truncated: bool = False,
    ) -> Segment:
        """Take all of a segment's tokens as lists of Python numbers. Half a character at the end is held back."""
        heard = list(zip(ids, logprobs, starts or repeat(None), ends or repeat(None), strict=False))
        if heard[: len(self._heard)] != self._heard:
            self._clear()
        for row in heard[len(self._heard) :]:
            self._add(_Heard(*row))
        self._heard = heard
        words = (*self._words, self._word.close()) if self._word else ()
        return Segment(self._text, start, end, final, truncated, None, words, tuple(self._tokens))

    def _add(self, heard: _Heard) -> None:
        spelt = self._vocabulary[heard.token]
        pending = self._half_character + spelt
        text, used = utf_8_decode(pending, "ignore", False)
        self._tokens.append(Token(heard.token, text, heard.start, heard.logprob))
        if not spelt:
            return
        self._half_character = pending[used:]
        self._waiting.append(heard)
        self._waiting_text += text
        if text.strip():
            self._write(self._waiting_text, self._waiting)
            # A token that ends one character and begins the next belongs to both.
            self._waiting = [heard] if self._half_character else []
            self._waiting_text = " " if text[-1].isspace() else ""

    def _write(self, raw: str, heard: list[_Heard]) -> None:
        text = " ".join(raw.split())
        word = self._word
        gap = " " if word and raw[0].isspace() else ""
        if gap and not self._vocabulary.exact_spaces and spacing.is_training_space(self._text[-1], text[0]):
            gap = ""
        self._text += gap + text
        letters = text.strip(_MARKS)
        if word and _continues(word, gap, text, letters, heard[0]):
            word.text += gap + text
        else:
            if word:
                self._words.append(word.close())
            word = self._word = _OpenWord(text, [], [])
        if letters:
            word.letters += heard
            word.unspaced = bool(spacing.is_unspaced(letters[-1]))
        else:
            word.marks += heard


def _continues(word: _OpenWord, gap: str, text: str, letters: str, first: _Heard) -> bool:
    if gap:
        return word.text == "«" or (not letters and text[0] in spacing.FRENCH_SPACED_MARKS)
    if not word.letters:
        return not spacing.is_wide_mark(word.text) or word.text[-1] in spacing.OPENING_MARKS
    if first is word.letters[-1] or category(text[0]).startswith("M"):
        return True
    if not letters and text[0] in spacing.CLOSING_MARKS:
        return True
    ends_here = word.unspaced or spacing.is_wide_mark(word.text[-1])
    return not (ends_here or spacing.is_unspaced(text) or spacing.is_wide_mark(text))


def build_segment(
    vocabulary: Vocabulary,
    ids: Sequence[int],
    logprobs: Sequence[float],
    starts: Sequence[float] | None = None,
    ends: Sequence[float] | None = None,
    *,
    start: float,
    end: float,
    truncated: bool = False,
) -> Segment:
    """One final segment. `starts` and `ends` are each token's times, if the model can tell them."""
    return SegmentBuilder(vocabulary).build(ids, logprobs, starts, ends, start=start, end=end, truncated=truncated)


def decode_text(vocabulary: Vocabulary, ids: Sequence[int]) -> str:
    return build_segment(vocabulary, ids, [0.0] * len(ids), start=0, end=0).text


def word_offsets(text: str, words: Iterable[Word]) -> list[int]:
    """Where each word starts in its segment's text, and lastly the text's length. Slices keep the model's spacing."""
    offsets, position = [], 0
    for word in words:
        position = text.index(word.text, position)
        offsets.append(position)
        position += len(word.text)
    return [*offsets, len(text)]


def split_segment(segment: Segment, cuts: Sequence[int]) -> list[Segment]:
    """Cut a segment that has word times before each word whose index is in `cuts`, which must rise."""
    offsets = word_offsets(segment.text, segment.words)
    bounds = [0, *cuts, len(segment.words)]
    tokens = list(segment.tokens)
    parts = []
    for first, last in pairwise(bounds):
        words, is_last = segment.words[first:last], last == len(segment.words)
        text = segment.text[offsets[first] : offsets[last]].rstrip()
        count = len(tokens) if is_last else _count_tokens(tokens, text)
        start = segment.start if first == 0 else words[0].start
        end = segment.end if is_last else words[-1].end
        assert start is not None
        assert end is not None
        own, tokens = tuple(tokens[:count]), tokens[count:]
        truncated = segment.truncated and is_last
        parts.append(replace(segment, text=text, start=start, end=end, truncated=truncated, words=words, tokens=own))
    return parts


def join_segments(segments: list[Segment]) -> Segment:
    """Several segments as one partial segment."""
    return Segment(
        spacing.join_texts(segment.text for segment in segments),
        segments[0].start,
        segments[-1].end,
        final=False,
        truncated=any(segment.truncated for segment in segments),
        words=tuple(word for segment in segments for word in segment.words),
        tokens=tuple(token for segment in segments for token in segment.tokens),
        language=segments[-1].language,
    )


def _count_tokens(tokens: Sequence[Token], text: str) -> int:
    """How many of the first tokens it takes to spell `text`."""
    remaining = len("".join(text.split()))
    for count, token in enumerate(tokens):
        if remaining <= 0:
            return count
        remaining -= len("".join(token.text.split()))
    return len(tokens)
