"""Which files make a Canary model."""

from collections.abc import Sequence
from pathlib import Path

from stapes.errors import ArgumentError
from stapes.models.seq2seq.files import require_files
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings, SpeechModel

VOCABULARY, CONFIG = "vocab.txt", "config.json"
FLOAT32 = ("encoder-model.onnx", "decoder-model.onnx")
INT8 = ("encoder-model.int8.onnx", "decoder-model.int8.onnx")


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    # onnx-asr's transducers name their encoders alike.
    if {*FLOAT32, *INT8}.isdisjoint(names) or any(name.startswith("decoder_joint") for name in names):
        return []
    if settings.variant is not None:
        raise ArgumentError(f"Canary has no variant {settings.variant!r}; choose with precision instead")
    graphs = _choose_graphs(set(names), settings)
    require_files("Canary", [*graphs, VOCABULARY], names)
    config = [CONFIG] if CONFIG in names else []
    return [*with_weights(graphs[0], names), *with_weights(graphs[1], names), VOCABULARY, *config]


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


def load(folder: Path, names: Sequence[str], settings: LoadSettings) -> SpeechModel:
    from stapes.models.canary.model import load_canary

    return load_canary(folder, names, settings)
