"""Preparing Sortformer for the engine. The weights are checked in float32, where no rounding can hide a fault."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from stapes.features import NEMO, log_mel
from stapes.models.fastconformer._encoder import Encoder
from stapes.models.fastconformer.graph_weights import KINDS, take_encoder
from stapes.models.fastconformer.prepare import write_encoder as write_fastconformer
from stapes.models.sortformer.engine import FusedNetwork
from stapes.models.sortformer.geometry import LATENCIES, MELS_PER_FRAME, MOST_FRAMES
from stapes.models.sortformer.sessions import OUTPUTS, inputs_for
from stapes.models.transformer.prepare import write_encoder as write_transformer
from stapes.models.transformer.weights import Design
from stapes.nn.packing import pack
from stapes.onnx.dataflow import Dataflow, Layers, port
from stapes.onnx.layers import Linear, rounds_inputs
from stapes.onnx.reading import read_graph
from stapes.onnx.running import compute
from stapes.onnx.transformer import Attention, read_attention, read_feed_forward
from stapes.protocols import Floats, Tree
from stapes.sources.checks import EXACT_SPEAKERS, INT8_NETWORK, require_agreement, speech_like
from stapes.sources.memory import release_memory
from stapes.sources.store import Store, Unstored

_LONGEST_PRESET = max(geometry.frames_per_step for geometry in LATENCIES.values())
_PROBE_MELS = 100 * MELS_PER_FRAME - 3  # The last frame is short, as it is at the end of a recording.


def prepare_graph(store: Store, file: Path, *, int8: bool) -> Tree:
    flow = Dataflow(read_graph(file).graph, ["chunk"], KINDS)
    _check(FusedNetwork(_write(Unstored(), flow, int8=False, longest=_LONGEST_PRESET), threads=1), flow)
    release_memory()
    return _write(store, flow, int8=int8, longest=MOST_FRAMES)


def _write(store: Store, flow: Dataflow, *, int8: bool, longest: int) -> Tree:
    layers = flow.layers_leading_to(port(flow.graph.outputs, OUTPUTS[0]))
    weights = take_encoder(layers, projected=True)
    encoder = write_fastconformer(store, weights, int8=int8, longest=longest)
    probe = Encoder(store.read(encoder)).encode(log_mel(speech_like(4), replace(NEMO, n_mels=weights.n_mels)))
    design = Design(layers.first(Attention).n_heads(probe.shape[1]), "relu", norm_first=False)
    transformer, _ = write_transformer(store, _read_blocks(layers), design, probe, int8=int8, longest=longest)
    # The last two layers cost little and matter most, so they stay in float32.
    head = {name: pack(**layers.take(Linear).read(), int8=False) for name in ("hidden", "output")}
    layers.finish()
    return {"encoder": encoder, "transformer": transformer, **head}


def _read_blocks(layers: Layers) -> Iterator[Tree]:
    while layers.count(Attention):
        yield {"attention": read_attention(layers), "feed_forward": read_feed_forward(layers)}


def _check(fused: FusedNetwork, flow: Dataflow) -> None:
    probes = _probes(fused)
    expected = compute([port(flow.graph.outputs, name) for name in OUTPUTS], [inputs_for(*probe) for probe in probes])
    tolerance = INT8_NETWORK["sortformer"] if rounds_inputs(flow.graph) else EXACT_SPEAKERS
    for probe, (probabilities, embeddings) in zip(probes, expected, strict=True):
        actual = fused.step(*probe)
        what = f"step of {len(actual[0])} frames"
        require_agreement(what, _logits(actual[0]), _logits(probabilities[0]), tolerance)
        require_agreement(what, actual[1], embeddings[0], tolerance)


def _probes(network: FusedNetwork) -> list[tuple[Floats, Floats, Floats]]:
    """The mel frames, cache and FIFO of the shortest step, and of the longest that a preset takes."""
    mels = log_mel(speech_like(16), network.features)
    nothing = np.zeros((0, network.width), np.float32)
    chunk, heard = mels[:_PROBE_MELS], network.step(mels[_PROBE_MELS:], nothing, nothing)[1]
    remembered = np.resize(heard, (_LONGEST_PRESET + len(chunk) // -MELS_PER_FRAME, network.width))
    return [(mels[:1], nothing, nothing), (chunk, remembered[len(heard) :], remembered[: len(heard)])]


def _logits(probabilities: Floats) -> Floats:
    """A trained model's probabilities lie so near 0 and 1 that they would hide a fault."""
    bounded = np.clip(probabilities, 1e-4, 1 - 1e-4)  # Beyond this, onnxruntime's sigmoid is mostly rounding.
    logits: Floats = np.log(bounded / (1 - bounded))
    return logits
