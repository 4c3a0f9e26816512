"""Preparing an encoder that has a graph to itself, as Parakeet's and Canary's have."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from stapes.features import HOP, NEMO, log_mel, normalize_bins
from stapes.models.fastconformer.graph_weights import KINDS, take_encoder
from stapes.models.fastconformer.prepare import encode_in_float32, write_encoder
from stapes.models.fastconformer.weights import SUBSAMPLING, EncoderWeights
from stapes.onnx.dataflow import Dataflow
from stapes.onnx.layers import rounds_inputs
from stapes.onnx.reading import read_graph
from stapes.onnx.running import compute
from stapes.protocols import SAMPLE_RATE, Floats, Tree
from stapes.sources.checks import EXACT, INT8_NETWORK, require_agreement, speech_like
from stapes.sources.memory import release_memory
from stapes.sources.store import Store

_FEWEST_MELS = 9  # NeMo exports for no fewer.


def prepare_encoder(store: Store, file: Path, *, int8: bool, longest: int, projected: bool = False) -> Tree:
    """Write what `Encoder` needs for up to `longest` frames, once the weights are known to give the graph's results.

    That check is made in float32, where no rounding can hide a fault. Neither side holds more than a block or two.
    """
    flow = Dataflow(read_graph(file).graph, ["audio_signal"], KINDS)
    _check(flow, _find_weights(flow, projected), longest)
    release_memory()
    return write_encoder(store, _find_weights(flow, projected), int8=int8, longest=longest)


def _find_weights(flow: Dataflow, projected: bool) -> EncoderWeights:
    layers = flow.layers_leading_to(flow.graph.outputs[0])
    weights = take_encoder(layers, projected=projected)
    layers.finish()
    return weights


def _check(flow: Dataflow, weights: EncoderWeights, longest: int) -> None:
    seconds = longest * SUBSAMPLING * HOP / SAMPLE_RATE
    mels = normalize_bins(log_mel(speech_like(seconds), replace(NEMO, n_mels=weights.n_mels)))
    clips = [mels[len(mels) // 2 :][:_FEWEST_MELS], mels]
    results = compute(flow.graph.outputs[:1], [_feed(clip) for clip in clips])
    tolerance = INT8_NETWORK["fastconformer"] if rounds_inputs(flow.graph) else EXACT
    for clip, actual, (published,) in zip(clips, encode_in_float32(weights, clips, longest), results, strict=True):
        expected = published[0] if weights.output else published[0].T  # Unprojected, it has its channels first.
        require_agreement(f"encoder at {len(clip)} frames", actual, expected, tolerance)


def _feed(mels: Floats) -> dict[str, np.ndarray]:
    return {"audio_signal": np.ascontiguousarray(mels.T)[None], "length": np.array([len(mels)], np.int64)}
