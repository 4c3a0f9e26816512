"""Choosing, from the phrases and languages that a server is offered, those that its model can take.

A model refuses an argument that it cannot honour. A server must go on, so it finds out by trial which are refused.
"""

import logging
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from typing import Any

from stapes.errors import ArgumentError
from stapes.recognizer import Recognizer

Weights = dict[str, float | None]

_log = logging.getLogger("stapes")


class Trial:
    def __init__(self, recognizer: Recognizer, decoding: Mapping[str, Any]) -> None:
        self._recognizer = recognizer
        self._decoding = decoding

    def languages(self, offered: Sequence[str]) -> Sequence[str] | None:
        """Of several languages, those that the model knows; or None if it cannot choose among them."""
        known = [language for language in offered if not self._objection(language=language)]
        if not known:
            return offered  # The model's own refusal will say what it does know.
        if reason := self._objection(language=known):
            _log.warning("left out the languages %s: %s", _listed(offered), reason)
            return None
        if unknown := [language for language in offered if language not in known]:
            _log.warning("left out the languages %s, which the model does not know", _listed(unknown))
        return known

    def hotwords(self, offered: Weights, private: Collection[str] = ()) -> Weights:
        """Keep what the model takes, the earlier phrases first. Log the rest, without naming the `private` ones."""
        if not self._objection(hotwords=offered):
            return offered
        self._recognizer.stream(**self._decoding)  # If this fails too, the phrases are not to blame.
        kept = self._that_fit(self._taken_alone(offered))
        if weightless := [phrase for phrase in kept if kept[phrase] != offered[phrase]]:
            _log.warning("this model cannot weigh hotwords, so it takes %s without weights", _listed(weightless))
        left_out = [phrase for phrase in offered if phrase not in kept]
        if named := [phrase for phrase in left_out if phrase not in private]:
            reason = self._objection(hotwords={named[0]: None}) or "the model has no room for more"
            _log.warning("left out the hotwords %s: %s", _listed(named), reason)
        if len(named) < len(left_out):
            _log.warning("left out %d of a prompt's phrases, which the model cannot take", len(left_out) - len(named))
        return kept

    def _taken_alone(self, offered: Weights) -> Weights:
        taken: Weights = {}
        for phrase, weight in offered.items():
            if not self._objection(hotwords={phrase: weight}):
                taken[phrase] = weight
            elif weight and not self._objection(hotwords={phrase: None}):
                taken[phrase] = None
        return taken

    def _that_fit(self, hotwords: Weights) -> Weights:
        if not self._objection(hotwords=hotwords):
            return hotwords
        counts = range(1, len(hotwords))
        count = bisect_left(counts, True, key=lambda count: bool(self._objection(hotwords=_first(count, hotwords))))
        return _first(count, hotwords)

    def _objection(self, **arguments: Any) -> str | None:
        try:
            self._recognizer.stream(**{**self._decoding, **arguments})
        except ArgumentError as error:
            return str(error)
        return None


def _first(count: int, hotwords: Weights) -> Weights:
    return dict(islice(hotwords.items(), count))


def _listed(phrases: Sequence[str]) -> str:
    return ", ".join(repr(phrase[:60]) for phrase in phrases)
