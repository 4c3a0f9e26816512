"""Reads a Zipformer2 encoder's parameters in the order of its architecture, and packs them for the fused loop."""

from collections.abc import Callable, Sequence

import numpy as np

from stapes.nn.packing import PANEL
from stapes.onnx.parameters import Convolution, Parameter, Product
from stapes.onnx.weights import ParameterQueue, pack_product, pack_weights
from stapes.protocols import Tree


class EncoderReader:
    """`store` receives each part as soon as it is packed, so the file's order is the order of execution."""

    def __init__(
        self, parameters: Sequence[Parameter], store: Callable[[Tree], Tree], *, streaming: bool, int8: bool
    ) -> None:
        self._queue = ParameterQueue(parameters)
        self._store = store
        self._streaming = streaming
        self._int8 = int8

    def read(self, n_mels: int, chunk: int) -> Tree:
        """`chunk` is the number of 50 Hz frames with which the graph was probed."""
        weights: Tree = {"n_mels": n_mels, "chunk": chunk, "streaming": self._streaming}
        weights |= {"front_end": self._store(self._front_end()), "stacks": []}
        while len(self._queue.remaining) > 2:
            weights["stacks"].append(self._stack(chunk))
        weights |= self._store({"downsample": self._queue.vector("mean").ravel(), "output": self._linear()})
        self._queue.finish()
        return weights

    def _front_end(self) -> Tree:
        # The first two have too few inputs for int8 to be faster, and the first sees the raw features.
        convolutions = [self._dense_convolution(int8=int8) for int8 in (False, False, self._int8)]
        depthwise = _depthwise(self._queue.take(Convolution))
        pointwise = {side: self._dense_convolution(int8=self._int8) for side in ("in", "out")}
        output = self._queue.take(Product)
        # The graph flattens a frame channel by channel, and the fused loop bin by bin.
        rows = np.arange(len(output.stored())).reshape(len(depthwise["bias"]), -1).T.ravel()
        return {
            "convolutions": convolutions,
            "depthwise": depthwise,
            "pointwise": pointwise,
            "output": pack_product(output, int8=self._int8, rows=rows),
            "norm": self._norm(),
        }

    def _stack(self, chunk: int) -> Tree:
        stack: Tree = {"layers": []}
        if self._queue.next_is("mean"):
            factors = self._queue.vector("mean").ravel()
            stack["downsample"], chunk = self._store(factors), -(-chunk // len(factors))
        while not stack["layers"] or not (self._queue.next_is("mean") or self._queue.next_is("scale")):
            layer = self._layer()
            stack["layers"].append(self._store(layer))
            stack["width"] = len(layer["bypass"])
            stack["left_context"] = layer["attention_weights"]["positions"].shape[2] - PANEL - (2 * chunk - 1)
        if "downsample" in stack:
            stack["bypass"] = self._store(self._queue.vector("scale"))
        return stack

    def _layer(self) -> Tree:
        return {
            "attention_weights": self._attention_weights(),
            "feed_forward1": self._two_linears(),
            "nonlinear_attention": self._two_linears(),
            "self_attention1": self._two_linears(),
            "convolution1": self._convolution_module(),
            "feed_forward2": self._two_linears(),
            "middle_bypass": self._queue.vector("scale"),
            "self_attention2": self._two_linears(),
            "convolution2": self._convolution_module(),
            "feed_forward3": self._two_linears(),
            "norm": self._norm(),
            "bypass": self._queue.vector("scale"),
        }

    def _attention_weights(self) -> Tree:
        # This branch runs beside the first feed-forward module, so either may come first in the graph.
        positions = self._queue.take(Product, lambda product: product.bias is None)
        source = positions.source()
        projection = self._queue.take(Product, lambda product: product.node is source)
        table = np.pad(positions.floats().squeeze(axis=1), ((0, 0), (0, 0), (0, PANEL)))
        return {"in": pack_product(projection, int8=self._int8), "positions": table}

    def _convolution_module(self) -> Tree:
        module = {"in": self._linear()}
        filters = [self._queue.take(Convolution) for _ in range(2 if self._streaming else 1)]
        filters.sort(key=lambda convolution: convolution.filters.shape[-1])  # The causal one is the shorter.
        module["across_chunks"] = _depthwise(filters[0])
        if self._streaming:
            module["within_chunk"] = _depthwise(filters[1])
            module["edge_scales"] = self._queue.vector("scale").T
        return module | {"out": self._linear()}

    def _two_linears(self) -> Tree:
        return {"in": self._linear(), "out": self._linear()}

    def _linear(self) -> Tree:
        return pack_product(self._queue.take(Product), int8=self._int8)

    def _dense_convolution(self, *, int8: bool) -> Tree:
        convolution = self._queue.take(Convolution)
        patches = convolution.filters.transpose(3, 2, 1, 0)  # [bin, frame, input channel, output channel]
        return pack_weights(patches.reshape(-1, len(convolution.bias)), convolution.bias, int8=int8)

    def _norm(self) -> Tree:
        return {"bias": self._queue.vector("shift"), "gain": self._queue.vector("gain").item()}


def _depthwise(convolution: Convolution) -> Tree:
    filters = convolution.filters.squeeze(axis=1)
    by_line = filters.reshape(len(filters), -1, filters.shape[-1])
    return {"filters": by_line.transpose(1, 2, 0), "bias": convolution.bias}
