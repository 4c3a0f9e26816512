"""Opening an ONNX file for inspection."""

import os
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
    _follow_links(model, file)
    return model


def weights_folder(model: ir.Model) -> str | None:
    """The folder from which the locations of a graph's external weights count, if it has any."""
    return next((os.fspath(tensor.base_dir) for tensor in _external_weights(model).values()), None)


def serialize(model: ir.Model) -> bytes:
    """The graph, in which external weights are only references."""
    serialized: bytes = ir.to_proto(model).SerializeToString()
    return serialized


def constant(value: ir.Value | None) -> NDArray[Any] | None:
    """The contents of an initializer or a Constant node, seen through Identity nodes; None for anything computed."""
    while value is not None and (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    tensor = None if value is None else ir.convenience.get_const_tensor(value)
    return None if tensor is None else tensor.numpy()


def _follow_links(model: ir.Model, file: Path) -> None:
    """Refer to the weight files where they really lie. In the hub's cache, those beside a graph are only links."""
    external = _external_weights(model)
    real_paths = {}
    for location in {tensor.location for tensor in external.values()}:
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise ModelError(f"{file} keeps weights outside its folder, in {location}; use another export")
        real_paths[location] = Path(os.path.realpath(file.parent / location))
    if not real_paths:
        return
    folder = os.path.commonpath([path.parent for path in real_paths.values()])
    for value, tensor in external.items():
        value.const_value = ir.ExternalTensor(
            real_paths[tensor.location].relative_to(folder),
            tensor.offset,
            tensor.length,
            tensor.dtype,
            shape=tensor.shape,
            name=tensor.name or "",
            base_dir=folder,
        )


def _external_weights(model: ir.Model) -> dict[ir.Value, ir.ExternalTensor]:
    return {
        value: value.const_value
        for graph in model.graphs()
        for value in graph.initializers.values()
        if isinstance(value.const_value, ir.ExternalTensor)
    }
