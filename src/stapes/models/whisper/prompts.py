"""Whisper's control tokens, and the prompts made of them."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from stapes.errors import ArgumentError, ModelError, require_package
from stapes.models.whisper.config import TEXT_POSITIONS, Config
from stapes.text.vocabulary import Vocabulary, spell_gpt2_bytes

if TYPE_CHECKING:
    from tiktoken import Encoding

_MOST_CONTEXT_TOKENS = TEXT_POSITIONS // 2 - 1
# 以下是第12段普通话的句子。 ("Here is passage 12 of Mandarin sentences.") The digits keep numbers as digits.
_MANDARIN_SENTENCE = (3588, 4438, 1541, 7536, 4762, 28427, 29993, 19550, 21596, 1546, 34592, 7626, 1543)
_DESCRIPTION_MARKS = (b"(", b"[", b"*", "♪".encode()[:2])  # The music signs share their first two bytes.


class Prompts:
    """The control tokens follow the text tokens in a fixed order. The time tokens after them are never used."""

    def __init__(self, vocabulary: Vocabulary, config: Config) -> None:
        self.vocabulary = vocabulary
        self._multilingual = config.multilingual
        self.start = vocabulary.id_of("<|startoftranscript|>")
        self._no_times = vocabulary.id_of("<|notimestamps|>")
        self.end = self.start - 1
        self.n_tokens = self._no_times + 1
        self._translate, self._transcribe, _, self._previous, self.no_speech = range(self._no_times - 5, self._no_times)
        self.language_tokens = range(self.start + 1, self._translate)
        if vocabulary.pieces[self._translate] != "<|translate|>" or not self.language_tokens:
            raise ModelError(
                f"{self.vocabulary.source} is not Whisper's tokenizer; use the file published with this model"
            )
        codes = tuple(vocabulary.pieces[token].strip("<|>") for token in self.language_tokens)
        self.languages = codes if config.multilingual else ("en",)
        if config.language not in (None, *self.languages):
            raise ModelError(f"generation_config.json names {config.language!r}, which this model does not know")
        symbols = [token for token in config.suppressed if 0 <= token < self.end]
        self.suppressed = [*symbols, *range(self.start, self.n_tokens)]
        self.suppressed_first = [token for token in config.suppressed_first if 0 <= token < self.n_tokens]
        self.descriptions = [token for token in symbols if vocabulary[token].lstrip().startswith(_DESCRIPTION_MARKS)]

    def opening(self, language: str, *, translate: bool) -> list[int]:
        """What the decoder reads just before it writes text."""
        if not self._multilingual:
            return [self.start, self._no_times]
        task = self._translate if translate else self._transcribe
        return [self.start, self.language_tokens[self.languages.index(language)], task, self._no_times]

    def context(self, hotwords: Sequence[str]) -> list[int]:
        """Hotwords as if they had just been said, which makes their spellings likely. This goes before the opening."""
        if not hotwords:
            return []
        tokens = self._tokenizer.encode_ordinary(f" {', '.join(hotwords)}.")
        if len(tokens) > _MOST_CONTEXT_TOKENS:
            raise ArgumentError(
                f"the hotwords take {len(tokens)} tokens, but Whisper's prompt holds {_MOST_CONTEXT_TOKENS}; give fewer"
            )
        return [self._previous, *tokens]

    def script_hint(self, language: str | None) -> list[int]:
        """Context that keeps Mandarin in simplified characters. Without it, each piece picks one of the two scripts."""
        return [self._previous, *_MANDARIN_SENTENCE] if language == "zh" else []

    @cached_property
    def _tokenizer(self) -> "Encoding":
        """It knows only the text tokens, so a phrase can never spell a control token."""
        require_package("tiktoken", "giving Whisper hotwords")
        from tiktoken import Encoding
        from tiktoken_ext.openai_public import r50k_pat_str

        ranks = {spell_gpt2_bytes(piece): token for token, piece in enumerate(self.vocabulary.pieces[: self.end])}
        if any(bytes([byte]) not in ranks for byte in range(256)):
            raise ModelError(f"{self.vocabulary.source} lacks a byte, so it cannot spell hotwords; get it again")
        return Encoding("whisper", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})
