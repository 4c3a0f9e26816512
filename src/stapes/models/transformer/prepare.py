"""Storing a transformer one layer at a time. Each int8 layer is held against the same layer in float32."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from stapes.models.transformer._encoder import Encoder
from stapes.models.transformer._layers import Cache, Stack
from stapes.models.transformer._tokens import Embedding
from stapes.models.transformer.weights import Design, pack_int4, pack_layer, pack_rotated, pack_table
from stapes.protocols import Floats, Tree
from stapes.sources.checks import INT8_LAYER, require_agreement
from stapes.sources.store import Store

_PROBE_TOKENS = 24
_SHORTLIST_FROM = 1 << 15  # Tokens. A smaller vocabulary is a small part of a step.


@dataclass(slots=True)
class DecoderWeights:
    embedding: Floats
    """[tokens, width]"""
    positions: Floats
    """[positions, width]"""
    embedding_norm: Tree | None
    layers: Iterable[Tree]
    norm: Tree
    output: Tree | None
    """A linear layer, or None if the embedding gives the logits."""
    watched: Sequence[tuple[int, int]] = ()
    """The layer and head of each cross attention whose scores `Context.alignment` gives."""


def write_encoder(
    store: Store, layers: Iterable[Tree], design: Design, probe: Floats, *, int8: bool, longest: int
) -> tuple[Tree, Floats]:
    """Return the tree for `Encoder`, and what float32 makes of `probe`, which is a likely input of [frames, width]."""
    sizes = {"width": probe.shape[1], "n_heads": design.n_heads, "longest": longest}
    written = []
    for index, layer in enumerate(layers):
        packed = pack_layer(layer, design, int8=False)
        exact = Encoder(sizes | {"layers": [packed]}).transform(probe)
        if int8:
            packed = pack_layer(layer, design, int8=True)
            rounded = Encoder(sizes | {"layers": [packed]}).transform(probe)
            require_agreement(f"encoder layer {index}", rounded - probe, exact - probe, INT8_LAYER)
        written.append(store.write(packed))
        probe = exact
    return sizes | {"layers": written}, probe


def write_decoder(
    store: Store, weights: DecoderWeights, design: Design, states: Floats, *, int8: bool, longest: int
) -> Tree:
    """Return the tree for `Decoder`. `states` is a likely output of the encoder. The weights' arrays may be changed."""
    n_positions, width = weights.positions.shape
    sizes = {"width": width, "n_heads": design.n_heads, "longest": longest, "n_positions": n_positions}
    embedding, output = _write_ends(store, weights, int8)
    tokens = np.random.default_rng(0).integers(len(weights.embedding) // 10 + 1, size=(1, _PROBE_TOKENS))
    probe = Embedding(store.read(embedding))(tokens[:, :n_positions], 0)
    written = []
    for index, layer in enumerate(weights.layers):
        packed = pack_layer(layer, design, int8=False)
        exact = _through_layer(sizes, packed, states, probe)
        if int8:
            packed = pack_layer(layer, design, int8=True)
            rounded = _through_layer(sizes, packed, states, probe)
            require_agreement(f"decoder layer {index}", rounded - probe, exact - probe, INT8_LAYER)
        written.append(store.write(packed))
        probe = exact
    return {"embedding": embedding, "stack": sizes | {"layers": written, "watched": weights.watched}, "output": output}


def _write_ends(store: Store, weights: DecoderWeights, int8: bool) -> tuple[Tree, Tree]:
    tied = weights.output is None
    linear = weights.output or {"weights": weights.embedding.T, "bias": None}
    rows, positions = linear["weights"].T, weights.positions
    output = {"norm": weights.norm}
    table = None
    if int8 and linear["bias"] is None and len(rows) >= _SHORTLIST_FROM:
        # Taking away the mean row moves all logits alike, and leaves less to round.
        mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
        rows -= mean
        exact = store.write(pack_table(rows, int8=True))
        output["shortlist"] = pack_int4(rows) | {"table": exact}
        if tied:
            table, positions = exact, positions + mean
    else:
        output["linear"] = pack_rotated(linear, int8=int8)
    table = table or pack_table(weights.embedding, int8=int8)
    return store.write({"table": table, "positions": positions, "norm": weights.embedding_norm}), store.write(output)


def _through_layer(sizes: Tree, packed: Tree, states: Floats, probe: Floats) -> Floats:
    stack, stream = Stack(sizes | {"layers": [packed], "watched": ()}), probe.copy()
    stack.transform(stream, [(Cache(stack.listen(states), 1, len(probe)), 1, len(probe), 0)])
    return stream
