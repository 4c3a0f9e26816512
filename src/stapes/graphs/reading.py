"""Opening an ONNX file for inspection."""

from pathlib import Path
from typing import Any

import onnx_ir as ir
from numpy.typing import NDArray

from stapes.errors import ModelError


def read_graph(file: Path) -> ir.Model:
    """Parse a graph. Weights in external data files stay on disk until they are used."""
    try:
        model = ir.load(file, format="protobuf")
    except Exception as error:  # protobuf, onnx and onnx-ir each have their own.
        raise ModelError(f"{file} is not a usable ONNX model; get it again ({error})") from error
    if not model.graph.outputs:
        raise ModelError(f"{file} holds no graph; get it again")
    return model


def constant(value: ir.Value | None) -> NDArray[Any] | None:
    """The contents of an initializer or a Constant node, seen through Identity nodes; None for anything computed."""
    while value is not None and (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()
