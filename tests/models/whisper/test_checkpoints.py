"""Other layouts of a checkpoint, damaged ones, and the check while preparing."""

import json
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.errors import ArgumentError, CannotAccelerateError
from stapes.models.whisper import graphs, layers, prepare

from support import ROOT

HELLO = ROOT / "examples/hello.wav"
LAST_TEXT_TOKEN = 50_256


@pytest.fixture
def folder(tiny_folder, tmp_path):
    for name in ("model.safetensors", "config.json", "generation_config.json", "tokenizer.json"):
        (tmp_path / name).symlink_to(tiny_folder / name)
    return tmp_path


@pytest.fixture
def short_probe(monkeypatch):
    monkeypatch.setattr(prepare, "_PROBES", prepare._PROBES[:1])


def rewrite(file, content):
    file.unlink()  # It is a link to the real one.
    file.write_bytes(content)


def edit_json(file, **changes):
    rewrite(file, json.dumps(json.loads(file.read_bytes()) | changes).encode())


def test_an_english_only_checkpoint_in_half_precision_shards(folder, short_probe):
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
    assert (model.info.languages, model.info.engine) == (("en",), "onnxruntime, full window")
    transcript = model.transcribe(HELLO, word_times=True)
    assert "short recording to test speech recognition" in transcript.text
    assert 2 < transcript.words[-1].start < transcript.duration
    with pytest.raises(ArgumentError, match="language 'de'"):
        model.transcribe(HELLO, language="de")


def test_the_shape_of_large_v3_turbo(folder, short_probe):
    """128 mel bins, fewer decoder than encoder layers, and alignment heads from a deeper model."""
    tensors = load_file(folder / "model.safetensors")
    name = "model.encoder.conv1.weight"
    tensors[name] = np.pad(tensors[name], ((0, 0), (0, 48), (0, 0)))
    (folder / "model.safetensors").unlink()
    save_file(tensors, folder / "model.safetensors")
    edit_json(folder / "config.json", num_mel_bins=128, decoder_layers=2)
    model = stapes.load(folder, threads=1, precision="float32")
    transcript = model.transcribe(HELLO, word_times=True, options=stapes.AttentionOptions(max_tokens=3))
    assert (model.info.precision, model.info.fallback_reason) == ("float32", None)
    assert all(0 <= word.start <= word.end <= transcript.duration for word in transcript.words)


@pytest.mark.parametrize("layer", ["encoder.layers.1", "decoder.layers.1"])
def test_the_check_catches_a_swapped_weight(folder, short_probe, monkeypatch, layer):
    add = layers.Layers.add_attended

    def add_wrongly(self, stream, attended, name):
        return add(self, stream, attended, name.replace(f"{layer}.self", f"{layer[:-1]}2.self"))

    monkeypatch.setattr(layers.Layers, "add_attended", add_wrongly)
    with pytest.raises(CannotAccelerateError, match=f"model.safetensors cannot run in int8: the prepared {layer[:7]}"):
        stapes.load(folder, precision="int8")


def test_the_check_catches_a_fault_that_only_long_audio_meets(folder, monkeypatch):
    rotated = layers.Layers.rotated

    def forget_late_positions(self, rows):
        return rotated(
            self, rows * (np.arange(len(rows)) < 448)[:, None] if len(rows) == graphs.WINDOW_FRAMES else rows
        )

    monkeypatch.setattr(layers.Layers, "rotated", forget_late_positions)
    monkeypatch.setattr(prepare, "_PROBES", prepare._PROBES[1:])
    with pytest.raises(CannotAccelerateError, match="encoder at 30 s"):
        stapes.load(folder, precision="int8")


def test_float32_takes_over_when_int8_is_refused(folder, short_probe, monkeypatch):
    monkeypatch.setitem(prepare.INT8_NETWORK, "whisper", 0)
    model = stapes.load(folder, threads=1)
    assert model.info.precision == "float32"
    assert "the prepared encoder" in model.info.fallback_reason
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
    assert not {"onnx", "onnx_ir", "safetensors", "tiktoken", "huggingface_hub", "av"} & set(imported)
