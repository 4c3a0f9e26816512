"""Writing a graph for a model that is published without one."""

import itertools
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike

Operand: TypeAlias = ir.Value | ArrayLike | None
MICROSOFT = "com.microsoft"
"""The domain of onnxruntime's own operators."""

_numbers = itertools.count()


class Builder:
    """Adds nodes at the end of a graph. An operand that is not a value is a constant."""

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


def save(model: ir.Model, file: Path) -> None:
    """Write a graph with its weights in a second file, which onnxruntime maps and so never holds twice."""
    ir.save(model, file, format="protobuf", external_data=f"{file.name}.data", size_threshold_bytes=1024)


def _fresh(kind: str) -> str:
    return f"stapes_{kind}_{next(_numbers)}"
