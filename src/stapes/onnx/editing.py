"""Finding one's way through a graph by its structure, and changing it."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx_ir.passes import common as passes

from stapes.onnx.reading import stored_array

Operand: TypeAlias = ir.Value | ArrayLike | None
MICROSOFT = "com.microsoft"
"""The domain of onnxruntime's own operators."""

_DEEPEST_CONSTANT = 12  # Exporters spell a constant, such as the sizes of a Pad, in up to 8 steps.
_numbers = itertools.count()


class Builder:
    """Adds nodes at the end of a graph; `tidy` puts them in order. An operand that is not a value is a constant."""

    def __init__(self, graph: ir.Graph) -> None:
        self.graph = graph

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> ir.Value:
        self.graph.inputs.append(ir.val(name, ir.DataType.from_numpy(np.dtype(dtype)), ir.Shape(shape)))
        return self.graph.inputs[-1]

    def output(self, name: str, value: ir.Value) -> None:
        """Make a value of floats an output of the graph."""
        value.name, value.dtype = name, ir.DataType.FLOAT
        self.graph.outputs.append(value)

    def constant(self, data: ArrayLike) -> ir.Value:
        array = np.asarray(data, order="C")
        tensor = ir.tensor(array.astype(np.float32) if array.dtype == np.float64 else array, name=_fresh("constant"))
        value = ir.val(tensor.name, tensor.dtype, array.shape, const_value=tensor)
        self.graph.register_initializer(value)
        return value

    def op(self, op_type: str, *operands: Operand, domain: str = "", **attributes: Any) -> ir.Value:
        return self.ops(1, op_type, *operands, domain=domain, **attributes)[0]

    def ops(
        self, n_outputs: int, op_type: str, *operands: Operand, domain: str = "", **attributes: Any
    ) -> list[ir.Value]:
        inputs = [item if item is None or isinstance(item, ir.Value) else self.constant(item) for item in operands]
        outputs = [ir.Value(name=_fresh("value")) for _ in range(n_outputs)]
        self.graph.append(ir.node(op_type, inputs, attributes, domain=domain, outputs=outputs, name=_fresh(op_type)))
        if domain:
            self.graph.opset_imports.setdefault(domain, 1)
        return outputs


def constant(value: ir.Value | None) -> NDArray[Any] | None:
    """The contents of an initializer or a Constant node, seen through Identity nodes; None for anything computed."""
    while value is not None and (node := value.producer()) is not None and node.op_type == "Identity":
        value = node.inputs[0]
    return None if value is None else stored_array(value)


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that computes `value`, if it is of one of these types."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def sole_user(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The only node that reads the contents of `value`, if it is of one of these types. Shape nodes do not count."""
    users = [node for node in value.consumers() if node.op_type != "Shape"]
    return users[0] if len(users) == 1 and users[0].op_type in op_types and not value.is_graph_output() else None


def evaluate(value: ir.Value | None, depth: int = _DEEPEST_CONSTANT) -> NDArray[Any] | None:
    """The contents of a constant, even one that the exporter left as a few nodes; None for anything else."""
    if (known := constant(value)) is not None:
        return known
    node = None if value is None else value.producer()
    if value is None or node is None or node.domain or depth == 0:
        return None
    inputs = {}
    for operand in filter(None, node.inputs):
        inputs[operand.name] = evaluate(operand, depth - 1)
        if inputs[operand.name] is None:
            return None
    from onnx.reference import ReferenceEvaluator  # Slow to import, and most graphs never need it.

    return np.asarray(ReferenceEvaluator(ir.to_proto(node)).run([value.name], inputs)[0])  # type: ignore[index,arg-type]


def with_constant(node: ir.Node | None) -> tuple[ir.Value, NDArray[Any]] | None:
    """Split the operands of an Add, Mul or Div into the computed one and the constant."""
    if node is None:
        return None
    orders = [node.inputs] if node.op_type == "Div" else [node.inputs, node.inputs[::-1]]
    for computed, other in orders:
        if computed is not None and (known := constant(other)) is not None:
            return computed, known
    return None


def without_scale(value: ir.Value | None) -> tuple[ir.Value | None, float]:
    """What `value` was before any product or quotient with one constant number, and the factor."""
    node = made_by(value, "Mul", "Div")
    if node and (operands := with_constant(node)) and operands[1].size == 1 and (factor := operands[1].item()):
        return operands[0], factor if node.op_type == "Mul" else 1 / factor
    return value, 1.0


def head_shape(split: ir.Node) -> tuple[int, int] | None:
    """The number of heads and their size, if a Reshape to [batch, time, heads, size] states them."""
    joined = made_by(split.inputs[-1], "Concat")
    sizes: list[int] = []
    for part in map(evaluate, joined.inputs if joined else split.inputs[1:]):
        sizes += [-1] if part is None else part.tolist()
    return (sizes[-2], sizes[-1]) if len(sizes) > 2 and min(sizes[-2:]) > 0 else None


def dependants(graph: ir.Graph, sources: Iterable[ir.Value], *, through_shapes: bool = True) -> set[ir.Value]:
    """`sources` and all that is computed from them; without `through_shapes`, from their contents."""
    found = set(sources)
    for node in graph:
        if (through_shapes or node.op_type != "Shape") and not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def replace(old: ir.Value, new: ir.Value) -> None:
    """Use `new` wherever `old` was used. An output of the graph keeps its name and type."""
    if old.is_graph_output():
        assert isinstance(old.graph, ir.Graph)
        new = Builder(old.graph).op("Identity", new)
        name, old.name = old.name, new.name
        new.name, new.type, new.shape = name, old.type, old.shape
    old.replace_all_uses_with(new, replace_graph_outputs=True)


def tidy(model: ir.Model) -> None:
    """Put the nodes in an order that runs, and drop the nodes and weights that nothing uses."""
    model.graph.sort()
    passes.RemoveUnusedNodesPass()(model)


def save(model: ir.Model, file: Path) -> None:
    """Write a graph with its weights in a second file, which onnxruntime maps and so never holds twice."""
    ir.save(model, file, format="protobuf", external_data=f"{file.name}.data", size_threshold_bytes=1024)


def _fresh(kind: str) -> str:
    return f"stapes_{kind}_{next(_numbers)}"
