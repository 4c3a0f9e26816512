"""Packs a published encoder for the fused loop, and checks the result against the untouched graph."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from stapes.errors import CannotAccelerateError
from stapes.features import HOP, KALDI, log_mel
from stapes.models.zipformer.encoders import FEWEST_MEL_FRAMES, FRAMES_PER_SECOND, LONGEST_UTTERANCE, Chunking, Encoder
from stapes.models.zipformer.engine import FusedEncoder
from stapes.models.zipformer.layers import encoder_layers
from stapes.models.zipformer.sessions import SessionEncoder
from stapes.models.zipformer.weights import EncoderPacker
from stapes.onnx.reading import Array
from stapes.protocols import SAMPLE_RATE, Floats, LoadSettings, Tree
from stapes.sources.checks import EXACT, INT8_NETWORK, relative_error, require_agreement, speech_like
from stapes.sources.store import Store

_MELS_PER_SECOND = SAMPLE_RATE // HOP
_NUDGE = np.float32(0.01)
_NOISE_MARGIN = 3  # Rounded weights add about as much error again, which no nudge shows.
_LEAST_TOLERANCE = 0.03
_PAST_THE_CONTEXT = 2  # Seconds that a stream is probed for once its left context is full.


def prepare_encoder(store: Store, source: Path, settings: LoadSettings, *, int8: bool) -> Tree:
    untouched = SessionEncoder(source, settings)
    if untouched.session.metadata.get("model_type") == "zipformer":
        raise CannotAccelerateError(f"{source.name} is a first-generation Zipformer")
    chunking = untouched.chunking
    inputs = untouched.inputs_for(_probe(LONGEST_UTTERANCE)[: chunking.window if chunking else None])
    tree = _pack(source, inputs, chunking, store, int8=int8)
    left_context = max(stack["left_context"] for stack in tree["weights"]["stacks"])
    check(FusedEncoder(store.read(tree)), untouched, left_context, int8=int8)
    return tree


def check(fused: Encoder, untouched: Encoder, left_context: int, *, int8: bool) -> None:
    """Compare at the shortest and longest lengths, or from a stream's start until after its left context is full."""
    if chunking := untouched.chunking:
        probes = [
            _probe(left_context / (2 * FRAMES_PER_SECOND) + _PAST_THE_CONTEXT + chunking.window / _MELS_PER_SECOND)
        ]
    else:
        mels = _probe(LONGEST_UTTERANCE)
        probes = [mels[100 : 100 + FEWEST_MEL_FRAMES], mels[:333], mels]
    results = [(encode_all(fused, mels), encode_all(untouched, mels)) for mels in probes]
    middle = len(probes) // 2
    tolerance = _rounding_tolerance([fused, untouched], probes[middle], results[middle]) if int8 else EXACT
    for mels, (actual, expected) in zip(probes, results, strict=True):
        require_agreement(f"encoder at {len(mels)} frames", actual, expected, tolerance)
        require_agreement("encoder's start", actual[:FRAMES_PER_SECOND], expected[:FRAMES_PER_SECOND], tolerance)
        require_agreement("encoder's end", actual[-FRAMES_PER_SECOND:], expected[-FRAMES_PER_SECOND:], tolerance)


def _rounding_tolerance(encoders: Sequence[Encoder], mels: Floats, results: Sequence[Floats]) -> float:
    """How far two right int8 paths differ depends on the weights: 0.03 on some models and 0.16 on others.

    A nudge too small to hear makes each round differently, which shows the noise to expect of this one.
    """
    nudged = mels + _NUDGE * np.random.default_rng(0).standard_normal(mels.shape, np.float32)
    noise = max(map(relative_error, [encode_all(encoder, nudged) for encoder in encoders], results))
    return min(_LEAST_TOLERANCE + _NOISE_MARGIN * noise, INT8_NETWORK["zipformer"])


def encode_all(encoder: Encoder, mels: Floats) -> Floats:
    encode, chunking = encoder.open(), encoder.chunking
    if not chunking:
        return encode(mels)
    starts = range(0, chunking.chunks_in(len(mels)) * chunking.shift, chunking.shift)
    return np.concatenate([encode(mels[start : start + chunking.window]) for start in starts])


def _pack(source: Path, inputs: Mapping[str, Array], chunking: Chunking | None, store: Store, *, int8: bool) -> Tree:
    layers = encoder_layers(source, inputs)
    chunk = chunking.shift // 2 if chunking else (_MELS_PER_SECOND * LONGEST_UTTERANCE - FEWEST_MEL_FRAMES) // 2 + 1
    weights = EncoderPacker(layers, store, streaming=bool(chunking), int8=int8).write(KALDI.n_mels, chunk)
    return {"weights": weights, "chunking": chunking and [chunking.window, chunking.shift]}


def _probe(seconds: float) -> Floats:
    return log_mel(speech_like(seconds), KALDI)
