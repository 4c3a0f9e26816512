import shutil

import numpy as np
import onnx_ir as ir
import pytest

import stapes
from stapes.errors import ArgumentError, ModelError
from stapes.models.fastconformer.rewrites import rewrite_fastconformer
from stapes.models.sortformer import prepare
from stapes.models.sortformer.files import select_files
from stapes.onnx.reading import read_graph
from stapes.protocols import LoadSettings

from conversations import DIARIZER, converse
from support import MINIATURES, RATE

GRAPH = DIARIZER / "sortformer.onnx"
V2, V2_1 = "diar_streaming_sortformer_4spk-v2.onnx", "diar_streaming_sortformer_4spk-v2.1.onnx"
SAMPLES = converse("john", "cori").samples


@pytest.mark.parametrize(
    ("names", "variant", "expected"),
    [
        (["README.md", V2], None, [V2]),
        ([V2, V2_1, "tdt/encoder-model.onnx"], "v2", [V2]),
        ([V2, V2_1, "tdt/encoder-model.onnx"], "v2.1", [V2_1]),
        (["model.onnx", "model.onnx.data"], None, ["model.onnx", "model.onnx.data"]),
        ([V2, "sortformer-v2.int8.onnx"], None, [V2]),
        (["encoder.onnx", "decoder.onnx"], None, []),
    ],
)
def test_the_file_is_found_among_others(names, variant, expected):
    assert select_files(names, LoadSettings(variant=variant)) == expected


@pytest.mark.parametrize("variant", [None, "v3"])
def test_the_choice_of_versions_is_named(variant):
    with pytest.raises(ArgumentError, match=r"v2, v2\.1"):
        select_files([V2, V2_1], LoadSettings(variant=variant))


def test_foreign_and_truncated_files_are_named(tmp_path, empty_cache):
    with pytest.raises(ModelError, match=r"encoder-model\.onnx is not a streaming Sortformer"):
        stapes.load_diarizer(MINIATURES / "canary/encoder-model.onnx")
    (tmp_path / V2).write_bytes(GRAPH.read_bytes()[:100_000])
    with pytest.raises(ModelError, match=V2):
        stapes.load_diarizer(tmp_path)


def test_damaged_weights_are_an_error_and_not_silence(tmp_path):
    model = read_graph(GRAPH)
    last = [node for node in model.graph if node.op_type == "MatMul"][-1].inputs[1]
    last.const_value = ir.tensor(last.const_value.numpy() * np.float32("nan"))
    ir.save(model, tmp_path / V2)
    with pytest.raises(ModelError, match=f"{V2} returns NaN"):
        stapes.load_diarizer(tmp_path).diarize(SAMPLES, sample_rate=RATE)


def test_a_precision_that_cannot_be_had_is_refused(tmp_path):
    with pytest.raises(ArgumentError, match="cannot run in int8"):
        stapes.load_diarizer(DIARIZER, precision="int8", accelerate=False)
    shutil.copy(GRAPH, tmp_path / "sortformer.int8.onnx")
    with pytest.raises(ArgumentError, match="cannot run in float32"):
        stapes.load_diarizer(tmp_path, precision="float32")


def swap_two_weights(model, usual_frames):
    rewrite_fastconformer(model, usual_frames)
    attention = [node for node in model.graph if node.op_type == "MultiHeadAttention"][1]
    keys, values = attention.inputs[1:3]
    attention.replace_input_with(1, values)
    attention.replace_input_with(2, keys)


def store_too_few_positions(model, usual_frames):
    rewrite_fastconformer(model, 448)
    (test,) = (node for node in model.graph if node.op_type == "LessOrEqual")
    test.inputs[1].const_value = ir.tensor(np.array([usual_frames]))


@pytest.mark.parametrize("fault", [swap_two_weights, store_too_few_positions])
def test_a_wrong_rewrite_is_caught_and_the_published_graph_runs(diarizer, empty_cache, monkeypatch, fault):
    monkeypatch.setattr(prepare, "rewrite_fastconformer", fault)
    fallback = stapes.load_diarizer(DIARIZER, threads=1)
    assert fallback.info.engine == "onnxruntime, published graph"
    assert fallback.info.fallback_reason
    assert fallback.diarize(SAMPLES, sample_rate=RATE) == diarizer.diarize(SAMPLES, sample_rate=RATE)
    with pytest.raises(ArgumentError, match="cannot run in int8"):
        stapes.load_diarizer(DIARIZER, precision="int8", threads=1)


@pytest.mark.standins
def test_the_full_size_graph_is_rewritten_within_a_ten_thousandth(standins):
    talk = converse(*["john", "cori"] * 4).samples
    models = [stapes.load_diarizer(standins / "sortformer", accelerate=accelerate) for accelerate in (True, False)]
    assert models[0].info.fallback_reason is None
    rewritten, published = (model.probabilities(talk, sample_rate=RATE, latency="10s") for model in models)
    print(f"largest difference: {np.abs(rewritten - published).max():.1e}")
    assert np.abs(rewritten - published).max() < 1e-4
