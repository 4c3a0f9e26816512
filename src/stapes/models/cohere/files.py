"""Which files make a Cohere Transcribe model: onnx-community's export, or else a transformers checkpoint."""

from collections.abc import Sequence
from typing import NamedTuple

from stapes.errors import ArgumentError
from stapes.models.seq2seq.files import TOKENIZER, select_checkpoint
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.sources.folder import Folder, require_files


class Export(NamedTuple):
    """One variant's graphs in one layout."""

    variant: str
    precision: str
    graphs: tuple[str, str]


_VARIANTS = [  # In order of preference.
    ("quantized", "_quantized", "int8"),
    ("fp32", "", "float32"),
    ("fp16", "_fp16", "float16"),
    ("q4", "_q4", "int4"),
    ("q4f16", "_q4f16", "int4"),
]
_EXPORTS = [
    Export(variant, precision, (f"{folder}encoder_model{suffix}.onnx", f"{folder}decoder_model_merged{suffix}.onnx"))
    for variant, suffix, precision in _VARIANTS
    for folder in ("onnx/", "")
]


def claims(folder: Folder) -> bool:
    """Optimum names the graphs of every encoder-decoder alike."""
    has_graphs = any(graph in folder.names for export in _EXPORTS for graph in export.graphs)
    return folder.model_type == "cohere_asr" or (has_graphs and "cohere" in (folder.model_type or "cohere"))


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    export = choose_export(names, settings)
    if export is None:
        return select_checkpoint("Cohere Transcribe", names, settings)
    require_files("Cohere Transcribe", [*export.graphs, TOKENIZER], names)
    return [*(name for graph in export.graphs for name in with_weights(graph, names)), TOKENIZER]


def choose_export(names: Sequence[str], settings: LoadSettings) -> Export | None:
    """The encoder and decoder always come from one variant. A whole pair is preferred to half of a better one."""
    present = [export for export in _EXPORTS if any(graph in names for graph in export.graphs)]
    allowed = [
        export
        for export in present
        if settings.variant in (None, export.variant) and settings.precision in ("auto", export.precision)
    ]
    if present and not allowed:
        asked = f"variant={settings.variant!r} and precision={settings.precision!r}"
        offer = ", ".join(dict.fromkeys(f"{export.variant!r} ({export.precision})" for export in present))
        raise ArgumentError(f"this Cohere Transcribe model has no files for {asked}; its variants are {offer}")
    return max(allowed, key=lambda export: all(graph in names for graph in export.graphs), default=None)
