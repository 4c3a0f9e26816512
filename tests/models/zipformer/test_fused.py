"""The fused encoder and the compiled head, against the graphs that they come from."""

import tarfile

import numpy as np
import onnx
import pytest
from variations import edited, swap_operator

import stapes
from stapes.errors import CannotAccelerateError
from stapes.features import KALDI, log_mel
from stapes.models.zipformer import prepare
from stapes.models.zipformer.engine import FusedEncoder
from stapes.models.zipformer.prepare_head import prepare_head
from stapes.models.zipformer.sessions import SessionEncoder
from stapes.nn import instruction_sets
from stapes.protocols import LoadSettings
from stapes.sources.checks import relative_error
from stapes.sources.store import Store

from support import MINIATURES, clips

STREAMING, OFFLINE = MINIATURES / "zipformer-streaming", MINIATURES / "zipformer-offline"
MELS = log_mel(np.concatenate([clip.samples for clip in clips()[:3]]), KALDI)
needs_simd = pytest.mark.skipif(instruction_sets() == ("portable",), reason="the fused encoder needs AVX2 or NEON")


def fuse(graph, folder, precision="int8"):
    store = Store(folder)
    return store.read(prepare.prepare_encoder(store, graph, LoadSettings(), int8=precision == "int8"))


@pytest.fixture(scope="module", params=[STREAMING, OFFLINE], ids=["streaming", "offline"])
def unrounded(request, tmp_path_factory):
    """The fused loop with float32 weights, which must agree with the graph to the last digits."""
    prepared = fuse(request.param / "encoder.onnx", tmp_path_factory.mktemp("unrounded"), "float32")
    return prepared, SessionEncoder(request.param / "encoder.onnx", LoadSettings())


@pytest.fixture(scope="module")
def streaming(tmp_path_factory):
    return fuse(STREAMING / "encoder.int8.onnx", tmp_path_factory.mktemp("streaming"))


def test_without_rounding_the_loop_equals_the_graph(unrounded, each_instruction_set):
    prepared, graph = unrounded
    for length in [len(MELS)] if graph.chunking else [9, 10, 11, 13, 23, 40, 41, 107, len(MELS)]:
        actual, expected = (prepare.encode_all(encoder, MELS[:length]) for encoder in (FusedEncoder(prepared), graph))
        assert relative_error(actual, expected) < 1e-4


def test_int8_is_as_close_to_float32_as_the_published_int8_graph(tmp_path, each_instruction_set):
    exact, published = (
        prepare.encode_all(SessionEncoder(STREAMING / name, LoadSettings()), MELS)
        for name in ("encoder.onnx", "encoder.int8.onnx")
    )
    fused = prepare.encode_all(FusedEncoder(fuse(STREAMING / "encoder.int8.onnx", tmp_path)), MELS)
    assert relative_error(fused, exact) < 1.1 * relative_error(published, exact)


def test_chunks_that_share_a_pass_get_the_same_bits(streaming, each_instruction_set):
    encoder = FusedEncoder(streaming)
    encode, chunking, done, passes = encoder.open(), encoder.chunking, 0, []
    for n_chunks in (3, 1, 11):
        passes.append(encode(MELS[done * chunking.shift :][: chunking.mels_for(n_chunks)]))
        done += n_chunks
    one_by_one = prepare.encode_all(encoder, MELS[: chunking.mels_for(done)])
    np.testing.assert_array_equal(np.concatenate(passes), one_by_one)


@pytest.mark.parametrize("shape", [(0, 80), (44, 80), (47, 80), (45, 79), (45 + 32 * 16, 80)])
def test_input_that_is_not_whole_chunks_is_refused(streaming, shape):
    with pytest.raises(ValueError, match="unexpected sizes"):
        FusedEncoder(streaming).open()(np.zeros(shape, np.float32))


def test_the_check_catches_swapped_weights(streaming):
    stack, *others = streaming["weights"]["stacks"]
    layer = stack["layers"][0]
    swapped = layer | {"convolution1": layer["convolution2"], "convolution2": layer["convolution1"]}
    wrong = streaming | {"weights": streaming["weights"] | {"stacks": [stack | {"layers": [swapped]}, *others]}}
    graph = SessionEncoder(STREAMING / "encoder.int8.onnx", LoadSettings())
    with pytest.raises(CannotAccelerateError, match="differs"):
        prepare.check(FusedEncoder(wrong), graph, 64, int8=True)


def test_the_check_catches_a_fault_that_only_long_input_shows():
    graph = SessionEncoder(OFFLINE / "encoder.onnx", LoadSettings())

    class Forgetful:
        chunking = None

        def open(self):
            return lambda mels: graph.open()(np.where(np.arange(len(mels))[:, None] < 1900, mels, 0))

    with pytest.raises(CannotAccelerateError, match="at 2000 frames differs"):
        prepare.check(Forgetful(), graph, 0, int8=True)


@needs_simd
def test_an_unknown_variant_runs_untouched_and_says_why(tmp_path):
    folder = edited(STREAMING, tmp_path / "model", "encoder.onnx", swap_operator("Sigmoid", "Tanh"))
    info = stapes.load(folder).info
    assert (info.engine, info.precision) == ("onnxruntime", "float32")
    assert "differs from the published graph" in info.fallback_reason
    with pytest.raises(stapes.StapesError, match="cannot be made int8"):
        stapes.load(folder, precision="int8")


@needs_simd
def test_a_graph_with_an_unknown_layer_runs_untouched(tmp_path):
    def scale_by_ones(model):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(80, np.float32), "ones"))
        model.graph.node.append(onnx.helper.make_node("Mul", ["encoder_out", "ones"], ["scaled"]))
        model.graph.output[0].name = "scaled"

    recognizer = stapes.load(edited(STREAMING, tmp_path / "model", "encoder.onnx", scale_by_ones))
    assert "built in an unknown way" in recognizer.info.fallback_reason
    assert recognizer.transcribe(clips()[0].path).text == clips()[0].text.upper()


@needs_simd
def test_a_first_generation_model_runs_on_onnxruntime(tmp_path):
    def relabel(model):
        next(entry for entry in model.metadata_props if entry.key == "model_type").value = "zipformer"

    recognizer = stapes.load(edited(STREAMING, tmp_path / "model", "encoder.onnx", relabel))
    assert "first-generation" in recognizer.info.fallback_reason
    assert recognizer.transcribe(clips()[0].path).text == clips()[0].text.upper()


@pytest.mark.parametrize("file", ["encoder.onnx", "decoder.onnx"])
@pytest.mark.parametrize("accelerate", [True, False])
def test_integer_inputs_may_be_32_bits_wide(tmp_path, file, accelerate):
    def narrow(model):
        wide = model.graph.input[-1]
        model.graph.node.insert(0, onnx.helper.make_node("Cast", ["narrow"], [wide.name], to=onnx.TensorProto.INT64))
        wide.name, wide.type.tensor_type.elem_type = "narrow", onnx.TensorProto.INT32

    recognizer = stapes.load(edited(OFFLINE, tmp_path / "model", file, narrow), accelerate=accelerate)
    assert recognizer.transcribe(clips()[0].path).text == clips()[0].text.upper()


def test_an_unknown_joiner_is_called_through_its_session(tmp_path):
    folder = edited(STREAMING, tmp_path / "model", "joiner.onnx", swap_operator("Tanh", "Softsign"))
    assert "joiner differs" in stapes.load(folder, precision="float32").info.fallback_reason


@needs_simd
def test_float32_files_alone_are_quantised_and_fused(tmp_path):
    recognizer = stapes.load(edited(STREAMING, tmp_path / "model", "joiner.onnx", lambda model: None))
    assert (recognizer.info.precision, recognizer.info.fallback_reason) == ("int8", None)
    assert recognizer.transcribe(clips()[0].path).text == clips()[0].text.upper()


@needs_simd
@pytest.mark.parametrize("model", [STREAMING, OFFLINE], ids=["streaming", "offline"])
def test_float32_is_fused_too_and_gives_the_words_of_the_published_graphs(model):
    fused, published = (stapes.load(model, precision="float32", accelerate=on) for on in (True, False))
    assert (fused.info.precision, fused.info.fallback_reason) == ("float32", None)
    for clip in clips():
        ours, theirs = (recognizer.transcribe(clip.path).words for recognizer in (fused, published))
        assert [(word.text, word.start) for word in ours] == [(word.text, word.start) for word in theirs]
        assert [word.confidence for word in ours] == pytest.approx([word.confidence for word in theirs], abs=1e-4)


@needs_simd
def test_no_name_in_the_graph_matters(tmp_path):
    def anonymize(model):
        names = {tensor.name: f"w{number}" for number, tensor in enumerate(model.graph.initializer)}
        for tensor in model.graph.initializer:
            tensor.name = names[tensor.name]
        for node in model.graph.node:
            node.input[:] = [names.get(name, name) for name in node.input]

    assert stapes.load(edited(STREAMING, tmp_path / "model", "encoder.onnx", anonymize)).info.fallback_reason is None


def test_a_cpu_without_avx2_or_neon_runs_on_onnxruntime(monkeypatch):
    monkeypatch.setenv("STAPES_INSTRUCTION_SET", "portable")
    recognizer = stapes.load(STREAMING)
    assert (recognizer.info.engine, recognizer.info.precision) == ("onnxruntime", "int8")
    assert "AVX2 or NEON" in recognizer.info.fallback_reason
    assert recognizer.transcribe(clips()[0].path).text == clips()[0].text.upper()


def test_every_published_decoder_and_joiner_is_compiled(test_data, tmp_path):
    joiners = sorted((test_data / "models").glob("*/joiner*.onnx"))
    assert len(joiners) >= 6
    for joiner in joiners:
        (decoder,) = joiner.parent.glob("decoder*.onnx")
        compiled = prepare_head(Store(tmp_path), decoder, joiner, int8="int8" in joiner.name)
        assert compiled["output"]["n_inputs"] == 320


def unpacked(name, test_data, folder):
    with tarfile.open(test_data / f"standins/{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / name


@needs_simd
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_icefalls_own_offline_export_is_fused(test_data, tmp_path, precision):
    info = stapes.load(unpacked("icefall-offline", test_data, tmp_path), precision=precision, threads=1).info
    assert (info.engine.split()[0], info.precision, info.fallback_reason) == ("fused", precision, None)


@needs_simd
def test_icefalls_own_first_generation_export_streams_on_onnxruntime(test_data, tmp_path):
    folder = unpacked("icefall-streaming-v1", test_data, tmp_path)
    # In int8 the compiled joiner rounds otherwise, and with random weights any difference changes the tokens.
    recognizer, untouched = (stapes.load(folder, precision="float32", threads=1, accelerate=on) for on in (True, False))
    assert (recognizer.info.engine, recognizer.info.streaming) == ("onnxruntime", True)
    assert "first-generation" in recognizer.info.fallback_reason
    assert recognizer.transcribe(clips()[0].path).text == untouched.transcribe(clips()[0].path).text != ""
