"""Dividing an attention decoder into the work for each piece of audio and the work for each token."""

from collections.abc import Collection
from typing import Any

import onnx_ir as ir

from stapes.onnx.editing import MICROSOFT, Builder, tidy


def with_outputs(model: ir.Model, names: Collection[str]) -> ir.Model:
    """A copy with only what it takes to compute some of the outputs. It shares the weights of `model`."""
    model.graph.sort()
    part = model.clone()
    part.graph.outputs[:] = [value for value in part.graph.outputs if value.name in names]
    n_nodes = None
    while n_nodes != len(part.graph):
        n_nodes = len(part.graph)
        tidy(part)
        part = part.clone()  # The branches of a dropped If count as users of what they read; a copy forgets them.
    part.graph.inputs[:] = [value for value in part.graph.inputs if value.uses() or value.is_graph_output()]
    return part


def attend_from_all_beams(
    build: Builder, query: ir.Value, keys: ir.Value, values: ir.Value, **attributes: Any
) -> ir.Value:
    """Cross attention with the beams as rows of one query, so that `[1, heads, frames, size]` keys are read once."""
    rows = build.op("Unsqueeze", build.op("Flatten", query, axis=2), [0])
    attended = build.op("MultiHeadAttention", rows, keys, values, domain=MICROSOFT, **attributes)
    return build.op("Reshape", attended, build.op("Shape", query))
