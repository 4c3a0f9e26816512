"""Finding the encoder's weights in NeMo's exports of Parakeet, Canary and Sortformer."""

from typing import Final

from stapes.errors import CannotAccelerateError
from stapes.models.fastconformer.weights import SUBSAMPLING, EncoderWeights
from stapes.onnx.dataflow import Layers
from stapes.onnx.layers import Convolution, LayerNorm, Linear
from stapes.onnx.transformer import Attention, read_attention, read_feed_forward
from stapes.protocols import Tree

KINDS: Final = (Linear, Convolution, LayerNorm, Attention)

_LAYERS_PER_BLOCK = 14


def take_encoder(layers: Layers, *, projected: bool) -> EncoderWeights:
    """Take the encoder from the start of `layers`, and if it is `projected`, the linear layer that follows it."""
    subsampling = _read_subsampling(layers)
    n_blocks = layers.count(Convolution) // 3
    if not n_blocks:
        raise CannotAccelerateError("the graph has no FastConformer blocks")
    input_scale, distances = _factor_before(layers.first(LayerNorm)), layers.first(Attention).distances()
    blocks = [layers.take_next(_LAYERS_PER_BLOCK) for _ in range(n_blocks)]
    return EncoderWeights(
        n_mels=len(subsampling["output"]["weights"]) // len(subsampling["first"]["bias"]) * SUBSAMPLING,
        input_scale=input_scale,
        subsampling=subsampling,
        blocks=map(_read_block, blocks),
        n_blocks=n_blocks,
        output=layers.take(Linear).read() if projected else None,
        distances=distances,
    )


def _read_subsampling(layers: Layers) -> Tree:
    first = layers.take(Convolution).read_depthwise()
    stages = [
        {"depthwise": layers.take(Convolution).read_depthwise(), "pointwise": layers.take(Convolution).read_dense()}
        for _ in range(2)
    ]
    return {"first": first, "stages": stages, "output": layers.take(Linear).read()}


def _read_block(layers: Layers) -> Tree:
    return {
        "feed_forward1": read_feed_forward(layers),
        "attention": _read_relative_attention(layers),
        "convolution": {
            "norm": layers.take(LayerNorm).read(),
            "in": layers.take(Convolution).read_dense(),
            "depthwise": layers.take(Convolution).read_depthwise(),
            "out": layers.take(Convolution).read_dense(),
        },
        "feed_forward2": read_feed_forward(layers),
        "norm": layers.take(LayerNorm).read(),
    }


def _read_relative_attention(layers: Layers) -> Tree:
    if layers.first(Attention).by_position is None:
        raise CannotAccelerateError("the graph's attention has no relative positions")
    return read_attention(layers)


def _factor_before(norm: LayerNorm) -> float:
    """Some models scale the subsampled frames by the square root of their width."""
    for step in norm.flow.steps_before(norm.node.inputs[0]):
        factor = norm.flow.constant_operand(step) if step.op_type == "Mul" else None
        if factor is not None and factor.size == 1:
            return float(factor.item())
    return 1.0
