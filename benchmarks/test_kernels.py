"""One step of each compiled kernel at its real size, beside its reference loop under numba and beside NumPy.

Every side must give the same answer as the others. No time is asserted.
"""

from inspect import getmembers, isfunction

import numba
import numpy as np
import pytest
from numba.extending import register_jitable

from benchmarks import vectorized
from stapes.features import KALDI, MelStream, log_mel, settings
from stapes.models.sortformer._cache import SpeakerMemory
from stapes.models.whisper._warping import first_frames
from stapes.nn.median import median_filter
from stapes.search._top_k import top_k
from stapes.search.seq2seq._beams import Beams
from stapes.search.seq2seq._scorer import Scorer
from stapes.search.seq2seq.options import AttentionOptions
from stapes.search.seq2seq.search import Rules
from stapes.search.transducer._beam import BeamSearch
from stapes.search.transducer._search import GreedySearch

from reference import cache_rows, fbank, median, speaker_cache, transducer, warping
from reference import top_k as ranking

pytestmark = pytest.mark.parametrize("side", ["stapes", "numba", "numpy"])

for module in (cache_rows, fbank, median, ranking, speaker_cache, transducer, warping):
    for _, function in getmembers(module, isfunction):
        register_jitable(function)  # So that one reference function can call another.


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.fixture
def measure(benchmark, side):
    """Time this side's function of the three, after a call that lets numba compile, and return its result."""

    def run(group, **sides):
        benchmark.group = group
        sides[side]()
        return benchmark(sides[side])

    return run


@pytest.mark.parametrize("seconds", [0.32, 10])
def test_fbank(measure, seconds):
    samples = 0.1 * normal(round(16_000 * seconds))
    arguments, twin = (samples, settings.window(KALDI), settings.filters(KALDI)), numba.njit(fbank.fbank)
    stream = MelStream(KALDI)
    found = measure(
        f"fbank, {seconds} s",
        stapes=lambda: log_mel(samples, KALDI) if seconds > 1 else stream.feed(samples),  # A chunk is part of a stream.
        numba=lambda: twin(*arguments),
        numpy=lambda: vectorized.fbank(*arguments),
    )
    expected = vectorized.fbank(*arguments)
    assert np.isclose(found[-5], expected, atol=2e-3).all(axis=1).any()


@pytest.fixture(scope="module")
def head():
    """The decoder and joiner of icefall's English models in float32, with a token about every fifth frame; and 10 s."""
    weights = transducer.random_weights(seed=0, width=512, n_tokens=500, blank_lead=8.0)
    return weights, transducer.compiled_head(weights), normal(250, 512)


def search_through(search, encoded):
    for chunk in np.split(encoded, range(8, len(encoded), 8)):
        search.advance(chunk)
    return [token for token, *_ in search.best()]


def test_greedy_transducer(measure, head):
    (weights, compiled, encoded), twin = head, numba.njit(transducer.greedy)
    found = measure(
        "greedy transducer search, 250 frames",
        stapes=lambda: search_through(GreedySearch(compiled, unknown=transducer.UNKNOWN), encoded),
        numba=lambda: [token for token, *_ in twin(weights, encoded, 0.0, 1)],
        numpy=lambda: vectorized.greedy(weights, encoded),
    )
    assert found == vectorized.greedy(weights, encoded)
    assert 30 < len(found) < 80


def test_beam_transducer(measure, head):
    (weights, compiled, encoded), twin = head, numba.njit(transducer.beam)
    found = measure(
        "transducer search with beam 4, 250 frames",
        stapes=lambda: search_through(BeamSearch(compiled, 4, unknown=transducer.UNKNOWN), encoded),
        numba=lambda: twin(weights, encoded, 4),
        numpy=lambda: vectorized.beam(weights, encoded, 4),
    )
    assert found == vectorized.beam(weights, encoded, 4)


@pytest.mark.parametrize("n_tokens", [5248, 51_865], ids=["canary", "whisper"])
def test_top_k(measure, n_tokens):
    scores, twin = 3 * normal(n_tokens), numba.njit(ranking.top_k)
    ids, logprobs = measure(
        f"log-softmax and top 4 of {n_tokens}",
        stapes=lambda: top_k(scores, 4),
        numba=lambda: twin(scores, 4),
        numpy=lambda: vectorized.top_k(scores, 4),
    )
    assert ids.tolist() == np.argsort(-scores)[:4].tolist()
    np.testing.assert_allclose(logprobs, vectorized.log_softmax(scores)[ids], atol=1e-4)


def forked_beams():
    """Four beams that fork after 20 tokens or more, and a cache of whisper-base's size with what each has read."""
    prompt, random = 4, np.random.default_rng(0)
    scorer = Scorer(64, Rules(0, prompt, 60, 60, suppressed=[0]), AttentionOptions(), 0)
    beams, cache = Beams(4, scorer, prompt, 60, 60, 1.0), np.zeros((12, 4, 8, 64, 64), np.float32)
    for n_filled in range(prompt, 64):
        beams.extend(3 * random.standard_normal((4 if n_filled > prompt else 1, 64), np.float32))
        if beams.forked:
            if n_filled >= prompt + 20:
                return beams, cache, n_filled
            beams.copy_forks(cache.view(np.uint8))
        cache[:, :, :, n_filled] = beams.next_tokens[:, None, None]
    raise AssertionError("the beams never forked")


def test_cache_reorder(benchmark, side):
    beams, before, n_filled = forked_beams()
    after = before.copy()
    beams.copy_forks(after.view(np.uint8))
    parents = np.array([[np.array_equal(row, old) for old in before[0]].index(True) for row in after[0]])
    twin = numba.njit(cache_rows.copy_parents) if side == "numba" else vectorized.copy_parents
    twin(before.copy(), parents, n_filled)

    def reorder(beams, cache):
        beams.copy_forks(cache.view(np.uint8)) if side == "stapes" else twin(cache, parents, n_filled)
        return cache

    benchmark.group = "cache reorder, beam 4"
    found = benchmark.pedantic(reorder, setup=lambda: (forked_beams()[:2], {}), rounds=100)
    assert np.array_equal(found, before[:, parents])
    assert not np.array_equal(found, before)


def test_speaker_cache_compression(benchmark, side):
    """A step at 10 s latency pushes 124 frames into a full cache of 188."""
    embeddings, predictions = normal(312, 512), 1 / (1 + np.exp(2 - 3 * normal(312, 4)))
    silence = embeddings[predictions.sum(axis=1) < 0.2].mean(axis=0)

    def by_sorting():
        return speaker_cache.compress(
            embeddings, predictions, silence, speaker_cache.frame_scores(predictions, 188), 188
        )

    def full_memory():
        memory = SpeakerMemory(512, 4, cache=188, fifo=0, update_period=124, chunk=188)
        memory.update(embeddings[:188], predictions[:188], 0, 0)
        return (memory,), {}

    twin = numba.njit(by_sorting) if side == "numba" else by_sorting  # The reference is NumPy as it stands.
    expected = twin()[0]

    def compress(memory):
        if side != "stapes":
            return twin()[0]
        memory.update(embeddings[188:], predictions, 0, 0)
        return memory.cache

    benchmark.group = "speaker-cache compression"
    found = benchmark.pedantic(compress, setup=full_memory, rounds=200)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(found, by_sorting()[0], atol=1e-5)


def test_median_filter(measure):
    """Whisper-base's eight alignment heads, for 40 tokens in 10 s."""
    rows, twin = normal(8 * 40, 500), numba.njit(median.shortened_median)
    found = measure(
        "median filter, 320 by 500",
        stapes=lambda: median_filter(rows, 7),
        numba=lambda: twin(rows.T, 7).T,
        numpy=lambda: vectorized.median(rows, 7),
    )
    assert np.array_equal(found[:, 3:-3], vectorized.median(rows, 7)[:, 3:-3])


def test_time_warping(measure):
    costs, twin = normal(40, 500), numba.njit(warping.first_frames)
    found = measure(
        "dynamic time warping, 40 by 500",
        stapes=lambda: first_frames(costs),
        numba=lambda: twin(costs),
        numpy=lambda: vectorized.first_frames(costs),
    )
    assert found.tolist() == warping.first_frames(costs).tolist()
