import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from stapes.models.sortformer._cache import SpeakerMemory

from reference.speaker_cache import Memory

TRACES = {
    "default": {"chunk": 124, "fifo": 124, "update_period": 144, "cache": 188},
    "low_latency": {"chunk": 6, "fifo": 188, "update_period": 144, "cache": 188},
    "small": {"chunk": 5, "fifo": 8, "update_period": 6, "cache": 32},
}


@pytest.mark.parametrize("kind", [SpeakerMemory, Memory])
@pytest.mark.parametrize("name", TRACES)
def test_every_step_of_nemos_traces(test_data, name, kind):
    trace = dict(np.load(test_data / f"golden/nemo_streaming_{name}.npz"))
    memory = kind(8, 4, **TRACES[name])
    for step, (left, right) in enumerate(zip(trace["lc"], trace["rc"], strict=True)):
        rows = {
            key.removesuffix("_offsets"): trace[key.removesuffix("_offsets")][offsets[step] : offsets[step + 1]]
            for key, offsets in trace.items()
            if key.endswith("_offsets")
        }
        assert_array_equal(memory.update(rows["chunk"], rows["preds"], left, right), rows["chunk_preds"])
        assert_array_equal(memory.fifo, rows["fifo"])
        assert_allclose(memory.cache, rows["spkcache"], rtol=1e-5, atol=1e-6)
        assert_allclose(memory.silence, trace["mean_sil_emb"][step], rtol=1e-5, atol=1e-6)
        if len(rows["spkcache_preds"]):
            assert_array_equal(memory.cache_predictions, rows["spkcache_preds"])
        if kind is SpeakerMemory:
            assert memory.n_silent == trace["n_sil_frames"][step]
            assert memory.compressed == trace["compressed"][: step + 1].any()


@given(
    seed=st.integers(0, 2**32),
    n_speakers=st.integers(1, 6),
    spare=st.integers(0, 30),
    fifo=st.integers(0, 20),
    update_period=st.integers(1, 25),
    chunk=st.integers(1, 25),
    tied=st.booleans(),
)
def test_any_geometry_agrees_with_the_plain_twin(seed, n_speakers, spare, fifo, update_period, chunk, tied):
    random = np.random.default_rng(seed)
    sizes = {"cache": 4 * n_speakers + spare, "fifo": fifo, "update_period": update_period, "chunk": chunk}
    memory, twin = SpeakerMemory(3, n_speakers, **sizes), Memory(3, n_speakers, **sizes)
    for _ in range(20):
        left, right = random.integers(0, 3, 2)
        embeddings = random.standard_normal((left + random.integers(1, chunk + 1) + right, 3), np.float32)
        shape = len(twin.cache) + len(twin.fifo) + len(embeddings), n_speakers
        predictions = (random.random(shape) < 0.3 if tied else random.random(shape) ** 4).astype(np.float32)
        assert_array_equal(
            memory.update(embeddings, predictions, left, right), twin.update(embeddings, predictions, left, right)
        )
        assert_allclose(memory.cache, twin.cache, atol=1e-6)
        assert_array_equal(memory.fifo, twin.fifo)


def test_overlapped_speech_leaves_the_cache():
    """Clamping a probability before taking its complement, as some ports do, would keep it."""
    memory = SpeakerMemory(1, 4, cache=40, fifo=0, update_period=1, chunk=50)
    predictions = np.array([[0.9, 0.8, 0, 0]] * 40 + [[0.9, 0.05, 0, 0]] * 5 + [[0.05, 0.9, 0, 0]] * 5, np.float32)
    memory.update(np.arange(1, 51, dtype=np.float32)[:, None], predictions, 0, 0)
    assert memory.cache[:16, 0].tolist() == [41, 42, 43, 44, 45, 0, 0, 0, 46, 47, 48, 49, 50, 0, 0, 0]
    assert not memory.cache[16:].any()


def test_numbers_that_are_not_probabilities_do_no_harm():
    memory = SpeakerMemory(2, 4, cache=16, fifo=0, update_period=1, chunk=40)
    odd = np.array([np.nan, np.inf, -np.inf, 0.9, -3, 7], np.float32)
    memory.update(np.ones((40, 2), np.float32), np.random.default_rng(0).choice(odd, (40, 4)), 0, 0)
    assert memory.cache.shape == (16, 2)


@pytest.mark.parametrize(
    ("chunk", "predictions", "left", "right"),
    [
        ((9, 2), (9, 4), 0, 0),
        ((4, 3), (4, 4), 0, 0),
        ((4, 2), (5, 4), 0, 0),
        ((4, 2), (4, 3), 0, 0),
        ((4, 2), (4, 4), 2, 2),
        ((4, 2), (4, 4), -1, 0),
    ],
)
def test_wrong_sizes_are_refused(chunk, predictions, left, right):
    memory = SpeakerMemory(2, 4, cache=16, fifo=4, update_period=4, chunk=8)
    with pytest.raises(ValueError, match=r"embeddings|predictions"):
        memory.update(np.zeros(chunk, np.float32), np.zeros(predictions, np.float32), left, right)
