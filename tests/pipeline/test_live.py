"""Partial segments, early finals and `speaking`."""

import itertools
from functools import cache
from unittest.mock import Mock

import numpy as np
import pytest

import stapes
from stapes.audio.recording import read_samples
from stapes.errors import ArgumentError
from stapes.nn.timing import record_steps
from stapes.pipeline import live, partials, pieces

from support import MINIATURES, RATE, ROOT, clear_clips, plain, silence, trimmed

CHUNK = RATE // 50
SENTENCES = [trimmed(clip.samples) for clip in clear_clips()]
HELLO = read_samples(ROOT / "examples/hello.wav")


@pytest.fixture(autouse=True)
def steady_clock(monkeypatch):
    """Decoding takes no time, so that no test depends on the machine's load."""
    monkeypatch.setattr(live, "perf_counter", lambda: 0)


@cache
def load(name):
    return stapes.load(name if name.startswith("whisper") else MINIATURES / name, threads=1)


def play(stream, *parts):
    """Each segment with the time at which it came."""
    audio = np.concatenate(parts)
    return [((at + CHUNK) / RATE, s) for at in range(0, len(audio), CHUNK) for s in stream.feed(audio[at : at + CHUNK])]


def finals(played):
    return [segment for _, segment in played if segment.final]


@pytest.mark.parametrize("name", ["zipformer-offline", "canary", "whisper-tiny"])
def test_words_show_during_speech_and_change_no_final_segment(name):
    speech = HELLO if name == "whisper-tiny" else np.concatenate(SENTENCES[:4])
    played, without = (
        play(load(name).stream(language="en", partial_interval=interval), silence(0.5), speech, silence(1.2))
        for interval in (0.5, None)
    )
    assert [segment for _, segment in without] == finals(played) != []
    said = plain(" ".join(segment.text for segment in finals(played)))
    early = [plain(segment.text) for time, segment in played if time < len(speech) / RATE]
    assert len(early) >= 3
    assert early[-1].split()[:3] == said.split()[:3]
    assert len(early[-1]) > len(said) / 2
    assert plain(played[-2][1].text) == plain(played[-1][1].text)


def test_a_caller_that_is_behind_gets_the_same_finals_from_one_pass_each():
    audio = np.concatenate([*SENTENCES[:2], silence(1.2)])
    with record_steps() as steps:
        stream = load("zipformer-offline").stream()
        segments = [s for at in range(0, len(audio), CHUNK) for s in stream.feed(audio[at : at + CHUNK], behind=True)]
    assert len(steps["encoder"]) == len(segments)
    assert segments == finals(play(load("zipformer-offline").stream(), audio)) != []


@pytest.mark.parametrize(("name", "longest"), [("zipformer-offline", 7), ("canary", 6.6)])
def test_an_update_decodes_only_the_last_seconds_of_long_speech(name, longest, monkeypatch):
    lengths, recognize = [], partials.recognize
    monkeypatch.setattr(
        partials,
        "recognize",
        lambda model, pieces, **rest: lengths.append(pieces[0].seconds) or recognize(model, pieces, **rest),
    )
    played = play(load(name).stream(language="en"), *SENTENCES)
    assert len(lengths) > 20
    assert max(lengths) < longest
    assert all(segment.start >= before.end for (_, before), (_, segment) in itertools.pairwise(played) if before.final)


def test_the_final_segment_is_decoded_before_the_pause_has_lasted():
    with record_steps() as steps:
        stream = load("zipformer-offline").stream(partial_interval=None)
    assert play(stream, SENTENCES[0], silence(0.5)) == []
    n_decodings = len(steps["encoder"])
    assert plain(finals(play(stream, silence(0.5)))[0].text) == clear_clips()[0].text
    assert len(steps["encoder"]) == n_decodings


def test_partial_segments_thin_out_on_a_slow_device(monkeypatch):
    audio = np.concatenate(SENTENCES[:6])
    fast = play(load("zipformer-offline").stream(), audio, silence(1))
    with record_steps() as steps:
        stream = load("zipformer-offline").stream()
    monkeypatch.setattr(live, "perf_counter", lambda: 0.7 * len(steps["encoder"]))  # Each decoding takes 0.7 s.
    slow = play(stream, audio, silence(1))
    assert 0.7 * len(steps["encoder"]) < 0.8 * len(audio) / RATE
    assert finals(slow) == finals(fast)
    assert len(finals(slow)) < len(slow) < len(fast) / 2


@pytest.mark.parametrize("name", ["zipformer-streaming", "zipformer-offline"])
def test_speaking_rises_with_the_voice_and_outlasts_a_breath_however_long_the_turn(name):
    turn = np.concatenate([part for sentence in SENTENCES[:7] for part in (sentence, silence(0.4))])
    audio = np.concatenate([silence(1), turn, silence(2)])
    stream, flags = load(name).stream(endpoint_silence=0.8, partial_interval=None), []
    for chunk in audio[: len(audio) // CHUNK * CHUNK].reshape(-1, CHUNK):
        stream.feed(chunk)
        flags.append(stream.speaking)
    rise, fall = (np.flatnonzero(np.diff(flags)) + 2) / 50
    assert 1 < rise <= 1.3
    assert fall == pytest.approx(1 + len(turn) / RATE - 0.4 + 0.8, abs=0.15)


def test_the_end_of_speech_is_found_over_music():
    time = np.arange(9 * RATE) / RATE
    music = 0.02 * np.sin(2 * np.pi * np.array([523, 659, 784])[(time * 3).astype(int) % 3] * time)
    audio = music * np.exp(-9 * (time % (1 / 3)))
    audio[2 * RATE : 2 * RATE + len(SENTENCES[0])] += SENTENCES[0]
    (time, segment), *_ = play(load("zipformer-offline").stream(partial_interval=None), audio)
    assert segment.final
    assert 0.5 < time - 2 - len(SENTENCES[0]) / RATE < 1.5


@pytest.mark.parametrize("interval", [0, -1, "0.5", True, float("nan")])
def test_an_impossible_interval_is_refused(interval):
    with pytest.raises(ArgumentError, match="partial_interval"):
        load("zipformer-offline").stream(partial_interval=interval)


def test_a_device_too_slow_for_work_ahead_does_none_after_finding_that_out(monkeypatch):
    with record_steps() as steps:
        stream = load("zipformer-offline").stream()
    monkeypatch.setattr(live, "perf_counter", lambda: 3.0 * len(steps["encoder"]))
    play(stream, SENTENCES[0], silence(30))
    n_before = len(steps["encoder"])
    played = play(stream, SENTENCES[1], silence(0.4), SENTENCES[2], silence(1))
    assert len(played) == len(finals(played)) == len(steps["encoder"]) - n_before == 1


def test_an_interrupted_finish_can_be_called_again(monkeypatch):
    stream = load("zipformer-offline").stream(partial_interval=None)
    assert stream.feed(SENTENCES[0]) == []
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(pieces, "recognize", Mock(side_effect=KeyboardInterrupt))
        stream.finish()
    assert [plain(segment.text) for segment in stream.finish()] == [clear_clips()[0].text]
    assert stream.finish() == []


def test_a_tiny_endpoint_silence_cuts_no_word():
    stream = load("zipformer-offline").stream(endpoint_silence=0.001, partial_interval=None)
    segments = stream.feed(SENTENCES[0]) + stream.finish()
    assert plain(" ".join(segment.text for segment in segments)) == clear_clips()[0].text
