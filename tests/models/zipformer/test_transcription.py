"""Zipformers through the public API, on the trained miniatures."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from unittest.mock import Mock

import jiwer
import numpy as np
import pytest

import stapes
from stapes import TransducerOptions
from stapes.features import KALDI, log_mel

from support import MINIATURES, RATE, clips, silence

STREAMING, OFFLINE = MINIATURES / "zipformer-streaming", MINIATURES / "zipformer-offline"
CLIPS = clips()
ENGINES = {"fused": {}, "float32": {"precision": "float32"}, "untouched": {"accelerate": False}}
both_kinds = pytest.mark.parametrize("folder", [STREAMING, OFFLINE], ids=["streaming", "offline"])


@cache
def load(folder, engine="fused", threads=1):
    return stapes.load(folder, threads=threads, **ENGINES[engine])


def spaced(some_clips, gap):
    return np.concatenate([part for clip in some_clips for part in (clip.samples, silence(gap))])


def said(some_clips):
    return " ".join(clip.text.upper() for clip in some_clips)


def fed(stream, audio, size):
    segments = [segment for start in range(0, len(audio), size) for segment in stream.feed(audio[start : start + size])]
    return segments + stream.finish()


def finals(segments):
    return [segment for segment in segments if segment.final]


@both_kinds
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("beam_size", [1, 4])
def test_the_clips_get_their_words(folder, engine, beam_size):
    texts = [load(folder, engine).transcribe(clip.path, beam_size=beam_size).text for clip in CLIPS]
    # In sherpa-onnx too, the streaming one misses a slurred word of the 69.
    assert jiwer.wer([clip.text.upper() for clip in CLIPS], texts) < 2 / 69


@both_kinds
def test_info_names_the_engine_and_why_it_is_not_the_fastest(folder):
    assert load(folder).info.streaming == (folder == STREAMING)
    assert load(folder, "float32").info == replace(load(folder).info, precision="float32")
    assert load(folder, "untouched").info.fallback_reason == "accelerate is off"


@both_kinds
def test_words_have_rising_times_within_the_audio_and_high_confidence(folder):
    transcript = load(folder).transcribe(np.concatenate([silence(2), CLIPS[0].samples]), sample_rate=RATE)
    times = [time for word in transcript.words for time in (word.start, word.end)]
    assert [word.text for word in transcript.words] == said(CLIPS[:1]).split()
    assert times == sorted(times)
    assert 1.7 < times[0] < 3 < times[-1] <= transcript.duration
    assert all(0.3 < word.confidence <= 1 for word in transcript.words)


@both_kinds
def test_beam_search_does_not_depend_on_how_the_audio_is_cut(folder):
    pcm = (spaced(CLIPS[:3], 1.5) * 32767).astype(np.int16)
    results = [
        finals(fed(load(folder).stream(hotwords=["play music"]), pcm, size)) for size in (7, 160, 48_000, len(pcm))
    ]
    assert [segment.text for segment in results[0]] == [clip.text.upper() for clip in CLIPS[:3]]
    assert all(result == results[0] for result in results)


def test_a_file_gives_the_same_segments_as_a_live_stream():
    audio = spaced(CLIPS, 1.5)
    live = finals(fed(load(STREAMING).stream(), audio, 1600))
    assert list(load(STREAMING).transcribe(audio, sample_rate=RATE).segments) == live


def test_words_appear_while_they_are_spoken():
    segments = fed(load(STREAMING).stream(), CLIPS[0].samples, 160)
    *partial, final = segments
    assert len(partial) >= 3
    assert all(not segment.final and final.text.startswith(segment.text) for segment in partial)
    assert len({segment.text for segment in partial}) == len(partial)


@pytest.mark.parametrize(("endpoint_silence", "n_segments"), [(0.6, 2), (3, 1)])
def test_a_pause_ends_a_segment_when_it_is_long_enough(endpoint_silence, n_segments):
    segments = finals(fed(load(STREAMING).stream(endpoint_silence=endpoint_silence), spaced(CLIPS[1:3], 1), 1600))
    assert len(segments) == n_segments
    assert " ".join(segment.text for segment in segments) == said(CLIPS[1:3])


def test_a_length_limit_changes_no_word():
    audio, options = spaced(CLIPS, 0), TransducerOptions(max_segment_seconds=3)
    cut = load(STREAMING).transcribe(audio, sample_rate=RATE, options=options)
    assert cut.words == load(STREAMING).transcribe(audio, sample_rate=RATE).words
    assert max(segment.end - segment.start for segment in cut.segments) < 3.5


def test_streams_on_onnxruntime_keep_their_own_states():
    def transcribe(clip):
        return load(STREAMING, "untouched").transcribe(clip.path)

    with ThreadPoolExecutor(8) as pool:
        expected = list(map(transcribe, CLIPS))
        assert list(pool.map(transcribe, CLIPS)) == expected


@both_kinds
def test_a_recording_gives_the_same_transcript_with_any_threads(folder):
    audio = spaced(CLIPS * 3, 0.4)
    one, *others = (load(folder, threads=threads).transcribe(audio, sample_rate=RATE) for threads in (1, 2, 3, 16))
    assert len(one.segments) > 3
    assert others == [one] * 3


def test_ready_features_give_the_same_words_as_samples():
    stream = load(STREAMING).stream()
    segments = [
        segment
        for part in np.array_split(log_mel(CLIPS[0].samples, KALDI), 9)
        for segment in stream.feed_features(part)
    ]
    with pytest.raises(stapes.StapesError, match="fed features"):
        stream.feed(silence(1))
    assert [segment.text for segment in finals(segments + stream.finish())] == [said(CLIPS[:1])]


def test_the_clock_is_exact_past_two_to_the_31_samples(monkeypatch):
    speech, hour = log_mel(CLIPS[0].samples, KALDI), 3600 * 100
    quiet = log_mel(silence(60), KALDI)
    fresh, stream = load(STREAMING).stream(), load(STREAMING).stream()
    for each in (fresh, stream):
        each.feed_features(quiet)
    # To save minutes, the encoder's answer to silence is replayed. The search and the clock run as ever.
    decoder, frames = stream._transcriber._transcriber, stream._transcriber._transcriber._chunking.frames
    encoded = load(STREAMING)._model._encoder.open()(quiet[: decoder._chunking.mels_for(1)])
    replayed = np.tile(encoded[-1], (decoder._encoder.most_chunks * frames, 1))
    with monkeypatch.context() as patch:
        patch.setattr(decoder, "_encode", lambda mels: replayed[: decoder._chunking.chunks_in(len(mels)) * frames])
        for _ in range(38 * hour // len(quiet)):
            assert stream.feed_features(quiet) == []
    [early], [late] = (finals(each.feed_features(speech) + each.finish()) for each in (fresh, stream))
    assert late.text == early.text != ""
    assert (late.start - early.start, late.end - early.end) == pytest.approx((38 * 3600, 38 * 3600), abs=1e-6)


@pytest.mark.parametrize("step", ["_encode", "_advance"])
def test_a_stream_keeps_its_words_and_its_clock_after_an_interrupted_feed(step):
    first, lost, last = spaced(CLIPS[1:2], 0.6), silence(3.0123), spaced(CLIPS[2:3], 2)
    stream = load(STREAMING).stream()
    stream.feed(first)
    setattr(stream._transcriber._transcriber, step, Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        stream.feed(lost)
    before, after = finals(fed(stream, last, 1600))
    [alone] = finals(fed(load(STREAMING).stream(), last, 1600))
    assert (before.text, after.text) == (said(CLIPS[1:2]), said(CLIPS[2:3]))
    assert after.start == pytest.approx(alone.start + (len(first) + len(lost)) / RATE, abs=1e-5)


def test_the_blank_penalty_and_more_symbols_per_frame_take_effect():
    def n_tokens(**options):
        transcript = load(STREAMING).transcribe(CLIPS[0].path, options=TransducerOptions(**options))
        return sum(len(segment.tokens) for segment in transcript.segments)

    assert n_tokens() < n_tokens(blank_penalty=50) < n_tokens(blank_penalty=50, max_symbols_per_frame=10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"translate_to": "en"}, "cannot translate"),
        ({"hotwords": ["route 66"]}, "cannot spell"),
        ({"options": stapes.AttentionOptions()}, "takes TransducerOptions"),
    ],
)
def test_what_a_zipformer_cannot_honour_raises(arguments, message):
    with pytest.raises(stapes.StapesError, match=message):
        load(STREAMING).transcribe(CLIPS[0].path, **arguments)


@pytest.mark.parametrize(
    "bad",
    [{"blank_penalty": "1"}, {"blank_penalty": 1e39}, {"max_symbols_per_frame": 2.0}, {"max_segment_seconds": None}],
)
def test_bad_options_are_named(bad):
    with pytest.raises(stapes.StapesError, match=next(iter(bad))):
        TransducerOptions(**bad)


@pytest.mark.parametrize("file", ["encoder.int8.onnx", "decoder.onnx", "joiner.int8.onnx", "tokens.txt"])
@pytest.mark.parametrize("accelerate", [True, False])
def test_a_truncated_file_is_named(tmp_path, file, accelerate):
    folder = shutil.copytree(STREAMING, tmp_path / "model")
    (folder / file).write_bytes((folder / file).read_bytes()[:300])
    with pytest.raises(stapes.StapesError, match=file):
        stapes.load(folder, accelerate=accelerate)


@pytest.mark.parametrize(("file", "impostor"), [("encoder.int8.onnx", "joiner.onnx"), ("decoder.onnx", "joiner.onnx")])
def test_a_graph_under_the_wrong_name_is_named(tmp_path, file, impostor):
    folder = shutil.copytree(STREAMING, tmp_path / "model")
    shutil.copy(folder / impostor, folder / file)
    with pytest.raises(stapes.StapesError, match=file):
        stapes.load(folder)
