"""That the measurements are fair, on a clock that only the engines move."""

import numpy as np
import pytest

from stapes.bench import speed
from stapes.bench.comparison import describe
from stapes.bench.engines import Engine, Heard
from stapes.bench.peers import open_engine
from stapes.bench.setups import Setup, peer_setup
from stapes.bench.startup import start_afresh
from stapes.nn.timing import record_steps

from support import MINIATURES, clips, silence

STREAMING = Setup(model=str(MINIATURES / "zipformer-streaming"))


class Scripted(Engine):
    """Takes the given times in turn, and makes text final after half a second of silence."""

    finds_pauses = True

    def __init__(self, monkeypatch, runs=(), per_piece=0.0):
        self.now, self.runs, self.per_piece = 0.0, iter(runs), per_piece
        monkeypatch.setattr(speed, "perf_counter", lambda: self.now)

    def run(self, samples, language):
        self.now += next(self.runs)
        return ""

    def open(self, language):
        self.n_silent = 0
        return self

    def feed(self, piece):
        self.now += self.per_piece
        self.n_silent += not piece.any()
        return Heard.FINAL if self.n_silent == 25 else Heard.NOTHING

    def finish(self):
        self.now += 0.1
        return ""


def test_each_engine_goes_first_in_turn():
    assert "".join(speed.taking_turns("abc", 3)) == "abcbcacab"


def test_one_slow_run_of_each_clip_changes_only_the_spread(monkeypatch):
    watch = speed.Stopwatch(Scripted(monkeypatch, [1, 7, 1, 2, 2, 5]), "file")
    for _ in range(2):
        watch.next_clip()
        for _ in range(3):
            watch.run(silence(1), None)
    found = watch.speed(audio_seconds=30)
    assert (found.seconds, found.real_time_factor, found.spread) == (3, 0.1, 2)


@pytest.mark.parametrize(("per_piece", "told", "by_pause"), [(0.001, 0.101, 0.501), (0.04, 1.12, 2.02)])
def test_delay_includes_the_backlog_of_an_engine_slower_than_real_time(monkeypatch, per_piece, told, by_pause):
    delay = speed.measure_delay(Scripted(monkeypatch, per_piece=per_piece), silence(1) + 0.1, None)
    assert (delay.told, delay.by_pause) == pytest.approx((told, by_pause))


@pytest.mark.parametrize(("count", "p95", "p99"), [(3, None, None), (21, 19, None), (101, 95, 99)])
def test_a_percentile_needs_enough_steps(count, p95, p99):
    latency = speed.latency_of(range(count), total=1)
    assert (latency.p95, latency.p99, latency.worst) == (p95, p99, count - 1)


def test_sherpa_onnx_decodes_as_many_chunks_as_stapes(monkeypatch):
    ours, peer = open_engine(STREAMING), open_engine(peer_setup("sherpa-onnx", STREAMING, describe(STREAMING)))
    decode, decoded = peer._recognizer.decode_stream, []
    monkeypatch.setattr(peer._recognizer, "decode_stream", lambda stream: decoded.append(decode(stream)))
    for n_samples in [1, 2239, 2240, 2241, *range(5000, 11_000, 397)]:
        decoded.clear()
        with record_steps() as steps:
            ours.run(clips()[0].samples[:n_samples], None)
        peer.run(clips()[0].samples[:n_samples], None)
        assert len(decoded) == len(steps["search"])


def test_a_fresh_process_is_not_charged_for_its_parents_memory():
    describe(STREAMING)
    ballast = np.ones(400_000_000, np.uint8)
    load, first_word, megabytes = start_afresh(STREAMING, clips()[0].samples, clips()[0].samples, None)
    assert load < first_word
    assert 10 < megabytes < ballast.nbytes / 2e6
