"""A Cohere Transcribe checkpoint in int8 on onnxruntime, as fast as we could make it.

The graphs are written for one length of audio, so the distances are projected in advance. Queries, keys and values are
one product, as is each pointwise convolution, batch norms are folded in, and attention is onnxruntime's own operator.
There is a pair for each of its two kinds of 8-bit product. The first rounds a whole input with one scale, where stapes
has one for each frame. The second is the published export's.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from stapes.loading import check_settings
from stapes.models.cohere.weights import read_parts
from stapes.models.fastconformer.prepare import _distances
from stapes.models.fastconformer.weights import EncoderWeights
from stapes.models.seq2seq.nemo import features_of
from stapes.onnx.building import MICROSOFT, Builder, save
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings, Samples, Tree
from stapes.sources.locating import locate

SECONDS = 10
PRODUCTS = ("DynamicQuantizeMatMul", "MatMulNBits")

_FRAMES, _N_MELS, _HEADS, _HEAD_WIDTH = 125, 128, 8, 128
_BLOCK = 128
_KINDS = ("key", "value")


class Peer:
    def __init__(self, folder: Path, product: str) -> None:
        self.encoder, self._decoder = (Session(file, LoadSettings(threads=1)) for file in _files(folder, product))
        self._pasts = [name for name in self._decoder.inputs if name.startswith("past")]

    def transcribe(self, samples: Samples, prompt: Sequence[int], end: int) -> list[int]:
        heard = self.encoder.run({"features": features_of(samples, _N_MELS)})
        inputs = {name: values for name, values in zip(self.encoder.outputs, heard, strict=True) if name != "states"}
        caches, tokens, position = [np.zeros((1, _HEADS, 0, _HEAD_WIDTH), np.float32)] * len(self._pasts), [*prompt], 0
        while tokens[-1] != end:
            inputs |= {"tokens": np.array([tokens[position:]]), "positions": np.arange(position, len(tokens))}
            logits, *caches = self._decoder.run(inputs | dict(zip(self._pasts, caches, strict=True)))
            position = len(tokens)
            tokens.append(int(logits.argmax()))
        return tokens[len(prompt) : -1]


def _files(folder: Path, product: str) -> list[Path]:
    return [folder / f"{product}-{part}.onnx" for part in ("encoder", "decoder")]


def write_graphs(folder: Path, product: str) -> None:
    parts = read_parts(locate(folder, ["cohere"], check_settings("auto", None, 1, True, None)))
    encoder, decoder, weights = _Layers(product), _Layers(product), parts.decoder.read(parts.positions)
    states = encoder.encode(parts.encoder)
    embedded = decoder.op("Gather", weights.embedding, decoder.input("tokens", np.int64, 1, "new"))
    placed = decoder.op("Gather", weights.positions, decoder.input("positions", np.int64, "new"))
    stream = decoder.norm(decoder.op("Add", embedded, placed), weights.embedding_norm)
    for index, layer in enumerate(weights.layers):
        for kind in _KINDS:
            heads = encoder.by_head(encoder.linear(states, layer["cross_attention"][kind]))
            encoder.output(f"cross.{index}.{kind}", heads)
        stream = decoder.decoder_layer(stream, layer, index)
    last = decoder.norm(decoder.op("Gather", stream, -1, axis=1), weights.norm)
    decoder.output("logits", decoder.linear(last, weights.output))
    decoder.graph.outputs.insert(0, decoder.graph.outputs.pop())
    encoder.output("states", states)
    for file, build in zip(_files(folder, product), (encoder, decoder), strict=True):
        save(ir.Model(build.graph, ir_version=10), file)


class _Layers(Builder):
    def __init__(self, product: str) -> None:
        super().__init__(ir.Graph([], [], nodes=[], opset_imports={"": 21}, name="cohere"))
        self._product = product

    def encode(self, weights: EncoderWeights) -> ir.Value:
        stream, distances = self._subsample(weights.subsampling), _distances(weights, _FRAMES)
        for block in weights.blocks:
            stream = self.op("Add", stream, self._half_feed_forward(stream, block["feed_forward1"]))
            stream = self.op("Add", stream, self._attend_by_distance(stream, block["attention"], distances))
            stream = self.op("Add", stream, self._convolve(stream, block["convolution"]))
            # An Add would be fused with the norm after it, and the fused operator is six times slower.
            stream = self.op("Sum", stream, self._half_feed_forward(stream, block["feed_forward2"]))
            stream = self.norm(stream, block["norm"])
        return self.linear(stream, weights.output)

    def decoder_layer(self, stream: ir.Value, layer: Tree, index: int) -> ir.Value:
        own, cross, feed_forward = layer["attention"], layer["cross_attention"], layer["feed_forward"]
        pasts = [self.input(f"past.{index}.{kind}", np.float32, 1, _HEADS, "past", _HEAD_WIDTH) for kind in _KINDS]
        heard = [self.input(f"cross.{index}.{kind}", np.float32, 1, _HEADS, _FRAMES, _HEAD_WIDTH) for kind in _KINDS]
        attended, *presents = self._attend(3, *self._project(stream, own), None, None, None, *pasts, unidirectional=1)
        for kind, present in zip(_KINDS, presents, strict=True):
            self.output(f"present.{index}.{kind}", present)
        stream = self.op("Add", stream, self.linear(attended, own["out"]))
        [attended] = self._attend(1, self.linear(self.norm(stream, cross["norm"]), cross["query"]), *heard)
        stream = self.op("Add", stream, self.linear(attended, cross["out"]))
        hidden = self.op("Relu", self.linear(self.norm(stream, feed_forward["norm"]), feed_forward["in"]))
        return self.op("Add", stream, self.linear(hidden, feed_forward["out"]))

    def linear(self, x: ir.Value, layer: Tree, gain: float = 1) -> ir.Value:
        rows, bias = layer["weights"].T, layer["bias"] * gain
        blocks = rows.reshape(len(rows), -1, _BLOCK if self._product == "MatMulNBits" else rows.shape[1])
        scales = np.abs(blocks).max(axis=2) / 127
        integers = np.rint(blocks / scales[..., None]).astype(np.int8)
        if self._product == "MatMulNBits":
            sizes = {"K": rows.shape[1], "N": len(rows), "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
            operands = integers.view(np.uint8) ^ 128, scales * gain, None, None, bias
            return self.op(self._product, x, *operands, domain=MICROSOFT, **sizes)
        return self.op(self._product, x, integers[:, 0].T, scales[:, 0] * gain, None, bias, domain=MICROSOFT)

    def norm(self, x: ir.Value, norm: Tree) -> ir.Value:
        return self.op("LayerNormalization", x, norm["scale"], norm["bias"])

    def by_head(self, x: ir.Value) -> ir.Value:
        return self.op("Transpose", self.op("Reshape", x, [1, _FRAMES, _HEADS, -1]), perm=[0, 2, 1, 3])

    def _subsample(self, weights: Tree) -> ir.Value:
        image = self.op("Unsqueeze", self.input("features", np.float32, 8 * _FRAMES, _N_MELS), [0, 1])
        halving = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
        image = self.op("Relu", self._filter(image, weights["first"], **halving))
        for stage in weights["stages"]:
            image = self._filter(image, stage["depthwise"], group=len(stage["depthwise"]["bias"]), **halving)
            mixed = self.linear(self.op("Transpose", image, perm=[0, 2, 3, 1]), stage["pointwise"])
            image = self.op("Transpose", self.op("Relu", mixed), perm=[0, 3, 1, 2])
        frames = self.op("Reshape", self.op("Transpose", image, perm=[0, 2, 1, 3]), [1, _FRAMES, -1])
        return self.linear(frames, weights["output"])

    def _half_feed_forward(self, x: ir.Value, weights: Tree) -> ir.Value:
        return self.linear(self._silu(self.linear(self.norm(x, weights["norm"]), weights["in"])), weights["out"], 0.5)

    def _attend_by_distance(self, x: ir.Value, weights: Tree, distances: Floats) -> ir.Value:
        (query, key, value), u, v = self._project(x, weights), weights["bias_u"], weights["bias_v"]
        projected = (distances @ weights["position"]["weights"]).T.reshape(*u.shape, -1) * u.shape[1] ** -0.5
        scores = self.op("MatMul", self.by_head(self.op("Add", query, v.ravel())), projected)
        # Read with rows that are one shorter, the scores by distance become scores by key.
        flat = self.op("Slice", self.op("Reshape", scores, [1, _HEADS, -1]), [_FRAMES - 1], [-1], [2])
        scores = self.op("Slice", self.op("Reshape", flat, [1, _HEADS, _FRAMES, -1]), [0], [_FRAMES], [3])
        [attended] = self._attend(1, self.op("Add", query, u.ravel()), key, value, None, None, scores)
        return self.linear(attended, weights["out"])

    def _convolve(self, x: ir.Value, weights: Tree) -> ir.Value:
        both = self.linear(self.norm(x, weights["norm"]), weights["in"])
        values, gates = self.ops(2, "Split", both, axis=2, num_outputs=2)
        gated = self.op("Reshape", self.op("Mul", values, self.op("Sigmoid", gates)), [1, 1, _FRAMES, -1])
        _, n_taps, width = weights["depthwise"]["filters"].shape
        image = self.op("Transpose", gated, perm=[0, 3, 1, 2])
        image = self._filter(image, weights["depthwise"], group=width, pads=[0, n_taps // 2] * 2)
        frames = self.op("Reshape", self.op("Transpose", image, perm=[0, 2, 3, 1]), [1, _FRAMES, -1])
        return self.linear(self._silu(frames), weights["out"])

    def _project(self, x: ir.Value, attention: Tree) -> list[ir.Value]:
        layers = [attention[part] for part in ("query", *_KINDS)]
        joined = {name: np.hstack([layer[name] for layer in layers]) for name in ("weights", "bias")}
        return self.ops(3, "Split", self.linear(self.norm(x, attention["norm"]), joined), axis=2, num_outputs=3)

    def _attend(self, n_outputs: int, *operands: ir.Value | None, **attributes: int) -> list[ir.Value]:
        return self.ops(n_outputs, "MultiHeadAttention", *operands, domain=MICROSOFT, num_heads=_HEADS, **attributes)

    def _filter(self, image: ir.Value, layer: Tree, **attributes: object) -> ir.Value:
        return self.op("Conv", image, layer["filters"].transpose(2, 0, 1)[:, None], layer["bias"], **attributes)

    def _silu(self, x: ir.Value) -> ir.Value:
        return self.op("QuickGelu", x, alpha=1.0, domain=MICROSOFT)
