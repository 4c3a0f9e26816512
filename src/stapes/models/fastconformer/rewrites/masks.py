"""Dropping the masks that hide padding, of which a single clip has none.

Every mask starts as `position < length`, which is then true throughout. That one value is followed through whatever
reshapes, negates or scales it, up to the places where it meets the signal and turns out to change nothing.
"""

import operator
from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from stapes.onnx.editing import constant, dependants, replace

_REARRANGING = {"Cast", "Expand", "Identity", "Reshape", "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
_ARITHMETIC: dict[str, Callable[..., float]] = {
    "And": min,
    "Mul": operator.mul,
    "Not": operator.not_,
    "Sub": operator.sub,
}
_NEUTRAL = {"Add": 0, "Mul": 1}


def drop_padding_masks(graph: ir.Graph) -> int:
    """Return how many uses of a mask were removed."""
    integers = [value for value in graph.inputs if value.dtype is not None and value.dtype.is_integer()]
    lengths = dependants(graph, integers, through_shapes=False)
    signal = dependants(graph, set(graph.inputs) - set(integers), through_shapes=False)
    uniform: dict[ir.Value | None, float] = {}  # The tensors whose elements are all the same, with that element.
    n_dropped = 0
    for node in list(graph):
        if node.op_type == "Less" and node.inputs[0] not in lengths and node.inputs[1] in lengths:
            if signal.isdisjoint(node.inputs):
                uniform[node.outputs[0]] = True
        elif (element := _only_element(node, uniform)) is not None:
            uniform[node.outputs[0]] = element
        elif (unchanged := _masked_operand(node, uniform)) is not None and unchanged in signal:
            replace(node.outputs[0], unchanged)
            n_dropped += 1
    return n_dropped


def _only_element(node: ir.Node, uniform: dict[ir.Value | None, float]) -> float | None:
    def element(value: ir.Value | None) -> float | None:
        known = constant(value)
        return known.item() if known is not None and known.size == 1 else uniform.get(value)

    if node.op_type == "ConstantOfShape":
        fill = node.attributes.get_tensor("value")
        return 0 if fill is None else float(np.asarray(fill).item())
    if node.op_type in _REARRANGING:
        return element(node.inputs[0])
    if node.op_type in _ARITHMETIC and None not in (operands := list(map(element, node.inputs))):
        return _ARITHMETIC[node.op_type](*operands)
    return None


def _masked_operand(node: ir.Node, uniform: dict[ir.Value | None, float]) -> ir.Value | None:
    """The operand that `node` passes on as it is."""
    if node.op_type == "Where" and node.inputs[0] in uniform:
        return node.inputs[1 if uniform[node.inputs[0]] else 2]
    if node.op_type in _NEUTRAL:
        for operand, mask in (node.inputs, node.inputs[::-1]):
            if uniform.get(mask) == _NEUTRAL[node.op_type]:
                return operand
    return None
