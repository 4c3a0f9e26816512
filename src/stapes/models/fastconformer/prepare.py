"""Packing the encoder's weights for the engine, one block at a time, with all that is constant worked out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stapes.models.fastconformer._encoder import Encoder
from stapes.models.fastconformer.weights import SUBSAMPLING, EncoderWeights
from stapes.nn.packing import pack
from stapes.protocols import Floats, Tree
from stapes.sources.checks import INT8_LAYER, require_agreement
from stapes.sources.store import Store

_PROBE_FRAMES = 24


def write_encoder(store: Store, weights: EncoderWeights, *, int8: bool, longest: int) -> Tree:
    """Write what `Encoder` needs for up to `longest` frames. Each int8 block is held against its float32 form."""
    packer = _Packer(int8, _distances(weights, longest))
    tree = packer.without_blocks(weights)
    check = _Int8Check(tree) if int8 else None
    references = store.write(tree)
    for index, block in enumerate(weights.blocks):
        packed = packer.block(block)
        if check:
            check.require_close(f"block {index}", packed, _Packer(False, packer.distances).block(block))
        if index == 0:
            store.expect(weights.n_blocks * _n_bytes(packed))
        references["blocks"].append(store.write(packed))
    references["output"] = store.write(weights.output and packer.linear(weights.output))
    return references


def encode_in_float32(weights: EncoderWeights, clips: Sequence[Floats], longest: int) -> list[Floats]:
    """What `Encoder` would make of each clip of mel frames, with one block in memory at a time."""
    packer = _Packer(False, _distances(weights, longest))
    tree = packer.without_blocks(weights)
    encoded = list(map(Encoder(tree).encode, clips))
    tree["input_scale"] = 1.0
    for block in weights.blocks:
        encoded = list(map(Encoder(tree | {"blocks": [packer.block(block)]}).transform, encoded))
    return list(map(Encoder(tree | {"output": weights.output and packer.linear(weights.output)}).transform, encoded))


class _Int8Check:
    """Both forms of a block get the float32 result of the blocks before it, so that errors do not add up."""

    def __init__(self, without_blocks: Tree) -> None:
        shape = SUBSAMPLING * min(_PROBE_FRAMES, without_blocks["longest"]), without_blocks["n_mels"]
        self._frames = Encoder(without_blocks).encode(np.random.default_rng(0).standard_normal(shape, np.float32))
        self._tree = without_blocks | {"input_scale": 1.0}

    def require_close(self, name: str, int8: Tree, float32: Tree) -> None:
        actual, expected = (
            Encoder(self._tree | {"blocks": [form]}).transform(self._frames) for form in (int8, float32)
        )
        require_agreement(f"encoder's {name} in int8", actual, expected, INT8_LAYER)
        self._frames = expected


@dataclass(frozen=True, slots=True)
class _Packer:
    int8: bool
    distances: Floats

    def without_blocks(self, weights: EncoderWeights) -> Tree:
        return {
            "n_mels": weights.n_mels,
            "longest": (len(self.distances) + 1) // 2,
            "input_scale": weights.input_scale,
            "subsampling": self.subsampling(weights.subsampling),
            "blocks": [],
            "output": None,
        }

    def subsampling(self, weights: Tree) -> Tree:
        first, output = _filters(weights["first"]), weights["output"]
        channels, width = weights["stages"][-1]["pointwise"]["weights"].shape[1], output["weights"].shape[1]
        by_frequency = output["weights"].reshape(channels, -1, width).swapaxes(0, 1).reshape(-1, width)
        return {
            "first": pack(first["filters"].reshape(-1, len(first["bias"])), first["bias"], int8=False),
            "stages": [
                {"depthwise": _filters(stage["depthwise"]), "pointwise": self.linear(stage["pointwise"])}
                for stage in weights["stages"]
            ],
            "output": self.linear(output | {"weights": by_frequency}),
        }

    def block(self, weights: Tree) -> Tree:
        return {
            "feed_forward1": self._half_feed_forward(weights["feed_forward1"]),
            "attention": self._attention(weights["attention"]),
            "convolution": self._convolution(weights["convolution"]),
            "feed_forward2": self._half_feed_forward(weights["feed_forward2"]),
            "norm": weights["norm"],
        }

    def linear(self, layer: Tree) -> Tree:
        return pack(layer["weights"], layer["bias"], int8=self.int8)

    def _half_feed_forward(self, weights: Tree) -> Tree:
        halved = pack(weights["out"]["weights"] / 2, _bias(weights["out"]) * np.float32(0.5), int8=self.int8)
        return {"norm": weights["norm"], "in": self.linear(weights["in"]), "out": halved}

    def _attention(self, weights: Tree) -> Tree:
        """A score is ((q + u)·k + (q + v)·p) / √d. With q' = (q + u) / √d, that is q'·k + q'·p + (v - u)·p / √d."""
        query, key, value, u, v = (weights[name] for name in ("query", "key", "value", "bias_u", "bias_v"))
        scale = np.float32(u.shape[1] ** -0.5)
        joined = np.hstack([query["weights"] * scale, key["weights"], value["weights"]])
        bias = np.hstack([(_bias(query) + u.ravel()) * scale, _bias(key), _bias(value)], dtype=np.float32)
        heads = np.split(weights["position"]["weights"].T @ self.distances.T, len(u))
        return {
            "norm": weights["norm"],
            "in": pack(joined, bias, int8=self.int8),
            "positions": [pack(p, gap @ p, int8=self.int8) for p, gap in zip(heads, (v - u) * scale, strict=True)],
            "out": self.linear(weights["out"]),
        }

    def _convolution(self, weights: Tree) -> Tree:
        return {
            "norm": weights["norm"],
            "in": self.linear(weights["in"]),
            "depthwise": _filters(weights["depthwise"]),
            "out": self.linear(weights["out"]),
        }


def _distances(weights: EncoderWeights, longest: int) -> Floats:
    """Sinusoids of [distance, width], for a key from `longest - 1` frames before the query to as many after it."""
    width = weights.subsampling["output"]["weights"].shape[1]
    angles = np.outer(np.arange(longest - 1, -longest, -1), 10000.0 ** (-np.arange(0, width, 2) / width))
    table = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(angles), -1)[:, :width].astype(np.float32)
    if (stored := weights.distances) is not None:
        middle, reach = len(stored) // 2, min(len(stored) // 2, longest - 1)
        table[longest - 1 - reach : longest + reach] = stored[middle - reach : middle + reach + 1]
    return table


def _filters(layer: Tree) -> Tree:
    filters = np.ascontiguousarray(layer["filters"], np.float32)
    return {"filters": filters, "bias": np.zeros_like(filters[0, 0]) if layer["bias"] is None else layer["bias"]}


def _bias(layer: Tree) -> Floats:
    bias: Floats = np.zeros_like(layer["weights"][0]) if layer["bias"] is None else layer["bias"]
    return bias


def _n_bytes(tree: Tree) -> int:
    if isinstance(tree, dict | list):
        return sum(map(_n_bytes, tree.values() if isinstance(tree, dict) else tree))
    return getattr(tree, "nbytes", 0)
