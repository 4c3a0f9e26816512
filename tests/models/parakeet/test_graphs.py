"""NeMo's ONNX layouts: a small export against onnx-asr, and the choice among published files."""

import os
import shutil

import onnx
import onnx_asr
import pytest

import stapes
from stapes.errors import ArgumentError, ModelError, ModelNotFoundError
from stapes.models.parakeet.files import select_files
from stapes.protocols import LoadSettings, Piece, Request

from reference.nemo_export import write_exports
from support import SPEECH, read_flac

CLIP = read_flac(SPEECH / "ljspeech-1.flac")
FLOAT32 = ["encoder-model.onnx", "decoder_joint-model.onnx", "vocab.txt", "encoder-model.onnx.data"]
INT8 = ["encoder-model.int8.onnx", "decoder_joint-model.int8.onnx", "vocab.txt"]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in ("onnx-asr", "sherpa")}
    write_exports(*folders.values())
    return folders


def text_of(recognizer, beam_size=None):
    return recognizer._model.open(Request(beam_size=beam_size)).recognize([Piece(CLIP, 0)])[0].segment.text


@pytest.mark.parametrize("layout", ["onnx-asr", "sherpa"])
def test_each_layout_gives_onnx_asrs_text_fused_and_untouched(exports, layout):
    peer = onnx_asr.load_model("nemo-conformer-tdt", exports["onnx-asr"], providers=["CPUExecutionProvider"])
    expected = peer.recognize(CLIP)
    fused, untouched = (stapes.load(exports[layout], precision="float32", accelerate=on) for on in (True, False))
    assert (fused.info.family, fused.info.fallback_reason, untouched.info.engine) == ("parakeet", None, "onnxruntime")
    assert len(expected) > 10
    assert text_of(fused) == text_of(untouched) == expected
    assert text_of(fused, beam_size=4) == text_of(untouched, beam_size=4)


def test_a_joiner_that_the_engine_would_miscompute_runs_untouched(exports, tmp_path):
    file = shutil.copytree(exports["sherpa"], tmp_path / "model") / "joiner.onnx"
    joiner = onnx.load(file)
    next(node for node in joiner.graph.node if node.op_type == "Relu").op_type = "Tanh"
    onnx.save(joiner, file)
    info = stapes.load(file.parent).info
    assert (info.engine, info.precision) == ("onnxruntime", "float32")
    assert "predictor and joiner" in info.fallback_reason


@pytest.mark.parametrize("name", ["encoder-model.onnx", "decoder_joint-model.onnx", "vocab.txt"])
def test_a_file_that_was_cut_short_is_named(exports, tmp_path, name):
    file = shutil.copytree(exports["onnx-asr"], tmp_path / "model") / name
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(ModelError, match=name):
        stapes.load(file.parent)


def test_another_nemo_transducer_is_refused_and_not_misheard(exports, tmp_path):
    file = shutil.copytree(exports["sherpa"], tmp_path / "model") / "encoder.onnx"
    encoder = onnx.load(file)
    onnx.helper.set_model_props(encoder, {"normalize_type": ""})
    onnx.save(encoder, file)
    with pytest.raises(ModelError, match="other features"):
        stapes.load(file.parent)


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        (FLOAT32 + INT8, LoadSettings(), FLOAT32),
        (FLOAT32 + INT8, LoadSettings("int8"), FLOAT32),
        (FLOAT32 + INT8, LoadSettings("int8", accelerate=False), INT8),
        (INT8, LoadSettings(), INT8),
    ],
)
def test_float32_files_are_preferred_unless_int8_must_run_untouched(names, settings, expected):
    assert select_files(sorted(set(names)), settings) == expected


def test_a_missing_file_or_precision_is_named():
    with pytest.raises(ModelNotFoundError, match=r"vocab\.txt"):
        select_files(INT8[:2], LoadSettings())
    with pytest.raises(ArgumentError, match="only int8"):
        select_files(INT8, LoadSettings("float32"))
