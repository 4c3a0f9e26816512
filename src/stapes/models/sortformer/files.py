"""Sortformer's files: one graph, which may share its folder with other versions and other models."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.results import ModelInfo

if TYPE_CHECKING:
    from stapes.models.sortformer.network import Network

_PREPARED = "sortformer.onnx"
_REWRITTEN = "onnxruntime, rewritten graph"
_PUBLISHED = "onnxruntime, published graph"


@dataclass(frozen=True, slots=True)
class Sortformer:
    """A loaded model: immutable, and shared between threads."""

    network: "Network"
    info: ModelInfo


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    graphs = [name for name in names if name.endswith(".onnx")]
    if len(graphs) > 1:  # A lone graph may have any name; loading tells whether it is ours.
        graphs = [name for name in graphs if "sortformer" in name.lower()]
    if not graphs:
        return []
    versions = ", ".join(sorted(set(map(_version, graphs))))
    if settings.variant is not None:
        graphs = [name for name in graphs if settings.variant in (_version(name), name, PurePosixPath(name).stem)]
        if not graphs:
            raise ArgumentError(f"there is no variant {settings.variant!r}; choose from {versions}")
    graphs = [name for name in graphs if not _is_quantized(name)] or graphs  # Ours are made from float32.
    if len(graphs) > 1:
        choices = ", ".join(graphs if len(set(map(_version, graphs))) < len(graphs) else map(_version, graphs))
        raise ArgumentError(f"there are several Sortformer models; choose a variant from {choices}")
    return with_weights(graphs[0], names)


def load(folder: Path, names: Sequence[str], settings: LoadSettings) -> Sortformer:
    from stapes.models.sortformer.network import Network
    from stapes.onnx.published import open_published

    source = folder / names[0]
    published = "int8" if _is_quantized(names[0]) else "float32"
    precision = published if settings.precision == "auto" else settings.precision
    try:
        network = _open_prepared([folder / name for name in names], precision, settings)
        return Sortformer(network, ModelInfo("sortformer", (), precision, _REWRITTEN, streaming=True))
    except CannotAccelerateError as refusal:
        if precision != published:
            raise ArgumentError(f"{source} is {published} and cannot run in {precision}: {refusal}") from refusal
        info = ModelInfo("sortformer", (), precision, _PUBLISHED, str(refusal), streaming=True)
    return Sortformer(Network(open_published(source, settings)), info)


def _open_prepared(sources: list[Path], precision: str, settings: LoadSettings) -> "Network":
    from stapes.models.sortformer.network import Network
    from stapes.onnx.sessions import Session
    from stapes.sources.cache import Metadata, load_prepared

    if not settings.accelerate:
        raise CannotAccelerateError("accelerate is off")
    if not settings.on_cpu:
        raise CannotAccelerateError("the rewritten graph is for the CPU")
    if _is_quantized(sources[0].name):
        raise CannotAccelerateError("only a float32 file can be rewritten")

    def build(folder: Path) -> Metadata:
        from stapes.models.sortformer.prepare import prepare

        prepare(sources[0], folder / _PREPARED, settings)
        return {}

    def open_entry(folder: Path, metadata: Metadata) -> Network:
        return Network(Session(folder / _PREPARED, settings, name=str(sources[0])))

    return load_prepared(f"sortformer-{precision}-2", sources, build, open_entry)


def _version(name: str) -> str:
    """Such as "v2.1", or else the file's name."""
    stem = PurePosixPath(name).stem
    return found[0] if (found := re.search(r"(?<![a-z])v\d+(\.\d+)*", stem)) else stem


def _is_quantized(name: str) -> bool:
    return bool(re.search("int8|quant", PurePosixPath(name).name.lower()))
