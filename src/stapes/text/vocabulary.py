"""A model's tokens, and the bytes of text that each stands for."""

import re
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

from stapes.errors import ModelError
from stapes.text.files import read_json, read_text

Spelling: TypeAlias = Callable[[str], bytes]
"""How a kind of vocabulary writes bytes as the characters of a piece."""

WORD_START = "▁"

_CONTROL = re.compile(r"<\|[^|]*\|>|<(?:blk|blank|eps|pad|unk|sos/eos|/?s)>")
_FALLBACK_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_GAP = " \t"
_LINE = re.compile(r"(?:(.*)[ \t])?([0-9]{1,9})")

# Both byte-level alphabets write some bytes as themselves, and give the others letters from U+0100 on.
_GPT2_SHIFTED = chain(range(33), range(127, 161), [173])
_GPT2_BYTES = dict(enumerate(_GPT2_SHIFTED, start=256))
_ICEFALL_LETTERS = (letter for letter in range(256, 423) if letter not in (306, 307, 319, 320, 329, 383))
_ICEFALL_BYTES = dict(zip(_ICEFALL_LETTERS, chain(range(32), range(127, 256)), strict=True))
_ICEFALL_BYTES |= {ord(WORD_START): ord(" "), ord("⁇"): ord(" ")}


def spell_sentencepiece(piece: str) -> bytes:
    if fallback := _FALLBACK_BYTE.fullmatch(piece):
        return bytes.fromhex(fallback[1])
    return piece.replace(WORD_START, " ").encode(errors="ignore")


def spell_icefall_bytes(piece: str) -> bytes:
    return piece.translate(_ICEFALL_BYTES).encode("latin-1", errors="ignore")


def spell_gpt2_bytes(piece: str) -> bytes:
    return piece.translate(_GPT2_BYTES).encode("latin-1", errors="ignore")


_SPELLINGS = {"sentencepiece": spell_sentencepiece, "icefall": spell_icefall_bytes, "gpt2": spell_gpt2_bytes}


class Vocabulary:
    """`vocabulary[id]` is a token's UTF-8 bytes, which may be part of a character. Control tokens have none.

    Pieces are spelt when they are asked for, so that loading does no work per token.
    """

    def __init__(
        self,
        pieces: Sequence[str],
        spelling: Spelling = spell_sentencepiece,
        *,
        hidden: Collection[int] = (),
        exact_spaces: bool = False,
        source: Path | str = "the vocabulary",
    ) -> None:
        self.pieces = pieces
        """Each token as its file writes it. The same piece may have several ids."""
        self.exact_spaces = exact_spaces
        """False if the model was trained on text with spaces added around marks and Chinese characters."""
        self.source = source
        self._spelling = spelling
        self._hidden = hidden
        self._spelt: dict[int, bytes] = dict.fromkeys(hidden, b"")

    def to_tree(self) -> dict[str, Any]:
        """As JSON for a prepared entry, which reads ten times faster than a tokenizer's own file."""
        spelling = next(name for name, spell in _SPELLINGS.items() if spell is self._spelling)
        options = {"hidden": list(self._hidden), "exact_spaces": self.exact_spaces, "source": str(self.source)}
        return {"pieces": list(self.pieces), "spelling": spelling, "options": options}

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Vocabulary":
        return cls(tree["pieces"], _SPELLINGS[tree["spelling"]], **tree["options"])

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, token: int) -> bytes:
        spelt = self._spelt.get(token)
        if spelt is None:
            piece = self.pieces[token]
            spelt = self._spelt[token] = b"" if _CONTROL.fullmatch(piece) else self._spelling(piece)
        return spelt

    def find(self, piece: str) -> int | None:
        """The lowest id of a piece. This is a linear search, meant for a few control tokens."""
        try:
            return self.pieces.index(piece)
        except ValueError:
            return None

    def id_of(self, piece: str) -> int:
        """Like `find`, for a piece that the model cannot do without."""
        token = self.find(piece)
        if token is None:
            raise ModelError(f"{self.source} has no token {piece}; use the file that was published with this model")
        return token


def read_token_list(path: Path, size: int | None = None) -> Vocabulary:
    """Read lines of `piece id`, such as tokens.txt. `size` is the model's number of tokens; any more are ignored."""
    by_id: dict[int, str] = {}
    for number, line in enumerate(read_text(path, ModelError).split("\n"), start=1):
        if fields := _LINE.fullmatch(line.strip(_GAP)):
            token = int(fields[2])
            if token in by_id:
                raise ModelError(f"{path}, line {number}: id {token} is used twice; get the file again")
            by_id[token] = (fields[1] or "").rstrip(_GAP) or " "
        elif line.strip():
            raise ModelError(f"{path}, line {number}: expected a token and its id, but found {line[:40]!r}")
    pieces = _in_order(by_id, size, path)
    highest_letter = max("".join(pieces).replace(WORD_START, ""), default="")
    byte_level = "\u0180" <= highest_letter <= "\u01bf"  # No language's alphabet ends here; icefall's does.
    return Vocabulary(pieces, spell_icefall_bytes if byte_level else spell_sentencepiece, source=path)


def read_tokenizer_json(path: Path, size: int | None = None) -> Vocabulary:
    """Read a Hugging Face tokenizer that holds SentencePiece or GPT-2 byte-level pieces."""
    tokenizer = read_json(path)
    try:
        listed = tokenizer["model"]["vocab"]
        if isinstance(listed, dict):
            by_id = dict(zip(listed.values(), listed, strict=True))
        else:
            by_id = {token: str(piece) for token, (piece, _score) in enumerate(listed)}
        added = tokenizer.get("added_tokens") or []
        by_id |= {token["id"]: str(token["content"]) for token in added}
        hidden = [token["id"] for token in added if token.get("special")]
        byte_level = (tokenizer.get("decoder") or {}).get("type") == "ByteLevel"
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ModelError(f"{path} is not a Hugging Face tokenizer; get the file again") from error
    spelling = spell_gpt2_bytes if byte_level else spell_sentencepiece
    return Vocabulary(_in_order(by_id, size, path), spelling, hidden=hidden, exact_spaces=True, source=path)


def _in_order(by_id: dict[int, str], size: int | None, path: Path) -> list[str]:
    try:
        return list(map(by_id.__getitem__, range(size or len(by_id) or 1)))
    except KeyError as missing:
        needed = f", but the model has {size} tokens" if size else ""
        raise ModelError(f"{path} has no token with id {missing}{needed}; use the file published with it") from None
