"""The parts that Whisper's encoder and decoder graphs share, in float32 or int8.

For int8, the residual stream is stored rotated. A few of its channels are far larger than the rest and would take up
the whole range of a byte; a rotation spreads them over all channels. It is folded into the weights on either side, so
it costs nothing when run and changes nothing but the rounding.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from stapes.models.whisper.config import HEAD_SIZE, Config
from stapes.onnx.editing import MICROSOFT, Builder
from stapes.onnx.quantize import int8_or, quantize_columns
from stapes.protocols import Floats
from stapes.sources.checkpoint import Checkpoint

_OPSET = 21
_IR_VERSION = 10
_NORM_EPSILON = 1e-5
_GELU_DEPTH = 0.2  # GELU never falls below minus this.


class Layers(Builder):
    """Builds one graph. Names are those of the checkpoint's layers."""

    def __init__(self, checkpoint: Checkpoint, config: Config, *, int8: bool) -> None:
        super().__init__(ir.Graph([], [], nodes=[], opset_imports={"": _OPSET}, name="whisper"))
        self.checkpoint = checkpoint
        self.width = config.width
        self.int8 = int8
        self.rotation = _rotation(config.width) if int8 else None
        self._head_rotation = _rotation(HEAD_SIZE) if int8 else None

    def model(self) -> ir.Model:
        return ir.Model(self.graph, ir_version=_IR_VERSION)

    def rotated(self, rows: Floats) -> Floats:
        """Vectors of the residual stream as the graph holds them."""
        return rows if self.rotation is None else rows @ self.rotation

    def normalize(self, stream: ir.Value) -> ir.Value:
        """Layer norm without its gain and shift, which `project` applies."""
        return self.op("LayerNormalization", stream, np.ones(self.width, np.float32), epsilon=_NORM_EPSILON)

    def project(self, normalized: ir.Value, norm: str, weights: Floats, bias: Floats) -> ir.Value:
        """A linear layer that reads the residual stream through a layer norm."""
        gain, shift = self.checkpoint.norm(norm, self.width)
        return self.product(normalized, self.rotated(weights.T * gain).T, bias + shift @ weights)

    def product(self, rows: ir.Value, weights: Floats, bias: Floats | None = None) -> ir.Value:
        if self.int8:
            quantized = quantize_columns(weights, int8_or("7-bit"))
            return self.op("DynamicQuantizeMatMul", rows, *quantized, bias, domain=MICROSOFT)
        result = self.op("MatMul", rows, weights)
        return result if bias is None else self.op("Add", result, bias)

    def _product_by_row(self, activations: ir.Value, weights: Floats, bias: Floats) -> ir.Value:
        """A product of GELU outputs in which each row has its own scale, for a few rows dwarf all the others."""
        if not self.int8:
            return self.product(activations, weights, bias)
        scales = self.op("Max", self.op("ReduceMax", activations, [-1]), _GELU_DEPTH)
        result = self.op("Mul", self.product(self.op("Div", activations, scales), weights), scales)
        return self.op("Add", result, bias)

    def attention_inputs(self, normalized: ir.Value, norm: str, attention: str, parts: Sequence[str]) -> ir.Value:
        """Some of "q", "k" and "v", side by side."""
        weights, biases = [], []
        for part in parts:
            matrix, bias = self.checkpoint.linear(f"{attention}.{part}_proj", self.width, self.width, bias=part != "k")
            weights.append(self._rotated_heads(matrix) if part == "v" else matrix)
            biases.append(self._rotated_heads(bias) if part == "v" else bias)
        return self.project(normalized, norm, np.hstack(weights), np.hstack(biases))

    def add_attended(self, stream: ir.Value, attended: ir.Value, attention: str) -> ir.Value:
        weights, bias = self.checkpoint.linear(f"{attention}.out_proj", self.width, self.width)
        weights = self._rotated_heads(weights.T).T
        return self.op("Add", stream, self.product(attended, self.rotated(weights), self.rotated(bias)))

    def add_feed_forward(self, stream: ir.Value, layer: str) -> ir.Value:
        weights, bias = self.checkpoint.linear(f"{layer}.fc1", self.width, None)
        hidden = self.gelu(self.project(self.normalize(stream), f"{layer}.final_layer_norm", weights, bias))
        weights, bias = self.checkpoint.linear(f"{layer}.fc2", len(bias), self.width)
        return self.op("Add", stream, self._product_by_row(hidden, self.rotated(weights), self.rotated(bias)))

    def gelu(self, values: ir.Value) -> ir.Value:
        return self.op("Gelu", values, domain=MICROSOFT)

    def _rotated_heads(self, values: Floats) -> Floats:
        """Attention only averages each head's values, so they too can be rotated, and turned back afterwards."""
        if self._head_rotation is None:
            return values
        return (values.reshape(-1, HEAD_SIZE) @ self._head_rotation).reshape(values.shape)


def _rotation(size: int) -> Floats:
    """A fixed random rotation about the all-ones vector. It keeps means and lengths, so layer norm does not see it."""
    bases = np.random.default_rng(size).standard_normal((2, size, size))
    bases[:, :, 0] = 1
    first, second = np.linalg.qr(bases).Q  # Both begin with the same multiple of that vector.
    return np.asarray(first @ second.T, np.float32)
