"""Replacing each self-attention by onnxruntime's fused operator, with relative positions as its bias."""

from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from stapes.models.fastconformer.rewrites.positions import RelativePositions
from stapes.onnx import editing
from stapes.onnx.editing import (
    MICROSOFT,
    Builder,
    constant,
    head_shape,
    made_by,
    sole_user,
    with_constant,
    without_scale,
)
from stapes.protocols import Floats

_BY_HEAD = (0, 2, 1, 3)  # From [batch, time, heads, size], as queries and values are multiplied,
_BY_HEAD_TRANSPOSED = (0, 2, 3, 1)  # and as keys are.
_RELATIVE_SHIFT = ("Slice", "Reshape", "Slice", "Reshape", "Pad")  # Transformer-XL's, from its end.


@dataclass(frozen=True, slots=True)
class _Heads:
    """A tensor that is `transpose(scale * (split_into_heads(source) + bias), order)`."""

    source: ir.Value
    shape: tuple[int, int]
    bias: Floats
    scale: float = 1.0
    order: tuple[int, ...] = (0, 1, 2, 3)


def fuse_attention(graph: ir.Graph, usual_frames: int) -> int:
    """Return how many attentions were replaced. Their masks must be gone already."""
    build = Builder(graph)
    positions: dict[ir.Node, RelativePositions] = {}
    softmaxes = [node for node in graph if node.op_type == "Softmax" and node.attributes.get_int("axis", -1) in (-1, 3)]
    return sum(_fuse(build, softmax, positions, usual_frames) for softmax in softmaxes)


def _fuse(build: Builder, softmax: ir.Node, positions: dict[ir.Node, RelativePositions], usual_frames: int) -> bool:
    mix = sole_user(softmax.outputs[0], "MatMul")
    by_time = mix and sole_user(mix.outputs[0], "Transpose")
    joined = by_time and sole_user(by_time.outputs[0], "Reshape")
    if not (mix and by_time and joined) or tuple(by_time.attributes.get_ints("perm", ())) != _BY_HEAD:
        return False
    scores, scale = without_scale(softmax.inputs[0])
    total = made_by(scores, "Add")
    content, values = _product(total.inputs[0] if total else scores), _heads(mix.inputs[1])
    if not content or not values or values.order != _BY_HEAD or values.scale != 1:
        return False
    queries, keys = content
    bias = None
    if total and not (bias := _position_scores(build, total.inputs[1], scale, positions, usual_frames)):
        return False
    offsets = np.concatenate([heads.bias.ravel() for heads in (queries, keys, values)])
    operands = queries.source, keys.source, values.source, offsets if offsets.any() else None, None, bias
    scale *= queries.scale * keys.scale
    fused = build.op("MultiHeadAttention", *operands, domain=MICROSOFT, num_heads=queries.shape[0], scale=scale)
    editing.replace(joined.outputs[0], fused)
    return True


def _position_scores(
    build: Builder, shifted: ir.Value | None, scale: float, known: dict[ir.Node, RelativePositions], usual_frames: int
) -> ir.Value | None:
    """A faster equal of `scale * shift(queries @ project(encodings[centre - frames : centre + frames - 1]))`."""
    for op_type in _RELATIVE_SHIFT:
        if not (step := made_by(shifted, op_type)):
            return None
        shifted = step.inputs[0]
    if not (product := _product(shifted)):
        return None
    queries, keys = product
    projection = made_by(keys.source, "MatMul")
    window = projection and made_by(projection.inputs[0], "Slice")
    if not (projection and window) or keys.bias.any():
        return None
    encodings, weights = constant(window.inputs[0]), constant(projection.inputs[1])
    if encodings is None or weights is None or encodings.ndim != 3:
        return None
    if window not in known:
        known[window] = RelativePositions(build, encodings[0], queries.source, usual_frames)
    weights = weights * np.float32(scale * queries.scale * keys.scale)
    return known[window].scores(queries.source, queries.bias, weights)


def _product(scores: ir.Value | None) -> tuple[_Heads, _Heads] | None:
    """The queries and keys whose product `scores` is."""
    if not (product := made_by(scores, "MatMul")):
        return None
    queries, keys = map(_heads, product.inputs)
    return (
        (queries, keys) if queries and keys and (queries.order, keys.order) == (_BY_HEAD, _BY_HEAD_TRANSPOSED) else None
    )


def _heads(value: ir.Value | None) -> _Heads | None:
    value, scale = without_scale(value)
    heads = None
    if (split := made_by(value, "Reshape")) and split.inputs[0] and (shape := head_shape(split)):
        heads = _Heads(split.inputs[0], shape, np.zeros(shape, np.float32))
    elif (transpose := made_by(value, "Transpose")) and (inner := _heads(transpose.inputs[0])):
        heads = replace(inner, order=tuple(inner.order[axis] for axis in transpose.attributes.get_ints("perm", ())))
    elif (added := with_constant(made_by(value, "Add"))) and made_by(added[0], "Reshape"):
        inner = _heads(added[0])
        heads = replace(inner, bias=added[1]) if inner and added[1].shape == inner.shape else None
    return heads and replace(heads, scale=heads.scale * scale)
