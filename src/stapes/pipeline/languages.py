"""The language of each utterance. One that is short or unsure leans on its neighbours."""

from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from stapes.pipeline.recognition import Utterance

_NEIGHBOURHOOD = 15  # Seconds of sure speech on either side.
_LONGEST_WAIT = 30  # Seconds of audio.
_MOST_REMEMBERED = 100
# How many times likelier than the neighbours' language another has to sound, in a short and in a long utterance.
_SHORT_ODDS, _LONG_ODDS = 30, 5
_SHORT_SECONDS = 6
_LEAST_PROBABILITY = 0.05  # A language that an utterance hardly resembles is not its own, whatever is said around it.
_UNSURE_WEIGHT = 0.2


class _Vote(NamedTuple):
    language: str | None
    weight: float


class LanguageChooser:
    """Takes utterances in order. In a recording, an unsure one waits for those that follow it."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._earlier: deque[_Vote] = deque(maxlen=_MOST_REMEMBERED)
        self.waiting: deque[Utterance] = deque()

    def is_due(self, recognized_until: float) -> bool:
        """Whether the language of the first waiting utterance can be chosen now."""
        if not self.waiting:
            return False
        first = self.waiting[0]
        return self._live or _is_sure(first) or recognized_until >= first.piece.end + _LONGEST_WAIT

    def choose(self) -> str | None:
        """The language of the first waiting utterance. It does not depend on how many others have arrived since."""
        first, *later = self.waiting
        near = [] if self._live else [other for other in later if other.piece.end <= first.piece.end + _LONGEST_WAIT]
        return self.language_of(first, near)

    def language_of(self, utterance: Utterance, later: Iterable[Utterance] = ()) -> str | None:
        own, detected = utterance.found.languages, utterance.found.segment.language
        if _is_sure(utterance):
            return detected
        votes = _count(reversed(self._earlier)) + _count(_vote(one, one.found.segment.language) for one in later)
        # A second or two of neighbours is itself unsure.
        weight = (_odds(utterance) - 1) / max(votes.total(), _SHORT_SECONDS / 2)
        possible = [language for language in own if own[language] >= _LEAST_PROBABILITY]
        return max(possible, key=lambda language: own[language] * (1 + weight * votes[language]), default=detected)

    def move_on(self, language: str | None) -> None:
        self._earlier.append(_vote(self.waiting.popleft(), language))


def _is_sure(utterance: Utterance) -> bool:
    """Whether no neighbours could change its language."""
    first, second, *_ = [*sorted(utterance.found.languages.values(), reverse=True), 0, 0]
    return first >= _odds(utterance) * second


def _vote(utterance: Utterance, language: str | None) -> _Vote:
    return _Vote(language, _seconds(utterance) * (1 if _is_sure(utterance) else _UNSURE_WEIGHT))


def _count(nearest_first: Iterable[_Vote]) -> Counter[str | None]:
    votes: Counter[str | None] = Counter()
    for language, weight in nearest_first:
        votes.update({language: min(weight, _NEIGHBOURHOOD - votes.total())})
    return votes


def _odds(utterance: Utterance) -> float:
    return _SHORT_ODDS if _seconds(utterance) < _SHORT_SECONDS else _LONG_ODDS


def _seconds(utterance: Utterance) -> float:
    return utterance.found.segment.end - utterance.found.segment.start
