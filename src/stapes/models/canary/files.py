"""Which files make a Canary model: onnx-asr's export, or else a transformers checkpoint."""

from collections.abc import Sequence

from stapes.errors import ArgumentError
from stapes.models.seq2seq.files import select_checkpoint
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.sources.folder import CONFIG, Folder, require_files

VOCABULARY = "vocab.txt"
FLOAT32 = ("encoder-model.onnx", "decoder-model.onnx")
INT8 = ("encoder-model.int8.onnx", "decoder-model.int8.onnx")


def claims(folder: Folder) -> bool:
    return folder.model_type == "canary" or (
        folder.model_type in (None, "nemo-conformer-aed") and _has_graphs(folder.names)
    )


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    if not _has_graphs(names):
        return select_checkpoint("Canary", names, settings)
    if settings.variant is not None:
        raise ArgumentError(f"Canary has no variant {settings.variant!r}; choose with precision instead")
    graphs = _choose_graphs(set(names), settings)
    require_files("Canary", [*graphs, VOCABULARY], names)
    config = [CONFIG] if CONFIG in names else []
    return [*with_weights(graphs[0], names), *with_weights(graphs[1], names), VOCABULARY, *config]


def _has_graphs(names: Sequence[str]) -> bool:
    return not {*FLOAT32, *INT8}.isdisjoint(names)


def _choose_graphs(names: set[str], settings: LoadSettings) -> tuple[str, str]:
    """Float32 is preferred even for int8, which is then made from it: the published int8 files err far more."""
    n_float32, n_int8 = len(names.intersection(FLOAT32)), len(names.intersection(INT8))
    if settings.precision == "float32" and not n_float32:
        raise ArgumentError(f"this Canary model has only int8 files; add {' and '.join(FLOAT32)} for float32")
    if settings.precision == "int8" and not settings.accelerate:
        if not n_int8:
            raise ArgumentError("this Canary model has only float32 files, so precision='int8' needs accelerate=True")
        return INT8
    # A missing float32 file is reported, and not made up for with a less accurate model.
    return FLOAT32 if n_float32 and (settings.precision != "int8" or n_float32 >= n_int8) else INT8
