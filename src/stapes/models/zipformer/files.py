"""Which files make a Zipformer, in each published layout."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import TypeAlias

from stapes.errors import ArgumentError, ModelNotFoundError
from stapes.onnx.files import with_weights
from stapes.protocols import LoadSettings
from stapes.sources.folder import Folder

_PARTS = ("encoder", "decoder", "joiner")
_GRAPH = re.compile(r"(?P<folder>.*/|)(?P<part>encoder|decoder|joiner)(?P<stem>[^/]*?)(?P<type>\.int8|\.fp16|)\.onnx")
_OTHER_FAMILIES = ("-model", "_model")

Graphs: TypeAlias = dict[tuple[str, str], str]
"""One variant's file names, by part and type."""


def claims(folder: Folder) -> bool:
    """icefall writes no config.json, so only the names tell. A family with graphs named alike must come first."""
    return True


def select_files(names: Sequence[str], settings: LoadSettings) -> list[str]:
    """The three graphs, tokens.txt, and then any files that hold the encoder's weights."""
    variants: defaultdict[tuple[str, str], Graphs] = defaultdict(dict)
    for name in names:
        if (graph := _GRAPH.fullmatch(name)) and not graph["stem"].startswith(_OTHER_FAMILIES):
            variants[graph["folder"], graph["stem"]][graph["part"], graph["type"]] = name
    if not variants:
        return []
    folder, stem = _choose_variant(variants, settings.variant)
    graphs = [_choose_type(variants[folder, stem], part, settings) for part in _PARTS]
    _, *weights = with_weights(graphs[0], names)
    return [*graphs, _find_tokens(names, folder), *weights]


def _choose_variant(variants: dict[tuple[str, str], Graphs], wanted: str | None) -> tuple[str, str]:
    def label(variant: tuple[str, str]) -> str:
        return "".join(variant).strip("-_./") or "(unnamed)"

    def missing(variant: tuple[str, str]) -> list[str]:
        return [part for part in _PARTS if not any(found == part for found, _ in variants[variant])]

    matching = list(variants)
    if wanted is not None:
        as_whole_words = re.compile(rf"(?<![^\W_]){re.escape(wanted)}(?![^\W_])")
        exact = [variant for variant in variants if label(variant) == wanted]
        matching = exact or [variant for variant in variants if as_whole_words.search(label(variant))]
        if not matching and len(variants) == 1:
            raise ArgumentError(f"there is no variant {wanted!r}, only one model; leave out variant")
        if not matching:
            raise ArgumentError(f"there is no variant {wanted!r}; choose from {', '.join(map(label, variants))}")
    complete = [variant for variant in matching if not missing(variant)]
    if not complete:
        folder, stem = nearest = min(matching, key=lambda variant: len(missing(variant)))
        present = next(iter(variants[nearest].values()))
        raise ModelNotFoundError(
            f"{present} needs {folder}{missing(nearest)[0]}{stem}.onnx beside it; "
            "a Zipformer's three graphs must come from the same variant"
        )
    if len(complete) > 1:
        raise ArgumentError(f"there are several variants; choose one of {', '.join(map(label, complete))}")
    return complete[0]


def _choose_type(graphs: Graphs, part: str, settings: LoadSettings) -> str:
    if settings.precision == "float32":
        if (part, "") not in graphs:
            present = next(name for (found, _), name in graphs.items() if found == part)
            raise ArgumentError(f"precision float32 needs a float32 {part}, but there is only {present}")
        return graphs[part, ""]
    # The decoder runs only after a token, so int8 would cost it accuracy and save no time.
    preferred = ("", ".int8", ".fp16") if part == "decoder" else (".int8", "", ".fp16")
    return next(graphs[part, suffix] for suffix in preferred if (part, suffix) in graphs)


def _find_tokens(names: Sequence[str], folder: str) -> str:
    if f"{folder}tokens.txt" in names:
        return f"{folder}tokens.txt"
    elsewhere = [name for name in names if PurePosixPath(name).name == "tokens.txt"]  # As in icefall's own layout.
    if len(elsewhere) != 1:
        raise ModelNotFoundError(f"{folder}tokens.txt is missing; put the model's own beside its graphs")
    return elsewhere[0]
