import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soxr
from numpy.testing import assert_allclose, assert_array_equal

import stapes
from stapes import Geometry, TurnOptions
from stapes.errors import ArgumentError, AudioError, StreamFinishedError
from stapes.features import NEMO, log_mel
from stapes.models.sortformer.geometry import LATENCIES

from conversations import DIARIZER, converse, in_chunks
from reference import sortformer
from support import RATE, silence

TALK = converse("john", "ljspeech", "john", "cori", "ljspeech")
SMALL = Geometry(chunk=10, right_context=2, fifo=12, update_period=9, cache=40)


def ordered(turns):
    return sorted(turns, key=lambda turn: (turn.start, turn.speaker))


def streamed(stream, chunks):
    return [turn for chunk in chunks for turn in stream.feed(chunk)] + stream.finish()


@pytest.mark.parametrize(
    "geometry",
    [
        LATENCIES["10s"],
        LATENCIES["1s"],
        SMALL,
        Geometry(chunk=7, right_context=0, fifo=0, update_period=1, cache=60, left_context=0),
        Geometry(chunk=2, right_context=5, fifo=30, update_period=50, cache=200, left_context=9),
    ],
)
def test_probabilities_are_those_of_a_plain_loop_on_the_published_graph(geometry):
    """Both run the same graph, since a difference in the last bit can decide which of two frames the cache keeps."""
    diarizer = stapes.load_diarizer(DIARIZER, threads=1, accelerate=False)
    expected = sortformer.probabilities(DIARIZER / "sortformer.onnx", log_mel(TALK.samples, NEMO), geometry)
    assert expected.shape == (-(-(len(TALK.samples) // 160) // 8), 4)
    assert_allclose(diarizer.probabilities(TALK.samples, sample_rate=RATE, latency=geometry), expected, atol=1e-5)


@pytest.mark.parametrize(("latency", "repeats"), [("30s", 5), ("10s", 3), ("1s", 1), ("0.3s", 1)])
def test_a_stream_finds_the_same_turns_however_the_audio_is_cut(diarizer, latency, repeats):
    samples = np.tile(TALK.samples, repeats)
    expected = diarizer.diarize(samples, sample_rate=RATE, latency=latency)
    assert len(expected) >= 4 * repeats
    pcm = (samples * 32768).astype("<i2").tobytes()
    cuttings = [in_chunks(samples, 160), in_chunks(samples, 48_000), [samples], in_chunks(pcm, 1001)]
    results = [streamed(diarizer.stream(latency=latency), chunks) for chunks in cuttings]
    assert ordered(results[0]) == expected
    assert results[1:] == results[:-1]


@pytest.mark.parametrize("size", [1, 7])
def test_a_sample_at_a_time_and_a_median_filter(diarizer, size):
    samples, settings = TALK.samples[: 3 * RATE], {"latency": SMALL, "options": TurnOptions(median_window=11)}
    expected = diarizer.diarize(samples, sample_rate=RATE, **settings)
    assert expected
    assert streamed(diarizer.stream(**settings), in_chunks(samples, size)) == expected


def test_any_sample_type_rate_layout_and_gain_gives_the_speakers(diarizer):
    stereo = np.repeat(soxr.resample(TALK.samples, RATE, 44_100)[:, None], 2, axis=1)
    for audio in (stereo.astype(np.float64), (stereo.T * 32767).astype(np.int16), stereo / 8, (4 * stereo).clip(-1, 1)):
        assert [turn.speaker for turn in diarizer.diarize(audio, sample_rate=44_100)] == [0, 1, 0, 2, 1]


@pytest.mark.parametrize("latency", LATENCIES)
def test_a_step_runs_as_soon_as_its_latency_has_passed(diarizer, latency):
    seconds = diarizer.stream(latency=latency).latency_seconds
    assert seconds == {"30s": 30.4, "10s": 10.0, "1s": 1.04, "0.3s": 0.32}[latency]
    activity = diarizer.using(latency=latency).open_activity(live=True)
    assert len(activity.accept(silence(seconds))) == 0
    assert len(activity.accept(silence(0.0025))) == LATENCIES[latency].chunk  # The end of the last mel window.


def test_recordings_wait_30_s_and_streams_10_s(diarizer):
    assert diarizer.open_activity(live=False).geometry == LATENCIES["30s"]
    assert diarizer.stream().latency_seconds == 10


def test_a_turn_is_active_while_it_lasts(diarizer):
    stream = diarizer.stream(latency="0.3s")
    assert stream.feed(TALK.samples[: 2 * RATE]) == []
    (active,) = stream.active
    assert (active.speaker, active.end) == (0, pytest.approx(2, abs=0.35))
    assert stream.finish()[0].start == active.start
    assert stream.active == stream.finish() == []


@pytest.mark.parametrize("rate", [RATE, 48_000])
def test_flush_settles_everything_and_keeps_the_speakers_and_the_clock(diarizer, rate):
    stream, start = diarizer.stream(sample_rate=rate), 0
    for expected in TALK.turns:
        sentence = TALK.samples[round(start * RATE) : round(expected.end * RATE)]
        (turn,) = stream.feed(soxr.resample(sentence, RATE, rate)) + stream.flush()
        assert (turn.speaker, turn.start) == (expected.speaker, pytest.approx(expected.start, abs=0.4))
        assert expected.end - 0.4 < turn.end <= expected.end + 1e-6
        start = expected.end


def test_reset_forgets_speakers_and_time(diarizer):
    stream = diarizer.stream()
    streamed(stream, [converse("cori", "espeak").samples])
    with pytest.raises(StreamFinishedError):
        stream.feed(silence(1))
    stream.reset()
    assert streamed(stream, [TALK.samples]) == streamed(diarizer.stream(), [TALK.samples])


def test_a_refused_chunk_leaves_the_stream_usable(diarizer):
    stream = diarizer.stream()
    turns = stream.feed(TALK.samples[:RATE])
    with pytest.raises(AudioError, match="NaN"):
        stream.feed(np.full(100, np.nan, np.float32))
    assert turns + streamed(stream, [TALK.samples[RATE:]]) == streamed(diarizer.stream(), [TALK.samples])


@pytest.mark.parametrize(("n_samples", "n_frames"), [(0, 0), (1, 0), (160, 1), (800, 1), (5 * RATE, 63)])
def test_tiny_clips_and_silence_have_no_turns(diarizer, n_samples, n_frames):
    samples = np.zeros(n_samples, np.float32)
    assert diarizer.probabilities(samples, sample_rate=RATE).shape == (n_frames, 4)
    assert diarizer.diarize(samples, sample_rate=RATE) == streamed(diarizer.stream(), [samples]) == []


def test_max_speakers_hides_the_later_ones(diarizer):
    everyone = diarizer.diarize(TALK.samples, sample_rate=RATE)
    assert diarizer.diarize(TALK.samples, sample_rate=RATE, max_speakers=2) == [t for t in everyone if t.speaker < 2]
    assert diarizer.probabilities(TALK.samples, sample_rate=RATE, max_speakers=1).shape[1] == 1


@pytest.mark.parametrize(
    "arguments",
    [{"latency": "2s"}, {"latency": 1.0}, {"max_speakers": 0}, {"max_speakers": 5}, {"options": {"onset": 0.5}}],
)
def test_bad_arguments_are_named(diarizer, arguments):
    with pytest.raises(ArgumentError, match=next(iter(arguments))):
        diarizer.stream(**arguments)


@pytest.mark.parametrize("change", [{"cache": 15}, {"chunk": 0}, {"fifo": -1}, {"update_period": 1.5}, {"fifo": 4990}])
def test_a_bad_geometry_is_refused(change):
    with pytest.raises(ArgumentError, match=r"must be a whole number|can hold 5000"):
        Geometry(**{"chunk": 6, "right_context": 7, "fifo": 188, "update_period": 144} | change)


def test_it_pickles_as_its_arguments_and_threads_share_it(diarizer):
    narrowed = diarizer.using(latency=SMALL, max_speakers=3)
    assert len(pickle.dumps(narrowed)) < 1000
    with ThreadPoolExecutor(3) as pool:
        models = [narrowed, narrowed, pickle.loads(pickle.dumps(narrowed))]
        first, *others = pool.map(lambda model: model.probabilities(TALK.samples, sample_rate=RATE), models)
    for other in others:
        assert_array_equal(other, first)


def test_a_stream_that_cannot_keep_up_says_so_once_and_drops_nothing(diarizer, monkeypatch, caplog):
    expected = diarizer.diarize(TALK.samples, sample_rate=RATE, latency=SMALL)
    monkeypatch.setattr("stapes.models.sortformer.activity.perf_counter", count(step=0.5).__next__)
    streamed(diarizer.stream(latency=SMALL), [TALK.samples])
    assert "behind" not in caplog.text
    monkeypatch.setattr("stapes.models.sortformer.activity.perf_counter", count(step=2).__next__)
    assert ordered(streamed(diarizer.stream(latency=SMALL), [TALK.samples])) == expected
    assert caplog.text.count("falls behind real time") == 1


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="reads Linux's count of resident pages")
def test_memory_is_flat_over_an_hour(diarizer):
    def feed(minutes):
        for _ in range(round(minutes * 60 * RATE / len(TALK.samples))):
            stream.feed(TALK.samples)
        return tracemalloc.get_traced_memory()[0], int(Path("/proc/self/statm").read_text().split()[1])

    stream = diarizer.stream(latency="30s")
    tracemalloc.start()
    try:
        (early_bytes, early_pages), (late_bytes, late_pages) = feed(5), feed(55)
    finally:
        tracemalloc.stop()
    assert late_bytes - early_bytes < 50_000
    assert late_pages < 1.02 * early_pages


def test_the_published_graph_gives_the_same_probabilities(diarizer):
    untouched = stapes.load_diarizer(DIARIZER, threads=1, accelerate=False)
    assert (untouched.info.engine, diarizer.info.fallback_reason) == ("onnxruntime", None)
    assert_allclose(
        *(model.probabilities(TALK.samples, sample_rate=RATE) for model in (diarizer, untouched)), atol=1e-4
    )


@pytest.mark.parametrize("step", ["_predict", "_remember"])
def test_a_stream_keeps_its_speakers_and_its_clock_after_an_interrupted_feed(diarizer, monkeypatch, step):
    before, lost = np.concatenate([TALK.samples, silence(2)]), silence(3.0123)
    whole = ordered(streamed(diarizer.stream(latency="1s"), [before, lost, TALK.samples]))
    stream = diarizer.stream(latency="1s")
    turns = stream.feed(before)
    with monkeypatch.context() as patch:
        patch.setattr(stream._activity, step, Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            stream.feed(lost)
    turns = ordered(turns + streamed(stream, [TALK.samples]))
    assert [turn.speaker for turn in turns] == [turn.speaker for turn in whole]
    assert_allclose([(turn.start, turn.end) for turn in turns], [(turn.start, turn.end) for turn in whole], atol=0.17)
