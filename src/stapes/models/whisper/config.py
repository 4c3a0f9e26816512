"""The sizes and decoding rules that a checkpoint's JSON files state."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Final

from stapes.errors import ArgumentError, ModelError
from stapes.text.files import read_json
from stapes.text.languages import language_code

WINDOW_FRAMES: Final = 1500  # 30 s
FRAME_SAMPLES: Final = 320  # 20 ms, or two frames of features
TEXT_POSITIONS: Final = 448
HEAD_SIZE: Final = 64

_ENGLISH_ONLY_TOKENS = 51_864
_LARGEST_SIZE = 1 << 17
_TURBO = 128, 4  # Its mel bins and decoder layers.


@dataclass(frozen=True, slots=True)
class Config:
    n_mels: int
    width: int
    encoder_layers: int
    decoder_layers: int
    multilingual: bool
    suppressed: tuple[int, ...]
    suppressed_first: tuple[int, ...]
    alignment_heads: tuple[tuple[int, int], ...]
    """The layer and head of each cross attention that follows the speech."""
    tied: bool
    """Whether the embedding also gives the logits."""
    language: str | None
    """The one to take when the caller names none. A fine-tune may have forgotten how to detect it."""

    @property
    def heads(self) -> int:
        return self.width // HEAD_SIZE

    @property
    def is_turbo(self) -> bool:
        """It transcribes when asked to translate, and never writes the no-speech token."""
        return (self.n_mels, self.decoder_layers) == _TURBO


def read_config(file: Path, generation_file: Path | None) -> Config:
    stated = read_json(file)

    def size(key: str) -> int:
        value = stated.get(key)
        if not (isinstance(value, int) and 0 < value < _LARGEST_SIZE):
            raise ModelError(f"{file} gives {key} as {value!r}; use the file that was published with this model")
        return value

    width, layers, heads = size("d_model"), size("decoder_layers"), size("decoder_attention_heads")
    if not width == heads * HEAD_SIZE == size("encoder_attention_heads") * HEAD_SIZE:
        raise ModelError(f"{file} has attention heads of another size than Whisper's {HEAD_SIZE}; use another model")
    if (activation := stated.get("activation_function", "gelu")) != "gelu":
        raise ModelError(f"{file} has the activation {activation!r} in place of Whisper's GELU; use another model")
    rules = stated | (read_json(generation_file) if generation_file else {})
    try:
        return Config(
            n_mels=size("num_mel_bins"),
            width=width,
            encoder_layers=size("encoder_layers"),
            decoder_layers=layers,
            multilingual=size("vocab_size") > _ENGLISH_ONLY_TOKENS,
            suppressed=tuple(map(int, rules.get("suppress_tokens") or ())),
            suppressed_first=tuple(map(int, rules.get("begin_suppress_tokens") or ())),
            alignment_heads=_alignment_heads(rules.get("alignment_heads") or (), layers, heads),
            tied=bool(stated.get("tie_word_embeddings", True)),
            language=_language(rules.get("language"), generation_file or file),
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise ModelError(f"{generation_file or file} has a damaged list ({error}); get it again") from error


def _language(stated: Any, file: Path) -> str | None:
    """transformers takes a name, a code or a token."""
    try:
        return language_code(str(stated).strip("<|>")) if stated else None
    except ArgumentError as error:
        raise ModelError(f"{file} names the unknown language {stated!r}; correct it, or take it out") from error


def _alignment_heads(listed: Any, layers: int, heads: int) -> tuple[tuple[int, int], ...]:
    pairs = sorted((int(layer), int(head)) for layer, head in listed)
    if pairs and all(0 <= layer < layers and 0 <= head < heads for layer, head in pairs):
        return tuple(pairs)
    # OpenAI's default. A distilled model may still list its teacher's heads.
    return tuple((layer, head) for layer in range(layers // 2, layers) for head in range(heads))
