"""Tiny random checkpoints of Canary and Cohere that transformers saved, against what it made of a clip with each."""

import json
import pickle
import shutil
import subprocess
import sys

import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import stapes
from stapes.errors import ArgumentError, ModelError, OutOfMemoryError

from reference.cohere import LANGUAGES, write_export
from support import MINIATURES, ROOT

DATA = ROOT / "tests/data"
ROWS = list(map(json.loads, (DATA / "references/canary-and-cohere.jsonl").read_text().splitlines()))
CANARY, COHERE, FINE_TUNED = "canary-checkpoint", "cohere-checkpoint", "cohere-fine-tuned"
each_family = pytest.mark.parametrize("model", [CANARY, COHERE])


def first_row(model):
    return next(row for row in ROWS if row["model"] == model)


def transcribe(recognizer, row):
    request = dict(row["request"])
    options = stapes.AttentionOptions(punctuation=request.pop("punctuation", True))
    return recognizer.transcribe(DATA / row["audio"], options=options, **request)


def assert_as_in_transformers(recognizer, row, tolerance=2e-3):
    [segment] = transcribe(recognizer, row).segments
    assert [token.id for token in segment.tokens] == row["tokens"]
    assert [token.logprob for token in segment.tokens] == pytest.approx(row["logprobs"], abs=tolerance)
    assert (segment.text, segment.truncated) == (row["text"], False)


@pytest.fixture
def copy(tmp_path):
    def copied(model, file="config.json", section=None, **changes):
        folder = shutil.copytree(MINIATURES / model, tmp_path / "model")
        stated = json.loads((folder / file).read_text())
        (stated.setdefault(section, {}) if section else stated).update(changes)
        (folder / file).write_text(json.dumps(stated))
        return folder

    return copied


def add_tensors(folder, tensors):
    save_file(load_file(folder / "model.safetensors") | tensors, folder / "model.safetensors")


@pytest.mark.parametrize("model", [CANARY, COHERE, FINE_TUNED])
def test_by_default_a_checkpoint_gives_transformers_tokens_and_scores(model, each_instruction_set):
    recognizer = stapes.load(MINIATURES / model)
    assert (recognizer.info.precision, recognizer.info.engine) == ("float32", f"fused ({each_instruction_set})")
    for row in ROWS:
        if row["model"] == model:
            assert_as_in_transformers(recognizer, row)


def test_the_two_cohere_checkpoints_spell_their_tensors_differently():
    published, fine_tuned = (
        " ".join(load_file(MINIATURES / name / "model.safetensors")) for name in (COHERE, FINE_TUNED)
    )
    assert [part in published for part in ("first_sub_layer", "pre_encode", "q_proj")] == [True, True, False]
    assert [part in fine_tuned for part in ("first_sub_layer", "pre_encode", "q_proj")] == [False, False, True]


@each_family
def test_int8_stays_near_transformers_scores(model):
    recognizer, row = stapes.load(MINIATURES / model, precision="int8"), first_row(model)
    assert recognizer.info.precision == "int8"
    assert_as_in_transformers(recognizer, row, tolerance=0.15)


def test_int8_that_fails_its_check_names_the_remedy(empty_cache, monkeypatch):
    monkeypatch.setattr("stapes.models.transformer.prepare.INT8_LAYER", 1e-6)
    with pytest.raises(ModelError, match=r"decoder layer 0.*precision='float32'"):
        stapes.load(MINIATURES / COHERE, precision="int8")


def test_float32_that_would_not_fit_in_memory_is_refused_and_int8_offered(empty_cache, monkeypatch):
    monkeypatch.setattr("stapes.models.seq2seq.prepare.usable_memory", lambda: 300_000)
    with pytest.raises(OutOfMemoryError, match="precision='int8'"):
        stapes.load(MINIATURES / COHERE)
    assert stapes.load(MINIATURES / COHERE, precision="int8").info.precision == "int8"


def test_a_table_of_positions_is_no_longer_than_a_text_can_be(copy):
    folder = copy(CANARY, section="decoder_config", max_position_embeddings=10**12)
    assert_as_in_transformers(stapes.load(folder), first_row(CANARY))


@each_family
def test_without_acceleration_a_checkpoint_runs_in_float32(model):
    assert_as_in_transformers(stapes.load(MINIATURES / model, accelerate=False), first_row(model))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"precision": "int8", "accelerate": False}, "runs in float32"),
        ({"providers": ["CUDAExecutionProvider"]}, "only on the CPU"),
        ({"variant": "q4"}, "no variant 'q4'"),
    ],
)
def test_settings_that_need_a_graph_are_refused(settings, complaint):
    with pytest.raises(ArgumentError, match=complaint):
        stapes.load(MINIATURES / COHERE, **settings)


def test_a_canary_with_one_vocabulary_has_25_languages_and_translates_only_to_and_from_english():
    recognizer, clip = stapes.load(MINIATURES / CANARY), DATA / ROWS[0]["audio"]
    languages = set(recognizer.info.languages)
    assert (len(languages), languages & {"uk", "mt", "sw", "ja"}) == (25, {"uk", "mt"})
    assert recognizer.transcribe(clip, language="en", translate_to="mt").duration > 0
    with pytest.raises(ArgumentError, match="translates 'de' only to en"):
        recognizer.transcribe(clip, language="de", translate_to="fr")


@pytest.mark.parametrize("accelerate", [True, False])
def test_canarys_graphs_take_their_languages_from_the_vocabulary_too(tmp_path, accelerate):
    assert stapes.load(MINIATURES / "canary", accelerate=accelerate).info.languages == ("en", "de", "es", "fr")
    folder = shutil.copytree(MINIATURES / "canary", tmp_path / "model")
    joined = (folder / "vocab.txt").read_text()
    (folder / "vocab.txt").write_text(joined.replace("\n▁ ", "\n▁x ", joined.count("\n▁ ") - 1))
    assert stapes.load(folder, accelerate=accelerate).info.languages == ("de", "en", "es", "fr", "it")


def test_cohere_has_its_14_languages_and_does_not_translate():
    recognizer = stapes.load(MINIATURES / COHERE)
    assert list(recognizer.info.languages) == LANGUAGES
    with pytest.raises(ArgumentError, match="does not translate"):
        recognizer.transcribe(DATA / ROWS[0]["audio"], language="de", translate_to="en")


@each_family
def test_the_languages_that_a_config_lists_stand(copy, model):
    recognizer = stapes.load(copy(model, supported_languages=["sw", "yo"]))
    assert recognizer.info.languages == ("sw", "yo")
    with pytest.raises(ArgumentError, match="does not translate"):
        recognizer.transcribe(DATA / ROWS[0]["audio"], language="sw", translate_to="en")


def test_coheres_published_layout_loads_from_shards(copy):
    """Its names have no prefix, and it holds NeMo's own settings and filters."""
    nemo = {"encoder": {"xscaling": False, "att_context_size": [-1, -1]}, "transf_decoder": {"config_dict": {}}}
    folder = copy(COHERE, **nemo)
    tensors = {name.removeprefix("model."): values for name, values in load_file(folder / "model.safetensors").items()}
    items = [*tensors.items(), ("preprocessor.featurizer.window", np.hanning(400))]
    (folder / "model.safetensors").unlink()
    for index in range(2):
        save_file(dict(items[index::2]), folder / f"model-0000{index + 1}-of-00002.safetensors")
    assert_as_in_transformers(stapes.load(folder), first_row(COHERE))


def test_coheres_graphs_run_even_beside_a_checkpoint(copy):
    write_export(folder := copy(COHERE))
    assert stapes.load(folder).info.engine == "onnxruntime"


@pytest.mark.parametrize(
    ("model", "file", "section", "change"),
    [
        (CANARY, "config.json", "decoder_config", {"hidden_act": "silu"}),
        (CANARY, "config.json", "decoder_config", {"num_key_value_heads": 1}),
        (CANARY, "config.json", "encoder_config", {"hidden_size": 48}),
        (CANARY, "config.json", None, {"decoder_config": [1]}),
        (CANARY, "generation_config.json", None, {"decoder_start_token_id": 4}),
        (CANARY, "processor_config.json", "feature_extractor", {"hop_length": 80}),
        (COHERE, "config.json", None, {"head_dim": 16}),
        (COHERE, "config.json", None, {"num_hidden_layers": "two"}),
        (COHERE, "config.json", None, {"supported_languages": ["en", "tlh"]}),
        (COHERE, "config.json", "encoder", {"xscaling": True}),
        (COHERE, "config.json", "encoder_config", {"hidden_act": "gelu"}),
        (COHERE, "generation_config.json", None, {"eos_token_id": [3, 5]}),
        (COHERE, "generation_config.json", None, {"repetition_penalty": 1.2}),
        (COHERE, "generation_config.json", None, {"suppress_tokens": [60]}),
        (COHERE, "processor_config.json", "feature_extractor", {"dither": 0.01}),
    ],
)
def test_a_setting_that_would_change_the_result_is_refused_by_name(copy, model, file, section, change):
    with pytest.raises(ModelError, match=next(iter(change))):
        stapes.load(copy(model, file, section, **change))


@pytest.mark.parametrize(
    ("model", "name", "complaint"),
    [
        (CANARY, "model.decoder.proj.weight", r"has decoder\.proj\.weight"),
        (FINE_TUNED, "model.decoder.layers.1.self_attn.q_proj.bias", r"has decoder.*q_proj\.bias"),
        (COHERE, "model.decoder.norm.weight", r"a second decoder\.norm\.weight"),
    ],
)
def test_a_tensor_too_many_is_refused(copy, model, name, complaint):
    add_tensors(folder := copy(model), {name: np.ones(64, np.float32)})
    with pytest.raises(ModelError, match=complaint):
        stapes.load(folder)


def test_a_later_cohere_architecture_is_not_taken_for_this_one(copy):
    with pytest.raises(ModelError, match="says that it is 'cohere_asr_v2'"):
        stapes.load(copy(COHERE, model_type="cohere_asr_v2"))


def test_a_new_process_opens_both_without_onnx_or_the_checkpoint_reader():
    program = "import pickle, sys; print(*(one.info.family for one in pickle.load(sys.stdin.buffer)), *sys.modules)"
    models = pickle.dumps([stapes.load(MINIATURES / model) for model in (CANARY, COHERE)])
    printed = subprocess.run([sys.executable, "-c", program], input=models, capture_output=True, check=True).stdout
    words = printed.decode().split()
    assert words[:2] == ["canary", "cohere"]
    assert {"onnx", "onnx_ir", "onnxruntime", "safetensors"}.intersection(words) == set()
