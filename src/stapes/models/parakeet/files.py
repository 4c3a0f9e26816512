"""Which files make a Parakeet: a transformers checkpoint, or NeMo's ONNX export as onnx-asr or sherpa-onnx names it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from stapes.errors import ArgumentError
from stapes.models.fastconformer.config import FEATURE_CONFIGS
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.sources.folder import CONFIG, Folder, checkpoint_files, require_files

TOKENIZER: Final = "tokenizer.json"
CHECKPOINT_TYPES: Final = ("parakeet_tdt", "parakeet_rnnt", "parakeet_ctc")

_ONNX_ASR_TYPES = ("nemo-conformer-tdt", "nemo-conformer-rnnt")
_FLOAT32, _INT8 = ".onnx", ".int8.onnx"


@dataclass(frozen=True, slots=True)
class _Layout:
    graphs: tuple[str, ...]
    tokens: str

    def named(self, ending: str) -> list[str]:
        return [graph + ending for graph in self.graphs]

    def count(self, ending: str, names: Sequence[str]) -> int:
        return sum(name in names for name in self.named(ending))


_ONNX_ASR = _Layout(("encoder-model", "decoder_joint-model"), "vocab.txt")
_SHERPA = _Layout(("encoder", "decoder", "joiner"), "tokens.txt")


def claims(folder: Folder) -> bool:
    if folder.model_type:
        return folder.model_type in CHECKPOINT_TYPES + _ONNX_ASR_TYPES
    if any(name.startswith(_ONNX_ASR.graphs[1]) for name in folder.names):
        return True
    # sherpa-onnx's graphs have a Zipformer's names. But NeMo's blank is the last token, and icefall's is the first.
    return _SHERPA.tokens in folder.names and folder.file(_SHERPA.tokens).read_bytes().split()[-2:-1] == [b"<blk>"]


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    """A checkpoint's weights and then its JSON files; or the graphs, the tokens, and any weights beside the encoder."""
    if settings.variant is not None:
        raise ArgumentError(f"Parakeet has no variant {settings.variant!r}; choose with precision instead")
    if weights := checkpoint_files(names):
        require_files("Parakeet", [CONFIG, TOKENIZER], names)
        return [*weights, CONFIG, TOKENIZER, *(name for name in FEATURE_CONFIGS if name in names)]
    for layout in (_ONNX_ASR, _SHERPA):
        if layout.count(_FLOAT32, names) or layout.count(_INT8, names):
            graphs = layout.named(_choose_ending(layout, names, settings))
            require_files("Parakeet", [*graphs, layout.tokens], names)
            return [*graphs, layout.tokens, *with_weights(graphs[0], names)[1:]]
    return []


def _choose_ending(layout: _Layout, names: Sequence[str], settings: LoadSettings) -> str:
    """The engine makes its int8 from float32 where it can, for the published int8 files have coarser scales."""
    n_float32, n_int8 = layout.count(_FLOAT32, names), layout.count(_INT8, names)
    if settings.precision == "float32":
        if not n_float32:
            raise ArgumentError(f"this Parakeet has only int8 files; add {layout.named(_FLOAT32)[0]} for float32")
        return _FLOAT32
    if settings.precision == "int8" and n_int8 and not (settings.accelerate and settings.on_cpu):
        return _INT8
    return _FLOAT32 if n_float32 >= n_int8 else _INT8
