"""What can be told of an ONNX graph without loading it, or any library."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

_METADATA_FIELD = 14  # ModelProto.metadata_props, each a key and then a value.
_NUMBER, _BYTES = 0, 2  # The protobuf wire types that a ModelProto's own fields have.


class Field(NamedTuple):
    """A field of bytes in a protobuf message."""

    number: int
    start: int
    """Where its header begins."""
    size: int
    """Of its content."""


def with_weights(graph: str, names: Iterable[str]) -> list[str]:
    """A graph, then its external weights: `x.onnx.data`, `x.weights`, or `x.onnx_data`, `x.onnx_data_1` and so on."""
    starts = f"{graph}.data", f"{graph}_data", f"{graph.removesuffix('.onnx')}.weights"
    return [graph, *sorted(name for name in names if name.startswith(starts))]


def read_metadata(graph: Path) -> dict[str, str]:
    """Skip over the weights to the metadata. A damaged file has none; opening it tells what is wrong."""
    metadata = {}
    with graph.open("rb") as file:
        for field in protobuf_fields(file, os.fstat(file.fileno()).st_size):
            if field.number == _METADATA_FIELD:
                parts = protobuf_fields(file, file.tell() + field.size)
                texts = {part.number: file.read(part.size).decode(errors="replace") for part in parts}
                metadata[texts.get(1, "")] = texts.get(2, "")
    return metadata


def protobuf_fields(file: BinaryIO, end: int) -> Iterator[Field]:
    """Each field of bytes in the protobuf message that lies up to `end`, with the file at its content."""
    while (start := file.tell()) < end:
        field, kind = divmod(_number(file), 8)
        size = _number(file)
        after = file.tell() + size
        if not field or kind not in (_NUMBER, _BYTES) or (kind == _BYTES and after > end):
            return
        if kind == _BYTES:
            yield Field(field, start, size)
            file.seek(after)


def _number(file: BinaryIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = int.from_bytes(file.read(1))
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number
