"""Reads the decoder's and joiner's weights out of their graphs, and checks them against those graphs."""

from pathlib import Path

import numpy as np

from stapes.models.zipformer.layers import pack_linear
from stapes.models.zipformer.sessions import open_head
from stapes.onnx.dataflow import Dataflow
from stapes.onnx.layers import Convolution, Embedding, Linear
from stapes.onnx.reading import read_graph
from stapes.protocols import LoadSettings, Tree
from stapes.search.transducer._head import Head
from stapes.search.transducer._stateless import StatelessHead
from stapes.sources.checks import EXACT, INT8_LAYER, require_agreement
from stapes.sources.store import Store

_N_PROBES = 64


def prepare_head(store: Store, decoder: Path, joiner: Path, *, int8: bool) -> Tree:
    untouched = open_head(decoder, joiner, LoadSettings())
    weights, decoder_rounds = _read_decoder(decoder)
    layers = Dataflow(read_graph(joiner).graph, None, [Linear]).layers()
    output = layers.take(Linear)
    layers.finish()
    stored = store.write(weights | {"output": pack_linear(output, int8=int8)})
    compiled = StatelessHead(store.read(stored))
    check_head(compiled, untouched, INT8_LAYER if int8 or decoder_rounds or output.scales() is not None else EXACT)
    return stored


def check_head(compiled: Head, untouched: Head, tolerance: float) -> None:
    random = np.random.default_rng(0)
    contexts = random.integers(0, untouched.n_tokens, (_N_PROBES, untouched.context_size), np.int32)
    contexts[0] = [*[-1] * (untouched.context_size - 1), 0]
    encoded = random.standard_normal((_N_PROBES, untouched.width), np.float32)
    predicted, logits = compiled.run(contexts, encoded)
    expected_predicted, expected_logits = untouched.run(contexts, encoded)
    require_agreement("decoder's start", predicted[0], expected_predicted[0], tolerance)
    require_agreement("decoder", predicted, expected_predicted, tolerance)
    require_agreement("joiner", logits, expected_logits, tolerance)


def _read_decoder(file: Path) -> tuple[Tree, bool]:
    """The weights, in float32 because the decoder seldom runs, and whether the graph rounds to int8."""
    graph = read_graph(file).graph
    # Newer exports turn a negative id into zeros. In older ones it counts from the end, as Gather does.
    masks_negative_ids = any(node.op_type in ("GreaterOrEqual", "Less", "Greater") for node in graph)
    layers = Dataflow(graph, None, [Embedding, Convolution, Linear]).layers()
    table, projection = layers.take(Embedding).read(), layers.take(Linear)
    # A context of one token has no convolution.
    filters = layers.take(Convolution).weights() if layers.remaining else np.ones((table.shape[1], 1, 1), "f")
    layers.finish()
    return {
        "embedding": np.concatenate([np.zeros_like(table[:1]) if masks_negative_ids else table[-1:], table]),
        "mixing": filters.T,
        "projection": pack_linear(projection, int8=False),
    }, projection.scales() is not None
