"""A Zipformer2 encoder's weights by name, packed for the engine."""

import numpy as np

from stapes.models.zipformer.layers import Downsampling, NormBias, NormGain, Scale, pack_linear
from stapes.nn.packing import PANEL, pack
from stapes.onnx.dataflow import Layers
from stapes.onnx.layers import Convolution, Linear
from stapes.protocols import Tree
from stapes.sources.store import Store


class EncoderPacker:
    """Takes the layers in the architecture's order. Each part is stored at once, so the file has that order too."""

    def __init__(self, layers: Layers, store: Store, *, streaming: bool, int8: bool) -> None:
        self._layers = layers
        self._store = store
        self._streaming = streaming
        self._int8 = int8

    def write(self, n_mels: int, chunk: int) -> Tree:
        """`chunk` is the number of 50 Hz frames with which the graph was probed."""
        weights: Tree = {"n_mels": n_mels, "chunk": chunk, "streaming": self._streaming}
        weights |= {"front_end": self._store.write(self._front_end()), "stacks": []}
        while len(self._layers.remaining) > 2:
            weights["stacks"].append(self._stack(chunk))
        downsample = self._layers.take(Downsampling).values.ravel()
        weights |= self._store.write({"downsample": downsample, "output": self._linear()})
        self._layers.finish()
        return weights

    def _front_end(self) -> Tree:
        # The first two have too few inputs for int8 to be faster, and the first sees the raw features.
        convolutions = [self._dense_convolution(int8=int8) for int8 in (False, False, self._int8)]
        depthwise = self._layers.take(Convolution).read_depthwise()
        pointwise = {side: self._dense_convolution(int8=self._int8) for side in ("in", "out")}
        output = self._layers.take(Linear)
        # The graph flattens a frame channel by channel, and the engine bin by bin.
        rows = np.arange(len(output.stored())).reshape(len(depthwise["bias"]), -1).T.ravel()
        return {
            "convolutions": convolutions,
            "depthwise": depthwise,
            "pointwise": pointwise,
            "output": pack_linear(output, int8=self._int8, rows=rows),
            "norm": self._norm(),
        }

    def _stack(self, chunk: int) -> Tree:
        stack: Tree = {"layers": []}
        if self._layers.next_is(Downsampling):
            factors = self._layers.take(Downsampling).values.ravel()
            stack["downsample"], chunk = self._store.write(factors), -(-chunk // len(factors))
        while not stack["layers"] or self._layers.next_is(Linear):
            layer = self._layer()
            stack["layers"].append(self._store.write(layer))
            stack["width"] = len(layer["bypass"])
            stack["left_context"] = layer["attention_weights"]["positions"].shape[2] - PANEL - (2 * chunk - 1)
        if "downsample" in stack:
            stack["bypass"] = self._store.write(self._layers.take(Scale).values)
        return stack

    def _layer(self) -> Tree:
        return {
            "attention_weights": self._attention_weights(),
            "feed_forward1": self._two_linears(),
            "nonlinear_attention": self._two_linears(),
            "self_attention1": self._two_linears(),
            "convolution1": self._convolution_module(),
            "feed_forward2": self._two_linears(),
            "middle_bypass": self._layers.take(Scale).values,
            "self_attention2": self._two_linears(),
            "convolution2": self._convolution_module(),
            "feed_forward3": self._two_linears(),
            "norm": self._norm(),
            "bypass": self._layers.take(Scale).values,
        }

    def _attention_weights(self) -> Tree:
        # This branch runs beside the first feed-forward module. It ends in the only product with a table for each head.
        positions = self._layers.take(Linear, lambda linear: linear.stored().ndim == 4)
        projection = self._layers.take(Linear, lambda linear: linear is positions.previous)
        table = np.pad(positions.weights().squeeze(axis=1), ((0, 0), (0, 0), (0, PANEL)))
        return {"in": pack_linear(projection, int8=self._int8), "positions": table}

    def _convolution_module(self) -> Tree:
        module = {"in": self._linear()}
        filters = [self._layers.take(Convolution).read_depthwise() for _ in range(2 if self._streaming else 1)]
        filters.sort(key=lambda depthwise: depthwise["filters"].shape[1])  # The causal one is the shorter.
        module["across_chunks"] = filters[0]
        if self._streaming:
            module["within_chunk"] = filters[1]
            module["edge_scales"] = self._layers.take(Scale).values.T
        return module | {"out": self._linear()}

    def _two_linears(self) -> Tree:
        return {"in": self._linear(), "out": self._linear()}

    def _linear(self) -> Tree:
        return pack_linear(self._layers.take(Linear), int8=self._int8)

    def _dense_convolution(self, *, int8: bool) -> Tree:
        return pack(**self._layers.take(Convolution).read_dense(), int8=int8)

    def _norm(self) -> Tree:
        return {"bias": self._layers.take(NormBias).values, "gain": self._layers.take(NormGain).values.item()}
