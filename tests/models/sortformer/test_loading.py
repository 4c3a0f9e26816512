import shutil

import numpy as np
import onnx_ir as ir
import pytest
from variations import edited, quantized, swap_operator

import stapes
from stapes.errors import ArgumentError, ModelError
from stapes.models.sortformer.files import select_files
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
    model = ir.load(GRAPH)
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


def test_a_network_that_is_nearly_the_same_runs_untouched(tmp_path):
    folder = edited(DIARIZER, tmp_path / "model", "sortformer.onnx", swap_operator("Relu", "LeakyRelu"))
    fallback = stapes.load_diarizer(folder, threads=1)
    assert (fallback.info.engine, "differs" in fallback.info.fallback_reason) == ("onnxruntime", True)
    assert {turn.speaker for turn in fallback.diarize(SAMPLES, sample_rate=RATE)} == {0, 1}
    with pytest.raises(ArgumentError, match="cannot run in int8"):
        stapes.load_diarizer(folder, precision="int8", threads=1)


def test_a_file_published_in_int8_is_fused(diarizer, tmp_path):
    quantized(GRAPH, tmp_path / "sortformer.int8.onnx")
    rounded = stapes.load_diarizer(tmp_path, threads=1)
    assert (rounded.info.precision, rounded.info.fallback_reason) == ("int8", None)
    actual, expected = (model.probabilities(SAMPLES, sample_rate=RATE) > 0.5 for model in (rounded, diarizer))
    assert np.mean(actual != expected) < 0.01


def test_a_step_may_be_longer_than_any_preset(diarizer):
    geometry, talk = (
        stapes.Geometry(chunk=800, right_context=1, fifo=0, update_period=800),
        np.resize(SAMPLES, 64 * RATE),
    )
    published = stapes.load_diarizer(DIARIZER, accelerate=False, threads=1)
    actual, expected = (
        model.probabilities(talk, sample_rate=RATE, latency=geometry) for model in (diarizer, published)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.standins
def test_the_full_size_graph_is_fused_within_a_ten_thousandth(standins):
    talk = converse(*["john", "cori"] * 4).samples
    models = [stapes.load_diarizer(standins / "sortformer", accelerate=accelerate) for accelerate in (True, False)]
    assert models[0].info.fallback_reason is None
    fused, published = (model.probabilities(talk, sample_rate=RATE, latency="10s") for model in models)
    print(f"largest difference: {np.abs(fused - published).max():.1e}")
    assert np.abs(fused - published).max() < 1e-4
