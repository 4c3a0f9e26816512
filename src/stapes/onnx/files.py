"""Which files belong to an ONNX graph."""

from collections.abc import Iterable


def with_weights(graph: str, names: Iterable[str]) -> list[str]:
    """A graph, then its external weights: `x.onnx.data`, `x.weights`, or `x.onnx_data`, `x.onnx_data_1` and so on."""
    starts = f"{graph}.data", f"{graph}_data", f"{graph.removesuffix('.onnx')}.weights"
    return [graph, *sorted(name for name in names if name.startswith(starts))]
