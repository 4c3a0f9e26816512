import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
import soxr

import stapes
from stapes.errors import ArgumentError, AudioError, StreamFinishedError

from support import MINIATURES, RATE, STREAMING_MODEL, clips, plain

CLIP = clips()[0]


@pytest.fixture(scope="module", params=["zipformer-streaming", "zipformer-offline"])
def asr(request):
    return stapes.load(MINIATURES / request.param, threads=1)


def finals(stream, audio, size):
    segments = [segment for start in range(0, len(audio), size) for segment in stream.feed(audio[start : start + size])]
    return [segment for segment in segments + stream.finish() if segment.final]


def test_a_path_a_file_an_array_and_bytes_give_one_transcript(asr):
    transcript = asr.transcribe(CLIP.path)
    assert (plain(transcript.text), transcript.duration) == (CLIP.text, len(CLIP.samples) / RATE)
    assert [word.text for word in transcript.words] == transcript.text.split()
    assert asr.transcribe(str(CLIP.path)) == asr.transcribe(io.BytesIO(CLIP.path.read_bytes())) == transcript
    assert asr.transcribe(CLIP.samples, sample_rate=RATE) == asr.transcribe(CLIP.pcm, sample_rate=RATE) == transcript


def test_a_files_bytes_and_a_list_of_files_are_not_taken_for_samples(asr):
    with pytest.raises(ArgumentError, match="BytesIO"):
        asr.transcribe(CLIP.path.read_bytes(), sample_rate=RATE)
    with pytest.raises(ArgumentError, match="one recording at a time"):
        asr.transcribe([CLIP.path, CLIP.path])


def test_cutting_resampled_bytes_changes_nothing(asr):
    pcm = soxr.resample(np.frombuffer(CLIP.pcm, np.int16), RATE, 44_100).tobytes()
    results = [finals(asr.stream(sample_rate=44_100), pcm, size) for size in (len(pcm), 7, 321, 48_000)]
    assert plain(" ".join(segment.text for segment in results[0])) == CLIP.text
    assert results == [results[0]] * 4


def test_a_finished_stream_can_be_reset(asr):
    stream = asr.stream()
    expected = finals(stream, CLIP.samples, 160)
    assert stream.finish() == []
    with pytest.raises(StreamFinishedError, match="reset"):
        stream.feed(CLIP.samples)
    stream.reset()
    assert finals(stream, CLIP.samples, 160) == expected


def test_ready_features_give_the_same_words():
    stream = stapes.load(STREAMING_MODEL).stream()
    frames = stapes.features.log_mel(CLIP.samples, stapes.features.KALDI)
    with pytest.raises(AudioError, match="NaN"):
        stream.feed_features(frames * np.nan)
    segments = stream.feed_features(frames) + stream.finish()
    assert plain(" ".join(segment.text for segment in segments if segment.final)) == CLIP.text
    with pytest.raises(ArgumentError, match="feed with audio"):
        stapes.load(MINIATURES / "zipformer-offline").stream().feed_features(frames)


@pytest.mark.parametrize(
    "argument",
    [
        {"beam_size": 0},
        {"beam_size": 2.5},
        {"language": "Klingon"},
        {"translate_to": "de"},
        {"hotwords": "car wash"},
        {"word_times": "yes"},
        {"endpoint_silence": -1},
        {"endpoint_silence": float("nan")},
        {"options": {"blank_penalty": 1}},
        {"sample_rate": 44.1},
    ],
    ids=str,
)
def test_a_wrong_argument_raises(asr, argument):
    with pytest.raises(ArgumentError):
        asr.stream(**argument)


def test_a_model_pickles_as_its_arguments(tmp_path, monkeypatch):
    monkeypatch.chdir(MINIATURES)
    pickled = pickle.dumps(stapes.load(STREAMING_MODEL.name, precision="float32"))
    monkeypatch.chdir(tmp_path)
    copy = pickle.loads(pickled)
    assert len(pickled) < 1_000
    assert (copy.info.precision, plain(copy.transcribe(CLIP.path).text)) == ("float32", CLIP.text)
    assert pickle.loads(pickled) is copy


def test_every_exported_name_exists():
    assert all(hasattr(stapes, name) for name in stapes.__all__)
    assert not hasattr(stapes, "lode")


def test_a_live_stream_on_a_prepared_model_imports_nothing_heavy():
    stapes.load(STREAMING_MODEL)
    script = (
        f"import stapes, sys; stapes.load({str(STREAMING_MODEL)!r}).stream().feed(bytes(32000)); print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"av", "onnx", "onnx_ir", "onnxruntime", "safetensors", "huggingface_hub", "tiktoken"}.isdisjoint(modules)


def test_an_empty_stereo_array_has_no_words_in_either_channel():
    empty = np.zeros((0, 2), np.float32)
    assert stapes.load(STREAMING_MODEL).transcribe(empty, sample_rate=16_000, channels="separate").text == ""
