"""Saving a rewritten graph that goes on using its publisher's weight files."""

import os
from pathlib import Path

import onnx_ir as ir

from stapes.graphs.editing import save


def save_borrowing_weights(model: ir.Model, file: Path) -> str | None:
    """Write the graph alone if its weights lie in external files, and return the folder to look for them in.

    Weights from within the graph's own file are written beside `file`.
    """
    external = [
        (value, value.const_value, Path(value.const_value.path).resolve())
        for graph in model.graphs()
        for value in graph.initializers.values()
        if isinstance(value.const_value, ir.ExternalTensor)
    ]
    if not external:
        save(model, file)
        return None
    # onnxruntime follows no link out of the folder that it is given, and the hub's cache consists of such links.
    folder = Path(os.path.commonpath({path.parent for _, _, path in external}))
    for value, tensor, path in external:
        value.const_value = ir.ExternalTensor(
            path.relative_to(folder),
            tensor.offset,
            tensor.length,
            tensor.dtype,
            shape=tensor.shape,
            name=tensor.name or "",
            base_dir=folder,
        )
    ir.save(model, file, format="protobuf")
    return str(folder)
