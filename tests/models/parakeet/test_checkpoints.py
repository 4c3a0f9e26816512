"""Tiny random checkpoints that transformers saved, against what it made of a clip with each."""

import json
import pickle
import shutil
import subprocess
import sys
from functools import cache
from itertools import groupby

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.errors import ArgumentError, ModelError
from stapes.protocols import Piece, Request

from support import MINIATURES, RATE, ROOT, SPEECH, read_flac, silence, trimmed

CLIP = read_flac(SPEECH / "ljspeech-1.flac")
BLANK = 39
each_head = pytest.mark.parametrize("head", ["tdt", "rnnt", "ctc"])


@cache
def load(head, **settings):
    return stapes.load(MINIATURES / f"parakeet-{head}", **{"precision": "float32", "threads": 1} | settings)


def recognize(recognizer, samples=CLIP, **request):
    """One piece, without the pipeline's cutting and its gate, which would not believe random weights."""
    [found] = recognizer._model.open(Request(**request)).recognize([Piece(samples, 0)])
    return found.segment


def reference(name):
    with np.load(ROOT / "tests/data/references/parakeet.npz") as arrays:
        return arrays[name]


def edited(tmp_path, head, file, **changes):
    folder = shutil.copytree(MINIATURES / f"parakeet-{head}", tmp_path / "model")
    (folder / file).write_text(json.dumps(json.loads((folder / file).read_text()) | changes))
    return folder


@each_head
def test_float32_gives_transformers_tokens(head, each_instruction_set):
    steps = reference(f"{head}/sequences").tolist()
    expected = [token for token, _ in groupby(steps)] if head == "ctc" else steps
    recognizer = stapes.load(MINIATURES / f"parakeet-{head}", precision="float32")
    assert [token.id for token in recognize(recognizer).tokens] == [token for token in expected if token != BLANK]
    assert recognizer.info.engine == f"fused ({each_instruction_set})"


def test_a_token_starts_where_transformers_durations_put_it():
    tokens, durations = reference("tdt/sequences")[1:], reference("tdt/durations")[1:]
    starts = 0.08 * (np.cumsum(durations) - durations)[tokens != BLANK]
    assert [token.start for token in recognize(load("tdt")).tokens] == pytest.approx(starts)


@each_head
@pytest.mark.parametrize("beam_size", [1, 4])
def test_words_have_rising_times_and_confidences_with_any_threads(head, beam_size):
    segment = recognize(load(head, precision="auto"), beam_size=beam_size)
    times = [time for word in segment.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert 0 <= times[0] < times[-1] <= len(CLIP) / RATE
    assert all(0 < word.confidence <= 1 for word in segment.words)
    assert recognize(load(head, precision="auto", threads=3), beam_size=beam_size) == segment


def test_speech_without_a_pause_never_outgrows_the_encoder(monkeypatch):
    monkeypatch.setattr("stapes.pipeline.recognition.is_believable", lambda *_: True)
    speech, stream = np.tile(trimmed(CLIP), 20), load("tdt").stream()
    live = [segment for chunk in np.array_split(speech, 100) for segment in stream.feed(chunk)] + stream.finish()
    for segments in (live, load("tdt").transcribe(speech, sample_rate=RATE).segments):
        assert segments[-1].end > len(speech) / RATE - 2 > 40


def test_more_digital_silence_moves_the_times_and_changes_no_token():
    clip = CLIP[: len(CLIP) // 1280 * 1280]
    short, long = (recognize(load("tdt"), np.concatenate([silence(gap), clip] * 2)).tokens for gap in (0.2, 1.2))
    assert [token.id for token in long] == [token.id for token in short]
    moves = [round(after.start - before.start, 6) for before, after in zip(short, long, strict=True)]
    assert [move for move, _ in groupby(moves)] == [1, 2]


def test_digital_silence_alone_gives_nothing():
    assert recognize(load("tdt"), silence(1)).text == ""


@each_head
def test_a_heavy_hotword_is_spelt_by_greedy_search(head):
    assert "abe" not in recognize(load(head)).text
    assert "abe" in recognize(load(head), hotwords={"abe": 50}, beam_size=1).text


def test_without_acceleration_a_checkpoint_runs_in_float32():
    info = load("tdt", precision="auto", accelerate=False).info
    assert (info.precision, info.fallback_reason) == ("float32", "accelerate is off")
    assert (load("tdt", precision="auto").info.precision, info.family) == ("int8", "parakeet")
    with pytest.raises(ArgumentError, match="int8"):
        load("tdt", precision="int8", accelerate=False)


def test_a_new_process_opens_a_pickled_model_without_onnx_or_its_checkpoint_reader():
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).info.family, *sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(load("tdt")), capture_output=True, check=True
    )
    family, *modules = result.stdout.decode().split()
    assert family == "parakeet"
    assert {"onnx", "onnx_ir", "onnxruntime", "safetensors"}.intersection(modules) == set()


@pytest.mark.parametrize(
    ("head", "file", "change"),
    [
        ("tdt", "config.json", {"hidden_act": "tanh"}),
        ("tdt", "config.json", {"blank_token_id": 0}),
        ("tdt", "config.json", {"max_symbols_per_step": "ten"}),
        ("tdt", "config.json", {"durations": [0, 1, 2, 3, -4]}),
        ("ctc", "config.json", {"pad_token_id": 0}),
        ("ctc", "preprocessor_config.json", {"hop_length": 80}),
    ],
)
def test_a_setting_that_would_change_the_result_is_refused_by_name(tmp_path, head, file, change):
    with pytest.raises(ModelError, match=next(iter(change))):
        stapes.load(edited(tmp_path, head, file, **change))


def test_the_checkpoints_own_limit_of_tokens_on_a_frame_is_kept(tmp_path):
    recognizer = stapes.load(edited(tmp_path, "rnnt", "config.json", max_symbols_per_step=1), precision="float32")
    limited, usual = ([token.start for token in recognize(each).tokens] for each in (recognizer, load("rnnt")))
    assert len(set(usual)) < len(usual)
    assert len(set(limited)) == len(limited) > 0


def test_a_tensor_that_nothing_reads_is_refused(tmp_path):
    file = edited(tmp_path, "ctc", "config.json") / "model.safetensors"
    save_file(load_file(file) | {"adapter.weight": np.ones(3, np.float32)}, file)
    with pytest.raises(ModelError, match=r"adapter\.weight"):
        stapes.load(file.parent)
