"""From a transformer's float32 weights to what its compiled layers read.

A linear layer is {"weights": [inputs, outputs], "bias": [outputs] or None}, and a norm {"scale", "bias"}. An encoder
layer is {"attention": {"norm", "query", "key", "value", "out"}, "feed_forward": {"norm", "in", "out"}}, and a decoder
layer adds "cross_attention".

A few channels of a transformer are far larger than the rest, and would take up the whole range of a byte. So the input
of every int8 product is rotated, which spreads them out, and its weights are rotated to match. Where that input comes
from another linear layer, as a head's queries, keys and values do, that layer's weights do the rotating.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from stapes.nn.packing import pack, pack_int8
from stapes.protocols import Floats, Tree

_ROUND = np.float32(0.5) - np.eye(4, dtype=np.float32)
_ROTATION = np.kron(_ROUND, np.kron(_ROUND, _ROUND))  # As csrc/rotate.h computes it. It is its own inverse.
_TOKENS_AT_ONCE = 2048
_INT4_STEP = 0.34  # In standard deviations. It gives normally distributed values the least error.


@dataclass(frozen=True, slots=True)
class Design:
    n_heads: int
    activation: Literal["gelu", "relu"]
    norm_first: bool = True
    """Whether each norm comes before its layer, or after the sum with the residual stream."""


def rotated(rows: Floats, group: int = 0) -> Floats:
    """Rotate each whole block of 64 in each `group` of columns, or in each row."""
    result = np.array(rows, np.float32, order="C")
    groups = result.reshape(-1, group or result.shape[-1])
    blocks = groups[:, : groups.shape[1] // len(_ROTATION) * len(_ROTATION)]
    blocks[:] = (blocks.reshape(-1, len(_ROTATION)) @ _ROTATION).reshape(blocks.shape)
    return result


def pack_rotated(linear: Tree, *, int8: bool, group: int = 0) -> Tree:
    """A layer whose input is rotated if it is int8."""
    weights = rotated(linear["weights"].T, group).T if int8 else linear["weights"]
    return pack(weights, linear["bias"], int8=int8)


def pack_layer(layer: Tree, design: Design, *, int8: bool) -> Tree:
    """The weights come in the order in which a pass reads them."""
    packed = {"attention": _pack_attention(layer["attention"], ("query", "key", "value"), design, int8)}
    if cross := layer.get("cross_attention"):
        packed["cross_attention"] = _pack_attention(cross, ("query",), design, int8)
    feed_forward = layer["feed_forward"]
    packed["feed_forward"] = {
        **_pack_opening(feed_forward["norm"], feed_forward["in"], design, int8),
        "activation": design.activation,
        "out": pack_rotated(feed_forward["out"], int8=int8),
    }
    if cross:
        packed["audio"] = pack_rotated(_side_by_side(cross, ("key", "value"), design, int8), int8=int8)
    return packed


def _pack_attention(attention: Tree, parts: tuple[str, ...], design: Design, int8: bool) -> Tree:
    head_width = len(attention["out"]["weights"]) // design.n_heads
    opening = _pack_opening(attention["norm"], _side_by_side(attention, parts, design, int8), design, int8)
    return opening | {"out": pack_rotated(attention["out"], int8=int8, group=head_width)}


def _pack_opening(norm: Tree, linear: Tree, design: Design, int8: bool) -> dict[str, Tree]:
    """The norm keeps its scale, which damps the large channels. Folded into the weights, it gave larger errors."""
    return {"norm_first": design.norm_first, "norm": norm, "in": pack_rotated(linear, int8=int8)}


def _side_by_side(attention: Tree, parts: tuple[str, ...], design: Design, int8: bool) -> Tree:
    """One layer for several of an attention's projections, with the queries scaled."""
    head_width = attention["query"]["weights"].shape[1] // design.n_heads
    matrices = []
    for part in parts:
        weights, bias = attention[part]["weights"], attention[part]["bias"]
        matrix = np.vstack([weights, np.zeros_like(weights[0]) if bias is None else bias])
        matrices.append(matrix * np.float32(head_width**-0.5) if part == "query" else matrix)
    joined = rotated(np.hstack(matrices), head_width) if int8 else np.hstack(matrices)
    return {"weights": joined[:-1], "bias": joined[-1]}


def pack_table(rows: Floats, *, int8: bool) -> Tree:
    """A vector for each token. Beside int8 layers, 16 bits are as good as exact."""
    if not int8:
        return {"rows": rows}
    scales = np.maximum(rows.max(axis=1), -rows.min(axis=1)) / np.iinfo(np.int16).max + np.float32(1e-30)
    integers = np.empty(rows.shape, np.int16)
    for part in _parts_of(rows):
        integers[part] = np.rint(rows[part] / scales[part, None])
    return {"rows": integers, "scales": scales}


def pack_int4(rows: Floats) -> Tree:
    """A layer without a bias from [outputs, inputs], for a rotated input."""
    parts = [_pack_some_int4(rotated(rows[part])) for part in _parts_of(rows)]
    return {name: np.concatenate([part[name] for part in parts]) for name in ("weights", "scales", "sums", "bias")}


def _pack_some_int4(rows: Floats) -> Tree:
    energies = np.square(rows).sum(axis=1, keepdims=True) + np.float32(1e-30)
    levels = np.rint(rows / (_INT4_STEP * np.sqrt(energies / rows.shape[1]))).clip(-8, 7)
    scales = energies[:, 0] / np.maximum((levels * rows).sum(axis=1), 1e-30)  # So that clipping shrinks no logit.
    levels = np.pad(levels, ((0, 0), (0, -rows.shape[1] % 8)))
    packed = pack_int8(levels.T.astype(np.int8), scales, np.zeros(len(rows), np.float32))
    halves = packed["weights"] + 8
    return packed | {"weights": halves[:, 0::2] | halves[:, 1::2] << 4}


def _parts_of(rows: Floats) -> list[slice]:
    """A vocabulary is the largest matrix by far, so no temporary array may be as large."""
    return [slice(first, first + _TOKENS_AT_ONCE) for first in range(0, len(rows), _TOKENS_AT_ONCE)]
