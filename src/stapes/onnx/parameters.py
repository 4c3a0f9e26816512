"""The learnt numbers that a graph applies to its input, in the order in which it applies them.

No name is read: exporters rename matrices and optimisers rename biases. What they may or may not have folded, such as a
norm's gain, is taken from one run of the graph, so both forms give the same list.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from stapes.errors import CannotAccelerateError
from stapes.onnx.editing import dependants, made_by, sole_user, with_constant
from stapes.onnx.reading import constant, serialize, weights_folder
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings

Array: TypeAlias = NDArray[Any]
Role: TypeAlias = Literal["shift", "gain", "mean", "scale"]
"""A shift is subtracted, a gain multiplies a power, a mean weights a sum, and a scale multiplies anything else."""
_PRODUCTS = ("MatMul", "MatMulInteger", "Gemm")
_LARGE = 1 << 14


@dataclass(frozen=True, eq=False)
class Product:
    """A product with a matrix, [inputs, outputs], or with a batch of them. Each stays in the graph until it is read."""

    node: ir.Node
    stored: Callable[[], Array]
    scales: Floats | None
    """Present if the stored weights are integers, from which any zero point has been taken."""
    bias: Floats | None

    def floats(self) -> Floats:
        weights = self.stored().astype(np.float32)
        return weights if self.scales is None else weights * self.scales

    def source(self) -> ir.Node | None:
        """The nearest product upstream."""
        node: ir.Node | None = self.node
        while node is not None:
            operands = with_constant(node) if node.op_type == "Add" else None  # A bias may be the first operand.
            value = operands[0] if operands else node.inputs[0]
            if product := made_by(value, *_PRODUCTS):
                return product
            node = None if value is None else value.producer()
        return None


@dataclass(frozen=True, eq=False)
class Convolution:
    filters: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Vector:
    """The fixed operand of an elementwise step."""

    role: Role
    values: Floats


@dataclass(frozen=True, eq=False)
class Embedding:
    table: Floats


Parameter: TypeAlias = Product | Convolution | Vector | Embedding


def list_parameters(model: ir.Model, probe: Mapping[str, Array], n_inputs: int = 1) -> list[Parameter]:
    """List what is applied to the first `n_inputs` inputs. `probe` feeds the graph, which is spoilt afterwards."""
    signal = dependants(model.graph, model.graph.inputs[:n_inputs], through_shapes=False)
    steps = [(node, fixed) for node in model.graph if (fixed := _fixed_operand(node, signal)) is not None]
    read = _readers(model, [fixed for _, fixed in steps], probe)
    found = (_parameter(node, fixed, read[fixed]) for node, fixed in steps)
    return [parameter for parameter in found if parameter is not None]


def _fixed_operand(node: ir.Node, signal: set[ir.Value]) -> ir.Value | None:
    if node.op_type not in (*_PRODUCTS, "Conv", "Gather", "Mul", "Sub") or node.outputs[0] not in signal:
        return None
    if node.op_type == "Mul" and made_by(node.inputs[0], "DynamicQuantizeLinear"):
        return None  # The scale of a product's weights, which is listed with them.
    operands = node.inputs[1:] if node.op_type == "Sub" else node.inputs[:2]
    return next((value for value in operands if value not in signal), None)


def _parameter(node: ir.Node, fixed: ir.Value, read: Callable[[], Array]) -> Parameter | None:
    if node.op_type in _PRODUCTS:
        return _product(node, read)
    values = read()
    if node.op_type == "Conv":
        bias = _optional_input(node, 2)
        return Convolution(values.astype(np.float32), np.zeros(len(values), np.float32) if bias is None else bias)
    if node.op_type == "Gather":
        return _embedding(node, values) if fixed is node.inputs[0] else None
    if node.op_type == "Mul" and any(made_by(value, "Pow") for value in node.inputs):
        return Vector("gain", values.astype(np.float32))
    if values.size == 1:  # Part of an activation.
        return None
    if node.op_type == "Sub":
        return Vector("shift", values.astype(np.float32))
    return Vector("mean" if sole_user(node.outputs[0], "ReduceSum") else "scale", values.astype(np.float32))


def _product(node: ir.Node, read: Callable[[], Array]) -> Product:
    if node.op_type == "Gemm":
        transposed = node.attributes.get_int("transB", 0)
        return Product(node, lambda: read().T if transposed else read(), None, _optional_input(node, 2))
    if node.op_type == "MatMul":
        return Product(node, read, None, _bias_added_to(node.outputs[0]))
    # Dynamic quantisation: the integer sums are cast, then multiplied by the input's scale times the weights'.
    cast = sole_user(node.outputs[0], "Cast")
    rescale = cast and sole_user(cast.outputs[0], "Mul")
    scales = rescale and with_constant(made_by(rescale.inputs[1], "Mul"))
    if not rescale or not scales:
        raise CannotAccelerateError("its products are quantised in an unknown way")
    zero_point = _optional_input(node, 3)
    if zero_point is None or not zero_point.any():
        return Product(node, read, scales[1], _bias_added_to(rescale.outputs[0]))
    return Product(node, lambda: read().astype(np.int16) - zero_point, scales[1], _bias_added_to(rescale.outputs[0]))


def _embedding(node: ir.Node, table: Array) -> Embedding:
    if dequantize := sole_user(node.outputs[0], "DequantizeLinear"):
        scale, *zero_point = (np.asarray(constant(value), np.float32) for value in dequantize.inputs[1:])
        table = (table - sum(zero_point, np.float32(0))) * scale
    return Embedding(table.astype(np.float32))


def _optional_input(node: ir.Node, index: int) -> Array | None:
    return constant(node.inputs[index]) if index < len(node.inputs) else None


def _bias_added_to(value: ir.Value) -> Floats | None:
    operands = with_constant(sole_user(value, "Add"))
    return None if operands is None else operands[1]


def _readers(
    model: ir.Model, values: list[ir.Value], probe: Mapping[str, Array]
) -> dict[ir.Value, Callable[[], Array]]:
    readers: dict[ir.Value, Callable[[], Array]] = {}
    computed = []
    for value in dict.fromkeys(values):
        if (tensor := ir.convenience.get_const_tensor(value)) is not None:
            readers[value] = tensor.numpy
        else:
            computed.append(value)
    if computed:
        arrays = _run_for(model, computed, probe, unneeded=list(readers))
        readers |= {value: array.view for value, array in zip(computed, arrays, strict=True)}
    return readers


def _run_for(
    model: ir.Model, wanted: list[ir.Value], probe: Mapping[str, Array], unneeded: list[ir.Value]
) -> list[Array]:
    """Compute values that depend on the signal's shape at most. Zeros stand in for large weights, to save memory."""
    graph, inputs = model.graph, dict(probe)
    for value in unneeded:
        tensor = value.const_value
        if value.name and value.name in graph.initializers and tensor is not None and tensor.size > _LARGE:
            del graph.initializers[value.name]
            graph.inputs.append(value)
            inputs[value.name] = np.zeros(tensor.shape.numpy(), tensor.dtype.numpy())
    for value in wanted:
        value.dtype = value.dtype or ir.DataType.FLOAT
    graph.outputs[:] = wanted
    return Session(serialize(model), LoadSettings(), optimize=False, weights_folder=weights_folder(model)).run(inputs)
