from copy import deepcopy

import numpy as np
import pytest

from stapes.models.transformer import prepare
from stapes.models.transformer.decoder import Decoder, Reading
from stapes.models.transformer.prepare import DecoderWeights, write_decoder
from stapes.models.transformer.weights import Design
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

from reference.transformer import RandomWeights, decode

pytestmark = pytest.mark.usefixtures("each_instruction_set")
both_precisions = pytest.mark.parametrize("int8", [False, True], ids=["float32", "int8"])
N_TOKENS, N_POSITIONS, WATCHED = 301, 140, [(0, 1), (1, 0)]


class Model:
    """Like Whisper if `tied`, and otherwise like Canary."""

    def __init__(self, folder, *, int8, tied=True, width=128):
        self.random = random = RandomWeights(width)
        self.design = Design(2, "gelu" if tied else "relu")
        self.weights = DecoderWeights(
            embedding=random.normal(N_TOKENS, width) + 0.5,
            positions=random.normal(N_POSITIONS, width),
            embedding_norm=None if tied else random.norm(),
            layers=[random.layer(cross=True), random.layer(cross=True)],
            norm=random.norm(),
            output=None if tied else random.linear(width, N_TOKENS),
            watched=WATCHED,
        )
        store = Store(folder)
        written = write_decoder(store, deepcopy(self.weights), self.design, self.states(9), int8=int8, longest=50)
        self.tree = store.read(written)
        self.decoder = Decoder(self.tree)

    def states(self, n_frames):
        return self.random.normal(n_frames, self.random.width)

    def context(self, states, n_beams=1, bias=None):
        return self.decoder.context(self.decoder.listen(states), n_beams, N_POSITIONS, bias)


def text(length):
    return np.random.default_rng(length).integers(N_TOKENS, size=length).tolist()


def centred(rows):
    return rows - rows.mean(axis=-1, keepdims=True)


@both_precisions
@pytest.mark.parametrize(("tied", "width"), [(True, 128), (False, 44)], ids=["whisper", "canary"])
def test_logits_and_alignment_equal_the_plain_decoders(tmp_path, int8, tied, width):
    model, tolerance = Model(tmp_path, int8=int8, tied=tied, width=width), 0.04 if int8 else 1e-5
    for n_frames, tokens in ((3, text(1)), (50, text(N_POSITIONS))):
        states, bias = model.states(n_frames), model.random.normal(n_frames)
        context = model.context(states, bias=bias)
        logits, scores = decode(tokens, states, model.weights, model.design, bias)
        assert relative_error(context.read(tokens, range(len(tokens))), logits) < tolerance
        expected = np.stack([scores[head] for head in WATCHED])
        assert relative_error(centred(context.alignment(0, len(tokens))), centred(expected)) < tolerance


@pytest.mark.parametrize("width", [128, 44])
def test_a_shortlist_is_exact_for_the_likely_tokens_and_near_for_the_rest(tmp_path, monkeypatch, width):
    monkeypatch.setattr(prepare, "_SHORTLIST_FROM", N_TOKENS)
    model, tokens = Model(tmp_path, int8=True, width=width), text(13)
    states = model.states(20)
    found = model.context(states).read(tokens, range(len(tokens)))
    expected = centred(decode(tokens, states, model.weights, model.design)[0])
    assert 0.05 < relative_error(found, expected) < 0.13
    likely = np.argsort(-expected)[:, :5]
    assert relative_error(*(np.take_along_axis(rows, likely, axis=1) for rows in (found, expected))) < 0.015


@both_precisions
def test_a_result_depends_neither_on_other_texts_nor_on_the_passes_nor_on_threads(tmp_path, monkeypatch, int8):
    monkeypatch.setattr(prepare, "_SHORTLIST_FROM", N_TOKENS)
    model = Model(tmp_path, int8=int8)
    audio, texts = [model.states(n_frames) for n_frames in (50, 7, 33)], [text(length) for length in (4, 21, 10)]
    alone = [model.context(states).read(one, range(len(one))) for states, one in zip(audio, texts, strict=True)]

    model.decoder = decoder = Decoder(model.tree, threads=2)
    contexts = [model.context(states, n_beams=3) for states in audio]
    pairs = list(zip(contexts, texts, strict=True))
    first = decoder.read([Reading(context, one[:1], [0]) for context, one in pairs])
    middle = decoder.read([Reading(context, one[1:-1], range(len(one) - 2), position=1) for context, one in pairs])
    for context in contexts:
        context.cache[:, 1:] = context.cache[:, :1]
    last = decoder.advance([(context, np.array([0, 1, one[-1]]), len(one) - 1) for context, one in pairs])
    for expected, start, rest, beams in zip(alone, first, middle, last, strict=True):
        np.testing.assert_array_equal(np.concatenate([start, rest, beams[2:]]), expected)


def test_what_does_not_fit_raises(tmp_path):
    model = Model(tmp_path, int8=False, width=16)
    context = model.context(model.states(5))
    for wrong in (
        lambda: model.context(model.states(51)),
        lambda: model.context(model.states(5), bias=np.zeros(4, np.float32)),
        lambda: context.read([N_TOKENS], [0]),
        lambda: context.read([-1], [0]),
        lambda: context.read([1, 2], [0], position=N_POSITIONS - 1),
        lambda: context.advance(np.array([1, 2]), 0),
        lambda: context.alignment(1, 1),
    ):
        with pytest.raises(ValueError, match="unexpected sizes"):
            wrong()
