import contextlib
import itertools
import threading
import tracemalloc

import numpy as np
import pytest

from stapes.audio.cutting import PauseCutter
from stapes.pipeline.pieces import PieceTranscriber
from stapes.protocols import PieceLengths, Recognition, Request
from stapes.results import Segment, Token, Word

from support import RATE, clips, silence, trimmed

LENGTHS = PieceLengths(preferred=12, longest=20)
LIVE = Request(live=True, endpoint_silence=0.6)


SENTENCES = [trimmed(clip.samples) for clip in clips()]


def spoken(sentences, gap, noise=1e-3):
    """The sentences with `gap` seconds before each and after the last, and the span of each."""
    parts = [part for sentence in sentences for part in (silence(gap), sentence)]
    spans = np.cumsum([len(part) for part in parts]).reshape(-1, 2) / RATE
    audio = np.concatenate([*parts, silence(gap)])
    return audio + noise * np.random.default_rng(0).standard_normal(len(audio), np.float32), spans


def describe(samples):
    """Stands in for a model: one segment that identifies the piece."""
    text = f"{len(samples)} {samples.sum()}"
    return [Segment(text, 0, len(samples) / RATE, words=(Word(text + "x" * 200, None, None, 1.0),) * 6)]


class Model:
    lengths = LENGTHS

    def __init__(self, decode=describe, threads=1, batch_size=1):
        self.decode, self.threads, self.batch_size = decode, threads, batch_size

    def recognize(self, pieces):
        return [Recognition(self.decode(piece.samples)[0]) for piece in pieces]


def run(decoder, audio, size=RATE):
    segments = [segment for at in range(0, len(audio), size) for segment in decoder.accept(audio[at : at + size])]
    return segments + decoder.finish()


@pytest.mark.parametrize("request_", [Request(), LIVE], ids=["recording", "live"])
def test_the_cuts_are_the_same_however_the_samples_arrive(request_):
    audio = np.concatenate([spoken(SENTENCES[:2], 2)[0], *SENTENCES])
    results = [run(PieceTranscriber(Model(), request_), audio, size) for size in (7, 160, 48_000, len(audio))]
    assert len(results[0]) > 3
    assert all(result == results[0] for result in results)


def test_every_sample_is_in_exactly_one_piece():
    audio = np.concatenate([spoken(SENTENCES[:3], 3)[0], *SENTENCES, silence(50)])
    cutter = PauseCutter(LENGTHS, 1.5)
    pieces = [*cutter.feed(audio), *cutter.finish()]
    np.testing.assert_array_equal(np.concatenate([piece.samples for piece in pieces]), audio)
    assert all(before.end == after.start for before, after in itertools.pairwise(pieces))


@pytest.mark.parametrize(("gain", "noise"), [(1, 0), (1, 1e-3), (1, 0.01), (0.01, 1e-3)])
@pytest.mark.parametrize("request_", [Request(), LIVE], ids=["recording", "live"])
def test_each_of_twenty_sentences_is_whole_in_a_piece_of_its_own(request_, gain, noise):
    audio, spans = spoken([SENTENCES[0]] * 20, 3, noise)
    segments = run(PieceTranscriber(Model(), request_), audio * gain)
    assert len(segments) == 20
    for segment, (start, end) in zip(segments, spans, strict=True):
        assert start - 0.5 < segment.start < start - 0.2
        assert end + 0.2 < segment.end < end + 0.5


def test_long_speech_is_cut_between_sentences():
    audio, spans = spoken(SENTENCES * 2, 0.3)
    cuts = [segment.end for segment in run(PieceTranscriber(Model(), Request()), audio)]
    assert len(cuts) > 3
    assert not [cut for cut in cuts for start, end in spans if start + 0.05 < cut < end - 0.05]


def test_sound_with_no_pause_is_cut_near_the_preferred_length():
    audio, cutter = np.random.default_rng(0).standard_normal(90 * RATE, np.float32) / 10, PauseCutter(LENGTHS, 1.5)
    segments = cutter.feed(audio) + cutter.finish()
    assert segments[-1].end == 90
    assert all(11 < segment.end - segment.start < 13 for segment in segments[:-1])


def test_a_clip_within_the_longest_length_stays_whole():
    audio = np.concatenate(SENTENCES)[: 19 * RATE]
    assert run(PieceTranscriber(Model(), Request()), audio) == describe(audio)


@pytest.mark.parametrize("pause", [0.4, 0.6, 2.0])
def test_a_live_stream_answers_once_the_pause_has_lasted(pause):
    audio, [(_, end)] = spoken(SENTENCES[:1], 3)
    decoder = PieceTranscriber(Model(), Request(live=True, endpoint_silence=pause))
    answered = [at / RATE for at in range(0, len(audio), 160) if decoder.accept(audio[at : at + 160])]
    assert answered == [pytest.approx(end + pause, abs=0.1)]


@pytest.mark.parametrize("count", [0, 1, 160, 800])
def test_a_tiny_clip_gives_nothing(count):
    assert run(PieceTranscriber(Model(), Request()), SENTENCES[0][:count]) == []


def test_forced_cuts_divide_speech_and_late_ones_are_ignored():
    decoder = PieceTranscriber(Model(), Request())
    audio = np.concatenate(SENTENCES)[: 6 * RATE]
    for seconds in (2.5, 1.0, 1.0, 99):
        decoder.cut_at(seconds)
    segments = decoder.accept(audio[: 5 * RATE])
    assert decoder.settled == 2.5
    decoder.cut_at(2.0)
    decoder.cut_at(4.0)
    segments += run(decoder, audio[5 * RATE :])
    assert [(segment.start, segment.end) for segment in segments] == [(0, 1), (1, 2.5), (2.5, 4), (4, 6)]


def test_times_move_to_the_streams_clock_and_stay_inside_it():
    def decode(samples):
        words = (Word("a" * 30, 0.25, 30.0, 1.0), Word("b", None, None, 1.0))
        return [Segment("a b", 0.25, 30.0, words=words, tokens=(Token(1, "a", 0.25, 0.0),)), Segment("", 0, 0)]

    decoder = PieceTranscriber(Model(decode), Request())
    decoder.cut_at(1)
    _, last = run(decoder, SENTENCES[0][: 2 * RATE])
    assert (last.start, last.end, last.tokens[0].start) == (1.25, 2, 1.25)
    assert [(word.start, word.end) for word in last.words] == [(1.25, 2), (None, None)]


def test_the_clock_is_exact_past_two_to_the_31_samples():
    decoder = PieceTranscriber(Model(), Request())
    decoder._cutter._first_frame = 40 * 3600 * 100
    [segment] = run(decoder, SENTENCES[0][: 2 * RATE])
    assert (segment.start, segment.end) == (144_000, 144_002)


def test_threads_give_the_same_segments_in_order():
    audio, _ = spoken(SENTENCES, 2)
    both_started = threading.Barrier(2, timeout=10)
    calls = itertools.count()

    def decode(samples):
        if next(calls) < 2:
            both_started.wait()
        return describe(samples)

    threaded = run(PieceTranscriber(Model(decode, threads=2, batch_size=2), Request()), audio)
    assert threaded == run(PieceTranscriber(Model(), Request()), audio)


@pytest.mark.parametrize("threads", [1, 3])
def test_memory_is_flat(threads):
    minute = np.resize(np.concatenate(SENTENCES), 60 * RATE)
    decoder = PieceTranscriber(Model(threads=threads), Request())
    tracemalloc.start()
    try:
        for _ in range(20):
            decoder.accept(minute)
        decoder.finish()
        assert tracemalloc.get_traced_memory()[1] < 12e6  # Of 77 MB fed.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("size", [320, 60 * RATE])
def test_a_stream_goes_on_after_an_interrupted_feed_and_loses_nothing(interruption, size):
    audio, calls = np.concatenate([spoken(SENTENCES[:4], 2)[0], silence(25)]), itertools.count()

    def decode(samples):
        if next(calls) == 1:
            raise interruption
        return describe(samples)

    stream, segments = PieceTranscriber(Model(decode), LIVE), []
    for at in range(0, len(audio), size):
        chunk = audio[at : at + size].copy()
        with contextlib.suppress(interruption):
            segments += stream.accept(chunk)
        chunk[:] = 0
    assert segments + stream.finish() == run(PieceTranscriber(Model(), LIVE), audio)


def test_a_piece_that_always_fails_does_not_hold_up_the_rest():
    audio = spoken(SENTENCES[:3], 2)[0]
    first, fatal, last = run(PieceTranscriber(Model(), LIVE), audio)

    def decode(samples):
        if describe(samples)[0].text == fatal.text:
            raise RuntimeError
        return describe(samples)

    stream, segments = PieceTranscriber(Model(decode), LIVE), []
    for chunk in np.array_split(audio, 200):
        with contextlib.suppress(RuntimeError):
            segments += stream.accept(chunk)
    assert segments + stream.finish() == [first, last]


def test_ctrl_c_in_the_middle_of_cutting_loses_no_sample(monkeypatch):
    audio, cutter, calls = spoken(SENTENCES[:4], 2)[0], PauseCutter(LENGTHS, 1.5), itertools.count()
    choose_cut = cutter._choose_cut

    def interrupted(frame):
        if next(calls) == 900:
            raise KeyboardInterrupt
        return choose_cut(frame)

    monkeypatch.setattr(cutter, "_choose_cut", interrupted)
    with pytest.raises(KeyboardInterrupt):
        cutter.feed(audio[: 12 * RATE])
    pieces = cutter.feed(audio[12 * RATE :]) + cutter.finish()
    np.testing.assert_array_equal(np.concatenate([piece.samples for piece in pieces]), audio)
    assert len(pieces) > 4
