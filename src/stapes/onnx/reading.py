"""Opening an ONNX file for inspection, with its weights left on disk."""

import os
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import NDArray
from onnx_ir.passes.common import InlinePass

from stapes.errors import ModelError
from stapes.onnx.files import protobuf_fields

Array: TypeAlias = NDArray[Any]

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER
_LARGE_BYTES = 1 << 16


def read_graph(file: Path) -> ir.Model:
    """Parse a graph. Large weights, in this file or another, are only referred to until `stored_array` reads them."""
    try:
        model = ir.from_proto(_parse_structure(file))
        if model.functions:
            InlinePass()(model)
        model.graph.sort()
    except (MemoryError, OSError):
        raise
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


def stored_array(value: ir.Value) -> Array | None:
    """The contents of an initializer or a Constant node. They are read, since mapped pages would stay resident."""
    tensor = ir.convenience.get_const_tensor(value)
    if isinstance(tensor, ir.ExternalTensor):
        stored = np.fromfile(tensor.path, np.uint8, tensor.nbytes, offset=tensor.offset or 0)
        return stored.view(tensor.dtype.numpy()).reshape(tensor.shape.numpy())
    return None if tensor is None else tensor.numpy()


def operands(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, and the values of its graph that its branches read, as those of an If do."""
    found = [value for value in node.inputs if value is not None]
    for attribute in node.attributes.values():
        if attribute.type == ir.AttributeType.GRAPH:
            branch = attribute.as_graph()
            found += [value for step in branch for value in operands(step) if value.graph is not branch]
    return found


def _parse_structure(path: Path) -> onnx.ModelProto:
    """Parsing the whole file would hold every weight twice. Instead, large ones become external data of the file."""
    with path.open("rb") as file:
        rest, graphs = _cut_out(file, 0, os.fstat(file.fileno()).st_size, _GRAPH)
        model: onnx.ModelProto = onnx.ModelProto.FromString(rest)
        for graph in graphs:
            rest, initializers = _cut_out(file, *graph, _INITIALIZER)
            model.graph.MergeFromString(rest)
            model.graph.initializer.extend(_parse_tensor(file, *place, path.name) for place in initializers)
    return model


def _parse_tensor(file: BinaryIO, start: int, size: int, file_name: str) -> onnx.TensorProto:
    rest, contents = _cut_out(file, start, size, _RAW_DATA if size >= _LARGE_BYTES else None)
    tensor: onnx.TensorProto = onnx.TensorProto.FromString(rest)
    for offset, length in contents:
        tensor.data_location = tensor.EXTERNAL
        for key, value in (("location", file_name), ("offset", offset), ("length", length)):
            tensor.external_data.add(key=key, value=str(value))
    return tensor


def _cut_out(file: BinaryIO, start: int, size: int, number: int | None) -> tuple[bytes, list[tuple[int, int]]]:
    """A protobuf message without its fields of one number, and the offset and size of each one's content."""
    kept, places, kept_from = [], [], file.seek(start)
    for field in protobuf_fields(file, start + size):
        if field.number == number:
            places.append((file.tell(), field.size))
            kept.append(os.pread(file.fileno(), field.start - kept_from, kept_from))
            kept_from = file.tell() + field.size
    return b"".join([*kept, os.pread(file.fileno(), start + size - kept_from, kept_from)]), places


def _follow_links(model: ir.Model, file: Path) -> None:
    """Refer to the weight files where they really lie. In the hub's cache, those beside a graph are only links."""
    external = _external_weights(model)
    real_paths = {}
    for location in {tensor.location for tensor in external.values()}:
        if Path(location).is_absolute() or ".." in Path(location).parts:
            raise ModelError(f"{file} keeps weights outside its folder, in {location}; use other ONNX files")
        real_paths[location] = Path(os.path.realpath(file.parent / location))
    if not real_paths:
        return
    folder = os.path.commonpath([path.parent for path in real_paths.values()])
    for value, tensor in external.items():
        path = real_paths[tensor.location]
        if not path.is_file() or path.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
            raise ModelError(f"{file.parent / tensor.location} is missing or lacks some of its weights; get it again")
        value.const_value = ir.ExternalTensor(
            path.relative_to(folder),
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
