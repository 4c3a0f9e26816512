"""The encoder against transformers' outputs for the tiny checkpoints that tools/references/parakeet.py made."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from stapes.errors import CannotAccelerateError, ModelError
from stapes.models.fastconformer._encoder import Encoder
from stapes.models.fastconformer.prepare import write_encoder
from stapes.models.fastconformer.weights import read_encoder
from stapes.nn import instruction_sets
from stapes.sources.checkpoint import Checkpoint
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

DATA = Path(__file__).parents[2] / "data"
REFERENCE = np.load(DATA / "references/parakeet.npz")


def read(kind, **changes):
    folder = DATA / f"miniatures/parakeet-{kind}"
    config = json.loads((folder / "config.json").read_bytes())["encoder_config"]
    return read_encoder(Checkpoint([folder / "model.safetensors"]), config | changes)


def prepare(folder, weights, *, int8, longest=100):
    store = Store(folder)
    return Encoder(store.read(write_encoder(store, weights, int8=int8, longest=longest)))


@pytest.mark.parametrize("kind", ["tdt", "ctc"])
@pytest.mark.parametrize(("int8", "tolerance"), [(False, 2e-5), (True, 0.06)])
def test_it_equals_transformers(tmp_path, each_instruction_set, kind, int8, tolerance):
    encoder, mels = prepare(tmp_path, read(kind), int8=int8), REFERENCE[f"{kind}/features"]
    for length, name in [(None, "encoded"), (1, "encoded-1"), (9, "encoded-9"), (42, "encoded-42")]:
        assert relative_error(encoder.encode(mels[:length]), REFERENCE[f"{kind}/{name}"]) < tolerance


@pytest.mark.parametrize("int8", [False, True])
def test_threads_change_nothing(tmp_path, int8):
    encoder, mels = prepare(tmp_path, read("ctc"), int8=int8), np.tile(REFERENCE["ctc/features"], (3, 1))[:800]
    expected = encoder.encode(mels)
    for _ in range(20):  # Helpers come when they can.
        np.testing.assert_array_equal(encoder.encode(mels, threads=3), expected)


@pytest.mark.parametrize("int8", [False, True])
def test_the_instruction_set_changes_neither_the_weights_nor_the_result(tmp_path, monkeypatch, int8):
    found = set()
    for name in instruction_sets()[:-1] or instruction_sets():  # The last is the portable one.
        monkeypatch.setenv("STAPES_INSTRUCTION_SET", name)
        (folder := tmp_path / name).mkdir()
        encoded = prepare(folder, read("ctc"), int8=int8).encode(REFERENCE["ctc/features"])
        found.add((encoded.tobytes(), *(file.read_bytes() for file in folder.iterdir())))
    assert len(found) == 1


def test_it_takes_its_longest_input_and_no_more(tmp_path):
    expected, mels = REFERENCE["tdt/encoded"], REFERENCE["tdt/features"]
    encoder = prepare(tmp_path, read("tdt"), int8=False, longest=len(expected))
    assert relative_error(encoder.encode(mels), expected) < 2e-5
    for wrong in (np.tile(mels, (2, 1)), mels[:0], mels[:, :80].copy()):
        with pytest.raises(ValueError, match="encoder's input"):
            encoder.encode(wrong)


def test_a_projection_may_follow_the_blocks(tmp_path):
    matrix = np.random.default_rng(0).standard_normal((40, 7), np.float32)
    encoder = prepare(tmp_path, replace(read("ctc"), output={"weights": matrix, "bias": None}), int8=False)
    assert relative_error(encoder.encode(REFERENCE["ctc/features"]), REFERENCE["ctc/encoded"] @ matrix) < 2e-5


def test_a_block_that_int8_spoils_is_refused(tmp_path):
    weights = read("tdt")
    first, second = weights.blocks
    second["feed_forward1"]["norm"]["bias"][0] = 1e4  # One channel takes the whole range of a byte, and is not used.
    second["feed_forward1"]["in"]["weights"][0] = 0
    with pytest.raises(CannotAccelerateError, match="block 1 in int8"):
        prepare(tmp_path, replace(weights, blocks=[first, second]), int8=True)


@pytest.mark.parametrize(
    ("name", "value"),
    [("hidden_act", "gelu"), ("subsampling_factor", 4), ("hidden_size", "40"), ("conv_kernel_size", 8)],
)
def test_a_setting_that_it_cannot_honour_is_refused(name, value):
    with pytest.raises(ModelError, match=name):
        list(read("tdt", **{name: value}).blocks)
