"""Finding the files of an exported model among the names in a folder or repository."""

from collections.abc import Sequence

from stapes.errors import ModelNotFoundError


def with_weights(graph: str, names: Sequence[str]) -> list[str]:
    """A graph, then its external weights: `x.onnx.data`, or `x.onnx_data`, `x.onnx_data_1` and so on."""
    return [graph, *sorted(name for name in names if name.startswith((f"{graph}.data", f"{graph}_data")))]


def require_files(family: str, needed: Sequence[str], names: Sequence[str]) -> None:
    for name in needed:
        if name not in names:
            raise ModelNotFoundError(f"this {family} model lacks {name}; get it from where the other files came")
