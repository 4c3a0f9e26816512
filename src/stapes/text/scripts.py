"""Which of a vocabulary's tokens are in another script than a European language's."""

import re
from collections.abc import Iterable
from functools import lru_cache

from stapes.text.vocabulary import Vocabulary

_LETTERS = {"Latin": "A-Za-zÀ-ÖØ-öø-ɏ", "Greek": "Ͱ-Ͽἀ-῿", "Cyrillic": "Ѐ-ԯ"}
_NOT_LATIN = {"bg": "Cyrillic", "el": "Greek", "ru": "Cyrillic", "uk": "Cyrillic"}


class TokenScripts:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._texts = [vocabulary[token].decode(errors="ignore") for token in range(len(vocabulary))]
        self._tokens_in = lru_cache(maxsize=None)(self._find_tokens)

    def foreign_to(self, languages: Iterable[str], phrases: Iterable[str] = ()) -> list[int]:
        """The tokens with a letter of a script that neither the languages nor the phrases use."""
        used, text = {_NOT_LATIN.get(language, "Latin") for language in languages}, "".join(phrases)
        foreign = (letters for script, letters in _LETTERS.items() if script not in used)
        return self._tokens_in("".join(letters for letters in foreign if not re.search(f"[{letters}]", text)))

    def _find_tokens(self, letters: str) -> list[int]:
        if not letters:
            return []
        pattern = re.compile(f"[{letters}]")
        return [token for token, text in enumerate(self._texts) if pattern.search(text)]
