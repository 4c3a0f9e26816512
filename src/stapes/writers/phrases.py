"""The smallest pieces of a subtitle: words, joined where a break between them would mislead."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from stapes.results import Segment, Word
from stapes.text.segments import word_offsets
from stapes.text.spacing import separator
from stapes.writers.display import columns, fitting, printable

# In a language that does not use one of these as such, it only rules out a break where there is no punctuation.
_ARTICLES = """
a an the  der die das den dem des ein eine einen einem einer eines  le la les un une du  el los las una unos unas
il lo gli uno  o os as um uma  de het een  en ett
"""
_TITLES = "Mr Mrs Ms Mx Dr Dra Prof St Rev Fr Hr Sr Sra Srta Mme Mlle Sig Capt Col Gen Lt Sgt Gov Sen Hon Mt"
_SPELLED_TITLES = "Miss Mister Sir Herr Frau Monsieur Madame Señor Señora"
_LEANS_FORWARD = re.compile(
    rf"""(?:^|\W)(?:
        (?:(?i:{"|".join(_TITLES.split())})\.? | {"|".join(_SPELLED_TITLES.split())} | M\.) (?:\ [A-Z]\.)*  # initials
        | (?i:{"|".join(_ARTICLES.split())})
        | \d+ | [$€£¥§]
    )$""",
    re.VERBOSE,
)


@dataclass(frozen=True, slots=True)
class Phrase:
    """Text that is never broken. `gap` is the space, if any, between it and the phrase before."""

    gap: str
    text: str
    start: float
    end: float


def timed_words(segment: Segment, previous_text: str) -> Iterator[Phrase]:
    text = segment.text
    words = segment.words or [Word(word, None, None, 1.0) for word in text.split()]
    # Where the model gives no word times, the segment's time is shared out by length of text.
    pace = (segment.end - segment.start) / max(len(text), 1)
    for word, (first, last) in zip(words, pairwise(word_offsets(text, words)), strict=True):
        gap = separator(previous_text, text) if first == 0 else " " * text[first - 1].isspace()
        start = segment.start + pace * first if word.start is None else word.start
        end = segment.start + pace * last if word.end is None else word.end
        yield Phrase(gap, printable(word.text), start, end)


def append_word(phrases: deque[Phrase], word: Phrase, width: int, seconds: float) -> None:
    """Keep each title, article and number with the word after it, as far as a line and a cue can hold both."""
    if phrases and _LEANS_FORWARD.search((last := phrases[-1]).text):
        both = replace(last, text=last.text + word.gap + word.text, end=word.end)
        if columns(both.text) <= width and both.end - both.start <= seconds:
            phrases[-1] = both
            return
    phrases.extend(narrowed(word, width))


def narrowed(phrase: Phrase, width: int) -> Iterator[Phrase]:
    """Break what is wider than a line, at a space if it has one."""
    while columns(phrase.text) > width:
        count = fitting(phrase.text, width)
        if (space := phrase.text.rfind(" ", 1, count + 1)) > 0:
            count = space
        middle = phrase.start + (phrase.end - phrase.start) * count / len(phrase.text)
        yield replace(phrase, text=phrase.text[:count], end=middle)
        phrase = Phrase(" " * (space > 0), phrase.text[count:].lstrip(" "), middle, phrase.end)
    yield phrase
