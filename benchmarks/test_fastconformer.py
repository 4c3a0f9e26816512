"""The subsampling and one block of FastConformer at Parakeet's size, with random weights. No time is asserted.

A single block's weights stay in a large cache, as those of the whole network do not.
"""

import numpy as np
import pytest

from stapes.models.fastconformer._encoder import Encoder
from stapes.models.fastconformer.prepare import write_encoder
from stapes.models.fastconformer.weights import SUBSAMPLING, EncoderWeights
from stapes.sources.store import Store

N_MELS, CHANNELS, WIDTH, N_HEADS = 128, 256, 1024, 8
NORM = {"scale": np.ones(WIDTH, np.float32), "bias": np.zeros(WIDTH, np.float32)}

pytestmark = [pytest.mark.parametrize("threads", [1, 2]), pytest.mark.parametrize("n_frames", [25, 250])]


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def linear(n_inputs, n_outputs):
    return {"weights": normal(n_inputs, n_outputs) * n_inputs**-0.5, "bias": None}


def filters(*shape):
    return {"filters": normal(*shape) / 3, "bias": None}


@pytest.fixture(scope="module", params=["int8", "float32"])
def encoder(request, tmp_path_factory):
    stage = {"depthwise": filters(3, 3, CHANNELS), "pointwise": linear(CHANNELS, CHANNELS)}
    flattened = linear(CHANNELS * N_MELS // SUBSAMPLING, WIDTH)
    subsampling = {"first": filters(3, 3, CHANNELS), "stages": [stage, stage], "output": flattened}
    square, per_head = linear(WIDTH, WIDTH), normal(N_HEADS, WIDTH // N_HEADS)
    feed_forward = {"norm": NORM, "in": linear(WIDTH, 4 * WIDTH), "out": linear(4 * WIDTH, WIDTH)}
    attention = dict.fromkeys(["query", "key", "value", "position", "out"], square)
    block = {
        "feed_forward1": feed_forward,
        "attention": attention | {"norm": NORM, "bias_u": per_head, "bias_v": -per_head},
        "convolution": {"norm": NORM, "in": linear(WIDTH, 2 * WIDTH), "depthwise": filters(1, 9, WIDTH), "out": square},
        "feed_forward2": feed_forward,
        "norm": NORM,
    }
    weights, store = EncoderWeights(N_MELS, 1.0, subsampling, [block], 1), Store(tmp_path_factory.mktemp("encoder"))
    return Encoder(store.read(write_encoder(store, weights, int8=request.param == "int8", longest=250)))


def test_subsampling(benchmark, encoder, n_frames, threads):
    benchmark.group, mels = f"FastConformer's subsampling, {n_frames} frames", normal(SUBSAMPLING * n_frames, N_MELS)
    np.testing.assert_array_equal(benchmark(encoder.subsample, mels, threads), encoder.subsample(mels))


def test_block(benchmark, encoder, n_frames, threads):
    benchmark.group, frames = f"FastConformer block, {n_frames} frames", normal(n_frames, WIDTH)
    np.testing.assert_array_equal(benchmark(encoder.transform, frames, threads), encoder.transform(frames))
