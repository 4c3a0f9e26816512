"""The layers of a Zipformer's graphs: its vectors beside the usual kinds, and how its products are packed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import onnx_ir as ir

from stapes.nn.packing import pack, pack_int8, prevent_saturation
from stapes.onnx.dataflow import Dataflow, Layer, Layers, made_by, signal_from, sole_user
from stapes.onnx.layers import PRODUCTS, Convolution, Linear
from stapes.onnx.reading import Array, read_graph, stored_array
from stapes.onnx.running import compute
from stapes.protocols import Floats, Tree


@dataclass(eq=False)
class _Vector(Layer):
    """The learnt operand of an elementwise step."""

    values: Floats

    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        values = flow.constant_operand(node) if cls.applies_to(node) else None
        # One number alone is part of an activation, unless it is a norm's gain.
        if values is None or (values.size == 1 and cls is not NormGain):
            return None
        return cls(flow, node, values.astype(np.float32))

    @staticmethod
    def applies_to(node: ir.Node) -> bool:
        raise NotImplementedError


class NormBias(_Vector):
    @staticmethod
    def applies_to(node: ir.Node) -> bool:
        return node.op_type == "Sub" and sole_user(node.outputs[0], "Pow") is not None


class NormGain(_Vector):
    @staticmethod
    def applies_to(node: ir.Node) -> bool:
        return node.op_type == "Mul" and any(made_by(value, "Pow") for value in node.inputs)


class Downsampling(_Vector):
    """The weights of a mean over neighbouring frames."""

    @staticmethod
    def applies_to(node: ir.Node) -> bool:
        return node.op_type == "Mul" and sole_user(node.outputs[0], "ReduceSum") is not None


class Scale(_Vector):
    """Of a bypass, or of a chunk's edges. The scales of quantised weights belong to their product."""

    @staticmethod
    def applies_to(node: ir.Node) -> bool:
        return node.op_type == "Mul" and not any(made_by(value, "DynamicQuantizeLinear") for value in node.inputs)


def encoder_layers(file: Path, probe: Mapping[str, Array]) -> Layers:
    """`probe` feeds the graph, features first. Position tables and edge scales come out as they are at its length."""
    graph, features = read_graph(file).graph, [*probe][:1]
    signal = signal_from(graph, features)
    steps = [node for node in graph if node.op_type in (*PRODUCTS, "Mul") and node.outputs[0] in signal]
    fixed = {value: None for node in steps for value in node.inputs[:2] if value is not None and value not in signal}
    computed = [value for value in fixed if value.producer() and stored_array(value) is None]
    for value, array in zip(computed, compute(computed, [probe])[0], strict=True):
        value.const_value = ir.tensor(array)
    return Dataflow(graph, features, [Linear, Convolution, NormBias, NormGain, Downsampling, Scale]).layers()


def pack_linear(linear: Linear, *, int8: bool, rows: Array | slice = slice(None)) -> Tree:
    """Pack it with its inputs reordered by `rows`. Published int8 weights are changed as little as can be."""
    scales, bias = linear.scales(), linear.bias()
    if int8 and scales is not None and (stored := linear.stored()[rows]).dtype == np.int8:
        integers, scales = prevent_saturation(stored, scales)  # On every CPU, so that an export runs on any.
        return pack_int8(integers, scales, np.zeros(stored.shape[1], np.float32) if bias is None else bias)
    return pack(linear.weights()[rows], bias, int8=int8)
