"""Sortformer's files: one graph, which may share its folder with other versions and other models."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from stapes.errors import ArgumentError
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.sources.folder import Folder


def claims(folder: Folder) -> bool:
    """Its graph is published with no config.json, or among another model's files."""
    return folder.model_type is None or "sortformer" in " ".join([folder.model_type, *folder.names]).lower()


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
    graphs = [name for name in graphs if not is_quantized(name)] or graphs  # Ours are made from float32.
    if len(graphs) > 1:
        choices = ", ".join(graphs if len(set(map(_version, graphs))) < len(graphs) else map(_version, graphs))
        raise ArgumentError(f"there are several Sortformer models; choose a variant from {choices}")
    return with_weights(graphs[0], names)


def _version(name: str) -> str:
    """Such as "v2.1", or else the file's name."""
    stem = PurePosixPath(name).stem
    return found[0] if (found := re.search(r"(?<![a-z])v\d+(\.\d+)*", stem)) else stem


def is_quantized(name: str) -> bool:
    return bool(re.search("int8|quant", PurePosixPath(name).name.lower()))
