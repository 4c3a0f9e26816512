"""Whisper as its paper states it, as two float32 graphs. Every supported onnxruntime has their operators."""

from pathlib import Path

import numpy as np
import onnx_ir as ir

from stapes.models.whisper.config import HEAD_SIZE, Config
from stapes.models.whisper.weights import Weights
from stapes.onnx.building import MICROSOFT, Builder, save
from stapes.protocols import Tree

_OPSET = 21
_IR_VERSION = 10
_NORM_EPSILON = 1e-5
_SCORE_SCALE = HEAD_SIZE**-0.5


def write_graphs(folder: Path, weights: Weights) -> Tree:
    files = {"encoder": folder / "encoder.onnx", "decoder": folder / "decoder.onnx"}
    encoder, decoder = _Layers(weights.config), _Layers(weights.config)
    _add_decoder(decoder, encoder, _add_encoder(encoder, weights), weights)
    for name, build in (("encoder", encoder), ("decoder", decoder)):
        save(ir.Model(build.graph, ir_version=_IR_VERSION), files[name])
    return files


def _add_encoder(build: "_Layers", weights: Weights) -> ir.Value:
    """Its inputs are the fields of a `Window`."""
    features = build.input("features", np.float32, "feature_frames", weights.config.n_mels)
    positions = build.input("positions", np.int64, "frames")
    log_weights = build.input("log_weights", np.float32, "frames")
    values = build.op("Unsqueeze", build.op("Transpose", features), [0])
    for stride, layer in enumerate(weights.convolutions(), start=1):
        values = build.gelu(build.op("Conv", values, layer["weights"], layer["bias"], pads=[1, 1], strides=[stride]))
    frames = build.op("Transpose", build.op("Squeeze", values, [0]))
    stream = build.op("Add", frames, build.op("Gather", weights.frame_positions(), positions))
    for layer in weights.encoder_layers():
        stream = build.add_frame_attention(stream, layer["attention"], log_weights)
        stream = build.add_feed_forward(stream, layer["feed_forward"])
    return build.norm(stream, weights.encoder_norm())


def _add_decoder(build: "_Layers", encoder: "_Layers", states: ir.Value, weights: Weights) -> None:
    """It reads tokens at `positions` into caches that it updates in place. The encoder gains the outputs that it needs.

    It gives `logits` [beams * scored, tokens] after the tokens whose indices are in `scored`, and the `queries` of the
    alignment heads as [heads, beams * length, size].
    """
    decoder, heads = weights.decoder(), weights.config.heads
    tokens = build.input("tokens", np.int64, "beams", "length")
    positions = build.input("positions", np.int64, "length")
    scored = build.input("scored", np.int64, "scored")
    bias = build.input("bias", np.float32, "frames")
    embedding = build.constant(decoder.embedding)
    stream = build.op("Add", build.op("Gather", embedding, tokens), build.op("Gather", decoder.positions, positions))
    last = build.op("Gather", build.op("Cast", positions, to=ir.DataType.INT32), -1)
    lengths = build.op("Expand", last, build.op("Shape", tokens, end=1)), build.op("Add", last, np.int32(1))
    watched = []
    for index, layer in enumerate(decoder.layers):
        cross = layer["cross_attention"]
        encoder.output(f"keys.{index}", encoder.by_head(encoder.linear(states, cross["key"]), [1, 2, 0]))
        encoder.output(f"values.{index}", encoder.by_head(encoder.linear(states, cross["value"]), [1, 0, 2]))
        keys = build.input(f"keys.{index}", np.float32, heads, HEAD_SIZE, "frames")
        values = build.input(f"values.{index}", np.float32, heads, "frames", HEAD_SIZE)
        stream = build.add_text_attention(stream, layer["attention"], lengths, index)
        stream, queries = build.add_audio_attention(stream, cross, keys, values, bias)
        stream = build.add_feed_forward(stream, layer["feed_forward"])
        if chosen := [head for in_layer, head in decoder.watched if in_layer == index]:
            watched.append(build.op("Gather", queries, chosen))
    build.output("queries", build.op("Concat", *watched, axis=0))
    rows = build.op("Reshape", build.op("Gather", stream, scored, axis=1), [-1, weights.config.width])
    output = decoder.output["weights"].T if decoder.output else embedding
    build.output("logits", build.op("Gemm", build.norm(rows, decoder.norm), output, transB=1))


class _Layers(Builder):
    def __init__(self, config: Config) -> None:
        super().__init__(ir.Graph([], [], nodes=[], opset_imports={"": _OPSET}, name="whisper"))
        self._heads = config.heads

    def norm(self, rows: ir.Value, norm: Tree) -> ir.Value:
        return self.op("LayerNormalization", rows, norm["scale"], norm["bias"], epsilon=_NORM_EPSILON)

    def linear(self, rows: ir.Value, linear: Tree) -> ir.Value:
        return self.op("Add", self.op("MatMul", rows, linear["weights"]), linear["bias"])

    def gelu(self, values: ir.Value) -> ir.Value:
        return self.op("Gelu", values, domain=MICROSOFT)

    def by_head(self, rows: ir.Value, order: list[int]) -> ir.Value:
        return self.op("Transpose", self.op("Reshape", rows, [-1, self._heads, HEAD_SIZE]), perm=order)

    def add_feed_forward(self, stream: ir.Value, layer: Tree) -> ir.Value:
        hidden = self.gelu(self.linear(self.norm(stream, layer["norm"]), layer["in"]))
        return self.op("Add", stream, self.linear(hidden, layer["out"]))

    def add_frame_attention(self, stream: ir.Value, attention: Tree, bias: ir.Value) -> ir.Value:
        """One head at a time, so that a full window needs little memory."""
        split = (
            self.ops(self._heads, "Split", part, axis=1, num_outputs=self._heads)
            for part in self._projections(stream, attention)
        )
        attended = []
        for queries, keys, values in zip(*split, strict=True):
            scores = self.op("Gemm", queries, keys, bias, transB=1, alpha=_SCORE_SCALE)
            attended.append(self.op("MatMul", self.op("Softmax", scores), values))
        return self.op("Add", stream, self.linear(self.op("Concat", *attended, axis=1), attention["out"]))

    def add_text_attention(
        self, stream: ir.Value, attention: Tree, lengths: tuple[ir.Value, ir.Value], index: int
    ) -> ir.Value:
        planes, heads = (2 * index, 2 * index + 1), self._heads
        past = [self.input(f"past.{plane}", np.float32, "beams", heads, "capacity", HEAD_SIZE) for plane in planes]
        operands = *self._projections(stream, attention), *past, *lengths
        attended, *present = self.ops(
            3, "GroupQueryAttention", *operands, domain=MICROSOFT, num_heads=heads, kv_num_heads=heads
        )
        for plane, value in zip(planes, present, strict=True):
            self.output(f"present.{plane}", value)
        return self.op("Add", stream, self.linear(attended, attention["out"]))

    def add_audio_attention(
        self, stream: ir.Value, attention: Tree, keys: ir.Value, values: ir.Value, bias: ir.Value
    ) -> tuple[ir.Value, ir.Value]:
        """Return the queries too. Those of all beams are rows of one product, so keys and values are held once."""
        projected = self.linear(self.norm(stream, attention["norm"]), attention["query"])
        queries = self.by_head(self.op("Mul", projected, _SCORE_SCALE), [1, 0, 2])
        weights = self.op("Softmax", self.op("Add", self.op("MatMul", queries, keys), bias))
        attended = self.op("Transpose", self.op("MatMul", weights, values), perm=[1, 0, 2])
        added = self.linear(self.op("Reshape", attended, self.op("Shape", stream)), attention["out"])
        return self.op("Add", stream, added), queries

    def _projections(self, stream: ir.Value, attention: Tree) -> list[ir.Value]:
        normalized = self.norm(stream, attention["norm"])
        return [self.linear(normalized, attention[part]) for part in ("query", "key", "value")]
