"""The language of each utterance. One that is short or unsure leans on its neighbours."""

from collections import Counter, deque
from collections.abc import Iterable

from stapes.pipeline.recognition import Utterance

_NEIGHBOURHOOD = 15  # Seconds of speech on either side.
# How many times likelier than the neighbours' language another has to sound, in a short and in a long utterance.
_SHORT_ODDS, _LONG_ODDS = 30, 5
_SHORT_SECONDS = 6
_UNSURE_WEIGHT = 0.2


class LanguageChooser:
    """Takes utterances in order. In a recording, an unsure one waits for those that follow it."""

    def __init__(self, *, live: bool) -> None:
        self._live = live
        self._earlier: deque[Utterance] = deque()
        self.waiting: deque[Utterance] = deque()

    def is_due(self, *, at_end: bool) -> bool:
        """Whether the language of the first waiting utterance can be chosen now."""
        if not self.waiting:
            return False
        first, *later = self.waiting
        return at_end or self._live or _is_sure(first) or sum(map(_seconds, later)) >= _NEIGHBOURHOOD

    def choose(self) -> str | None:
        """The language of the first waiting utterance."""
        first, *later = self.waiting
        return self.language_of(first, [] if self._live else later)

    def language_of(self, utterance: Utterance, later: Iterable[Utterance] = ()) -> str | None:
        own = utterance.found.languages
        if _is_sure(utterance):
            return utterance.found.segment.language
        votes = _votes(reversed(self._earlier)) + _votes(later)
        # A second or two of neighbours is itself unsure.
        weight = (_odds(utterance) - 1) / max(votes.total(), _SHORT_SECONDS / 2)
        return max(own, key=lambda language: own[language] * (1 + weight * votes[language]))

    def move_on(self) -> None:
        self._earlier.append(self.waiting.popleft())
        while sum(map(_seconds, self._earlier)) - _seconds(self._earlier[0]) >= _NEIGHBOURHOOD:
            self._earlier.popleft()


def _is_sure(utterance: Utterance) -> bool:
    """Whether no neighbours could change its language."""
    first, second, *_ = [*sorted(utterance.found.languages.values(), reverse=True), 0, 0]
    return first >= _odds(utterance) * second


def _votes(nearest_first: Iterable[Utterance]) -> Counter[str]:
    """Seconds for each language."""
    votes: Counter[str] = Counter()
    left: float = _NEIGHBOURHOOD
    for utterance in nearest_first:
        seconds = min(_seconds(utterance), left)
        weight = seconds if _is_sure(utterance) else seconds * _UNSURE_WEIGHT
        votes.update({language: weight * share for language, share in utterance.found.languages.items()})
        left -= seconds
    return votes


def _odds(utterance: Utterance) -> float:
    return _SHORT_ODDS if _seconds(utterance) < _SHORT_SECONDS else _LONG_ODDS


def _seconds(utterance: Utterance) -> float:
    """Never nothing, so that few utterances wait."""
    return max(utterance.found.segment.end - utterance.found.segment.start, 0.5)
