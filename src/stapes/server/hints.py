"""Choosing, from the phrases that a server is offered, those that its model can take as hotwords.

A model refuses a hotword that it cannot honour. A server must go on, so it finds out by trial which ones are refused.
"""

import logging
from bisect import bisect_left
from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

from stapes.errors import ArgumentError
from stapes.recognizer import Recognizer

Weights = dict[str, float | None]

_log = logging.getLogger("stapes")


class HotwordTrial:
    def __init__(self, recognizer: Recognizer, decoding: Mapping[str, Any]) -> None:
        self._recognizer = recognizer
        self._decoding = decoding

    def usable(self, offered: Weights, private: Collection[str] = ()) -> Weights:
        """Keep what the model takes, the earlier phrases first. Log the rest, without naming the `private` ones."""
        if not self._objection(offered):
            return offered
        self._recognizer.stream(**self._decoding)  # If this fails too, the phrases are not to blame.
        kept = self._that_fit(self._taken_alone(offered))
        if weightless := [phrase for phrase in kept if kept[phrase] != offered[phrase]]:
            _log.warning("this model cannot weigh hotwords, so it takes %s without weights", _listed(weightless))
        left_out = [phrase for phrase in offered if phrase not in kept]
        if named := [phrase for phrase in left_out if phrase not in private]:
            reason = self._objection({named[0]: None}) or "the model has no room for more"
            _log.warning("left out the hotwords %s: %s", _listed(named), reason)
        if len(named) < len(left_out):
            _log.warning("left out %d of a prompt's phrases, which the model cannot take", len(left_out) - len(named))
        return kept

    def _taken_alone(self, offered: Weights) -> Weights:
        taken: Weights = {}
        for phrase, weight in offered.items():
            if not self._objection({phrase: weight}):
                taken[phrase] = weight
            elif weight and not self._objection({phrase: None}):
                taken[phrase] = None
        return taken

    def _that_fit(self, hotwords: Weights) -> Weights:
        if not self._objection(hotwords):
            return hotwords
        count = bisect_left(range(len(hotwords)), True, key=lambda n: bool(self._objection(_first(n + 1, hotwords))))
        return _first(count, hotwords)

    def _objection(self, hotwords: Weights) -> str | None:
        try:
            self._recognizer.stream(**self._decoding, hotwords=hotwords)
        except ArgumentError as error:
            return str(error)
        return None


def _first(count: int, hotwords: Weights) -> Weights:
    return dict(islice(hotwords.items(), count))


def _listed(phrases: list[str]) -> str:
    return ", ".join(repr(phrase[:60]) for phrase in phrases)
