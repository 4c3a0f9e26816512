"""Finding the decoder's weights in its graph."""

from typing import Final

from stapes.errors import CannotAccelerateError
from stapes.models.transformer.prepare import DecoderWeights
from stapes.models.transformer.weights import Design
from stapes.onnx.dataflow import Dataflow, Layers, port, upstream
from stapes.onnx.layers import Embedding, LayerNorm, Linear
from stapes.onnx.transformer import Attention, read_attention, read_feed_forward
from stapes.protocols import Floats, Tree

KINDS: Final = (Embedding, Linear, LayerNorm, Attention)

_LAYERS_PER_BLOCK = 9


def read_decoder(flow: Dataflow) -> tuple[DecoderWeights, Design]:
    layers = flow.layers_leading_to(port(flow.graph.outputs, "logits"))
    embedding, norm = layers.take(Embedding).read(), layers.take(LayerNorm)
    design = Design(layers.first(Attention).n_heads(embedding.shape[1]), "relu")
    blocks = [layers.take_next(_LAYERS_PER_BLOCK) for _ in range(layers.count(Attention) // 2)]
    weights = DecoderWeights(
        embedding=embedding,
        positions=_positions_added_before(norm),
        embedding_norm=norm.read(),
        layers=map(_read_block, blocks),
        norm=layers.take(LayerNorm).read(),
        output=layers.take(Linear).read(),
    )
    layers.finish()
    return weights, design


def _read_block(layers: Layers) -> Tree:
    return {
        "attention": read_attention(layers),
        "cross_attention": read_attention(layers),
        "feed_forward": read_feed_forward(layers),
    }


def _positions_added_before(norm: LayerNorm) -> Floats:
    """They are looked up in a table by the length of the history, so they are no part of the signal."""
    flow = norm.flow
    for step in (norm.node, *flow.steps_before(norm.node.inputs[0])):
        lookups = (upstream(value, "Gather") for value in step.inputs if value not in flow.signal)
        if (lookup := next(filter(None, lookups), None)) and (table := Embedding.at(flow, lookup)):
            return table.read()
    raise CannotAccelerateError("the decoder's graph has no table of positions")
