"""One layer of the encoder and one step of the decoder at whisper-base's size, with random weights."""

import numpy as np
import pytest

from stapes.models.transformer._encoder import Encoder
from stapes.models.transformer.decoder import Decoder
from stapes.models.transformer.prepare import DecoderWeights, write_decoder, write_encoder
from stapes.models.transformer.weights import Design
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

from reference.transformer import RandomWeights, decode, encode

WIDTH, N_FRAMES, N_LAYERS, N_TOKENS, POSITION = 512, 600, 6, 50_364, 20
DESIGN = Design(n_heads=8, activation="gelu")


@pytest.mark.parametrize("int8", [True, False], ids=["int8", "float32"])
def test_encoder_layer(benchmark, tmp_path, int8):
    random, store = RandomWeights(WIDTH), Store(tmp_path)
    layers, frames = [random.layer()], random.normal(N_FRAMES, WIDTH)
    encoder = Encoder(store.read(write_encoder(store, layers, DESIGN, frames[:9], int8=int8, longest=N_FRAMES)[0]))
    benchmark.group = f"transformer encoder layer, {N_FRAMES} frames"
    assert relative_error(benchmark(encoder.transform, frames), encode(frames, layers, DESIGN)) < 0.04


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """An int8 decoder, audio for it, and what the plain decoder writes after a run of the first token."""
    random, store = RandomWeights(WIDTH), Store(tmp_path_factory.mktemp("decoder"))
    layers, states = [random.layer(cross=True) for _ in range(N_LAYERS)], random.normal(N_FRAMES, WIDTH)
    embedding, positions = random.normal(N_TOKENS, WIDTH), random.normal(POSITION + 1, WIDTH)
    weights = DecoderWeights(embedding, positions, None, layers, random.norm(), output=None)
    expected = decode([0] * (POSITION + 1), states, weights, DESIGN)[0][-1].argmax()
    written = write_decoder(store, weights, DESIGN, states[:9], int8=True, longest=N_FRAMES)
    return Decoder(store.read(written)), states, expected


@pytest.mark.parametrize(("n_pieces", "n_beams"), [(1, 1), (1, 4), (8, 1)])
def test_decoder_step(benchmark, model, n_pieces, n_beams):
    decoder, states, expected = model
    contexts = [decoder.context(decoder.listen(states), n_beams, POSITION + 1) for _ in range(n_pieces)]
    for context in contexts:
        context.read([0] * POSITION, [0])
        context.cache[:, 1:] = context.cache[:, :1]
    benchmark.group = f"transformer decoder step in int8, {N_FRAMES} frames"
    logits = benchmark(decoder.advance, [(context, np.zeros(n_beams, np.int64), POSITION) for context in contexts])
    assert (np.concatenate(logits).argmax(axis=1) == expected).all()
