"""Other layouts of a checkpoint, damaged ones, and the check while preparing."""

import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.audio.recording import read_samples
from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.transformer import weights
from stapes.models.whisper import prepare
from stapes.protocols import Piece, Request

from support import ROOT

HELLO = ROOT / "examples/hello.wav"
LAST_TEXT_TOKEN = 50_256
SHORT, LONG = 2099, 938


@pytest.fixture
def folder(tiny_folder, tmp_path):
    for name in ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json"):
        (tmp_path / name).symlink_to(tiny_folder / name)
    return tmp_path


def rewrite(file, content):
    file.unlink()  # It is a link to the real one.
    file.write_bytes(content)


def edit_json(file, **changes):
    rewrite(file, json.dumps(json.loads(file.read_bytes()) | changes).encode())


def test_an_english_only_checkpoint_in_half_precision_shards(folder):
    """English-only models have one text token fewer, so every control token moves down by one."""
    tensors = load_file(folder / "model.safetensors")
    name = "model.decoder.embed_tokens.weight"
    tensors[name] = np.delete(tensors[name], LAST_TEXT_TOKEN, axis=0)
    for number, (part, dtype) in enumerate([("encoder", ml_dtypes.bfloat16), ("decoder", np.float16)], start=1):
        shard = {name: values.astype(dtype) for name, values in tensors.items() if name.startswith(f"model.{part}")}
        save_file(shard, folder / f"model-0000{number}-of-00002.safetensors")
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocab = {piece: token for piece, token in tokenizer["model"]["vocab"].items() if token < LAST_TEXT_TOKEN}
    added = [token | {"id": token["id"] - 1} for token in tokenizer["added_tokens"]]
    edit_json(folder / "tokenizer.json", model={"vocab": vocab}, added_tokens=added)
    edit_json(folder / "config.json", vocab_size=51_864, begin_suppress_tokens=[220, LAST_TEXT_TOKEN])
    (folder / "model.safetensors").unlink()
    (folder / "generation_config.json").unlink()

    model = stapes.load(folder, threads=1)
    assert (model.info.languages, model.info.engine) == (("en",), "fused, full window")
    transcript = model.transcribe(HELLO, word_times=True)
    assert "short recording to test speech recognition" in transcript.text
    assert 2 < transcript.words[-1].start < transcript.duration
    with pytest.raises(ArgumentError, match="language 'de'"):
        model.transcribe(HELLO, language="de")


def edit_tensors(folder, changes):
    """`changes` gives new tensors from the old ones."""
    tensors = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    save_file(tensors | changes(tensors), folder / "model.safetensors")


def test_the_shape_of_large_v3_turbo(folder):
    """128 mel bins, 4 decoder layers, and alignment heads from a deeper model."""
    name = "model.encoder.conv1.weight"
    edit_tensors(folder, lambda tensors: {name: np.pad(tensors[name], ((0, 0), (0, 48), (0, 0)))})
    edit_json(folder / "config.json", num_mel_bins=128)
    edit_json(folder / "generation_config.json", alignment_heads=[[7, 0], [25, 6]])
    model = stapes.load(folder, threads=1)
    transcript = model.transcribe(HELLO, word_times=True, options=stapes.AttentionOptions(max_tokens=3))
    assert all(0 <= word.start <= word.end <= transcript.duration for word in transcript.words)
    with pytest.raises(ArgumentError, match="turbo does not translate"):
        model.transcribe(HELLO, translate_to="en")


@pytest.mark.parametrize("arguments", [{}, {"accelerate": False}], ids=["fused", "untouched"])
def test_a_fine_tune_with_an_output_layer_of_its_own(folder, arguments):
    def swap_two_words(tensors):
        rows = tensors["model.decoder.embed_tokens.weight"].copy()
        rows[[SHORT, LONG]] = rows[[LONG, SHORT]]
        return {"proj_out.weight": rows}

    edit_tensors(folder, swap_two_words)
    edit_json(folder / "config.json", tie_word_embeddings=False)
    model = stapes.load(folder, threads=1, **arguments)
    assert model.info.engine.endswith("full window")
    request = Request(language="en", options=stapes.AttentionOptions(max_tokens=4))
    [found] = model._model.open(request).recognize([Piece(read_samples(HELLO), 0)])
    assert found.segment.text.lower() == "this is a long"


def test_a_fine_tune_speaks_its_own_language_unless_told_otherwise(folder):
    edit_json(folder / "generation_config.json", language="german")
    model, brief = stapes.load(folder, threads=1), stapes.AttentionOptions(max_tokens=20)
    heard = [model.transcribe(HELLO, language=language, options=brief) for language in (None, "en", ["en", "fr"])]
    assert [transcript.language for transcript in heard] == ["de", "en", "en"]
    assert heard[0].text != heard[1].text


def test_the_check_catches_a_wrong_layer(folder, monkeypatch):
    monkeypatch.setattr(weights, "_ROTATION", weights._ROTATION[::-1])
    monkeypatch.setattr(prepare, "INT8_LAYER", 2)
    with pytest.raises(CannotAccelerateError, match="safetensors cannot run in int8: the prepared encoder layer 0"):
        stapes.load(folder, precision="int8")


def test_float32_takes_over_when_int8_is_refused(folder, monkeypatch):
    monkeypatch.setattr(prepare, "INT8_LAYER", 0)
    model = stapes.load(folder, threads=1)
    assert (model.info.precision, model.info.engine[:5]) == ("float32", "fused")
    assert "the prepared front end" in model.info.fallback_reason
    assert "speech recognition" in model.transcribe(HELLO).text


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.safetensors", lambda file: rewrite(file, file.read_bytes()[:1_000_000])),
        ("tokenizer.json", lambda file: file.unlink()),
        ("tokenizer.json", lambda file: edit_json(file, added_tokens=[])),
        ("config.json", lambda file: edit_json(file, model_type="wav2vec2")),
        ("config.json", lambda file: edit_json(file, num_mel_bins=128)),
        ("config.json", lambda file: edit_json(file, encoder_layers=6)),
        ("config.json", lambda file: edit_json(file, tie_word_embeddings=False)),
        ("config.json", lambda file: edit_json(file, activation_function="relu")),
        ("generation_config.json", lambda file: edit_json(file, language="Elvish")),
        ("config.json", lambda file: edit_json(file, d_model="wide")),
        ("generation_config.json", lambda file: edit_json(file, alignment_heads=[1, 2])),
    ],
)
def test_a_wrong_or_damaged_file_is_named(folder, name, damage):
    damage(folder / name)
    with pytest.raises(stapes.StapesError, match=name):
        stapes.load(folder)


@pytest.mark.parametrize("arguments", [{"variant": "q4"}, {"precision": "int8", "accelerate": False}])
def test_settings_that_cannot_be_had_raise(tiny_folder, arguments):
    with pytest.raises(ArgumentError, match="leave out"):
        stapes.load(tiny_folder, **arguments)


def test_a_prepared_model_needs_none_of_the_tools_that_made_it(tiny):
    script = "import sys, stapes; stapes.load('whisper-tiny').stream(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert not {"onnxruntime", "onnx", "onnx_ir", "safetensors", "tiktoken", "huggingface_hub", "av"} & set(imported)
