"""The kinds of layer, each in every spelling that exporters, quantisers and optimisers give it."""

from dataclasses import dataclass
from typing import Final, Self

import numpy as np
import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.dataflow import Dataflow, Layer, made_by, sole_user
from stapes.onnx.reading import Array
from stapes.protocols import Floats, Tree

PRODUCTS: Final = ("MatMul", "FusedMatMul", "Gemm", "FusedGemm")
INTEGER_PRODUCTS: Final = ("MatMulInteger", "DynamicQuantizeMatMul", "MatMulIntegerToFloat")

# Which of an operator's inputs is its bias, its weights' scale and their zero point.
_BIAS = {"Gemm": 2, "FusedGemm": 2, "Conv": 2, "FusedConv": 2, "DynamicQuantizeMatMul": 4, "MatMulIntegerToFloat": 6}
_SCALE = {"DynamicQuantizeMatMul": 2, "MatMulIntegerToFloat": 3}
_ZERO_POINT = {"MatMulInteger": 3, "ConvInteger": 3, "DynamicQuantizeMatMul": 3, "MatMulIntegerToFloat": 5}


class _Weighted(Layer):
    """A node whose second input is its weights, with the nodes after it that rescale the result and add a bias."""

    def stored(self) -> Array:
        """The weights as published, less any zero point."""
        weights = self.flow.constant(self.node.inputs[1])
        zero_point = self._input(_ZERO_POINT)
        if zero_point is not None and zero_point.any():
            weights = weights - self._per_output(zero_point, weights).astype(np.int16)
        return weights.T if self.node.attributes.get_int("transB", 0) else weights

    def scales(self) -> Floats | None:
        """What the stored weights are multiplied by, if they are integers."""
        if rescale := self._rescale():
            both = (made_by(value, "Mul") for value in rescale.inputs)  # The input's scale times the weights'.
            scales = self.flow.constant_operand(next(filter(None, both), None))
        else:
            scales = self._input(_SCALE)
        if scales is None and self.node.op_type in _ZERO_POINT:
            raise CannotAccelerateError("the graph's weights are quantised in an unknown way")
        return None if scales is None else scales.ravel()

    def weights(self) -> Floats:
        weights, scales = self.stored().astype(np.float32, copy=False), self.scales()
        return weights if scales is None else weights * self._per_output(scales, weights)

    def bias(self) -> Floats | None:
        return self._bias_and_result()[0]

    def _bias_and_result(self) -> tuple[Floats | None, ir.Value]:
        result, bias = (self._rescale() or self.node).outputs[0], self._input(_BIAS)
        if bias is None and (norm := sole_user(result, "SkipLayerNormalization")):
            bias = self.flow.optional_input(norm, 4)
        elif bias is None and (add := sole_user(result, "Add")):
            bias = self.flow.constant_operand(add)
            result = result if bias is None else add.outputs[0]
        return None if bias is None else bias.astype(np.float32).ravel(), result

    def _rescale(self) -> ir.Node | None:
        cast = sole_user(self.node.outputs[0], "Cast") if self.node.op_type.endswith("Integer") else None
        return cast and sole_user(cast.outputs[0], "Mul")

    def _input(self, places: dict[str, int]) -> Array | None:
        return self.flow.optional_input(self.node, places[self.node.op_type]) if self.node.op_type in places else None

    def _per_output(self, values: Array, weights: Array) -> Array:
        return values


class Linear(_Weighted):
    """A product with a matrix, [inputs, outputs], or with a batch of them."""

    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        is_product = node.op_type in PRODUCTS or node.op_type in INTEGER_PRODUCTS
        return cls(flow, node) if is_product and flow.is_constant(node.inputs[1]) else None

    def read(self) -> Tree:
        return {"weights": self.weights(), "bias": self.bias()}


class Convolution(_Weighted):
    """Its weights are [outputs, inputs of a group, *kernel]."""

    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        return cls(flow, node) if node.op_type in ("Conv", "FusedConv", "ConvInteger") else None

    def read(self) -> tuple[Floats, Floats]:
        """The weights and the bias, with any batch norm that follows folded in."""
        weights, (bias, result) = self.weights(), self._bias_and_result()
        bias = np.zeros(len(weights), np.float32) if bias is None else bias
        if norm := sole_user(result, "BatchNormalization"):
            scale, shift, mean, variance = map(self.flow.constant, norm.inputs[1:5])
            gain = scale / np.sqrt(variance + np.float32(norm.attributes.get_float("epsilon", 1e-5)))
            return weights * self._per_output(gain, weights), ((bias - mean) * gain + shift).astype(np.float32)
        return weights, bias

    def read_dense(self) -> Tree:
        """As a linear layer over patches, whose axes are those of the kernel in reverse, and then the channel."""
        weights, bias = self.read()
        return {"weights": weights.T.reshape(-1, len(weights)), "bias": bias}

    def read_depthwise(self) -> Tree:
        """With filters of [lines, taps, channels]."""
        weights, bias = self.read()
        if weights.shape[1] != 1:
            raise CannotAccelerateError("the graph mixes channels where a depthwise convolution belongs")
        return {"filters": weights.reshape(len(weights), -1, weights.shape[-1]).transpose(1, 2, 0), "bias": bias}

    def _per_output(self, values: Array, weights: Array) -> Array:
        return values.reshape(-1, *[1] * (weights.ndim - 1))


@dataclass(eq=False)
class LayerNorm(Layer):
    scale: ir.Value | None
    bias: ir.Value | None

    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        if node.op_type in ("LayerNormalization", "SkipLayerNormalization"):
            scale, bias, *_ = *node.inputs[1 if node.op_type == "LayerNormalization" else 2 :], None
            return cls(flow, node, scale, bias)
        # Before opset 17 it is spelt out, and ends in `centred / sqrt(variance) * scale + bias`.
        if node.op_type == "Div" and made_by(node.inputs[1], "Sqrt") and (scaled := sole_user(node.outputs[0], "Mul")):
            shifted = sole_user(scaled.outputs[0], "Add")
            return cls(flow, node, flow.constant_input(scaled), flow.constant_input(shifted))
        return None

    def read(self) -> Tree:
        scale = self.flow.constant(self.scale).astype(np.float32)
        bias = np.zeros_like(scale) if self.bias is None else self.flow.constant(self.bias).astype(np.float32)
        return {"scale": scale, "bias": bias}


class Embedding(Layer):
    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        return cls(flow, node) if node.op_type == "Gather" and flow.is_constant(node.inputs[0]) else None

    def read(self) -> Floats:
        table = self.flow.constant(self.node.inputs[0]).astype(np.float32, copy=False)
        rows = (sole_user(self.node.outputs[0], "Transpose") or self.node).outputs[0]
        if dequantize := sole_user(rows, "DequantizeLinear"):
            zero_point = self.flow.optional_input(dequantize, 2)
            table = (table if zero_point is None else table - zero_point) * self.flow.constant(dequantize.inputs[1])
        return table


class Lstm(Layer):
    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        return cls(flow, node) if node.op_type in ("LSTM", "DynamicQuantizeLSTM") else None

    def read(self) -> Tree:
        """Two linear layers, whose outputs are the gates in torch's order."""
        biases = self.flow.optional_input(self.node, 3)
        return {
            name: {
                "weights": _in_torch_order(self._weights(index)),
                "bias": None if biases is None else _in_torch_order(biases.reshape(2, -1)[index]),
            }
            for index, name in enumerate(("input", "recurrent"))
        }

    def _weights(self, index: int) -> Floats:
        weights: Floats = self.flow.constant(self.node.inputs[1 + index])[0].astype(np.float32)
        if self.node.op_type == "LSTM":
            return weights.T
        scales, zero_points = map(self.flow.constant, self.node.inputs[8 + 2 * index : 10 + 2 * index])
        return (weights - zero_points.ravel()) * scales.ravel()


def rounds_inputs(graph: ir.Graph) -> bool:
    """Whether a quantised graph rounds what its layers take in, so that their weights alone do not give its results."""
    return any("Quantize" in node.op_type for node in graph)


def _in_torch_order(gates: Floats) -> Floats:
    """From ONNX's input, output, forget and cell gates, along the last axis."""
    input_gate, output, forget, cell = np.split(gates, 4, axis=-1)
    return np.concatenate([input_gate, forget, cell, output], axis=-1)
