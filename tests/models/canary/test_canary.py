"""Canary against references and on odd files. What the miniature hears is in test_canary_words.py."""

import shutil

import numpy as np
import onnx
import onnx_asr
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic
from variations import edited, swap_operator

import stapes
from stapes.errors import ArgumentError, ModelError, ModelNotFoundError
from stapes.models.canary.files import claims, select_files
from stapes.models.seq2seq.nemo import features_of
from stapes.nn import instruction_set
from stapes.protocols import LoadSettings
from stapes.search.seq2seq.options import AttentionOptions
from stapes.search.seq2seq.search import Rules
from stapes.sources.folder import Folder

from reference.attention_search import beam_search
from reference.canary import PlainLoop
from support import MINIATURES, RATE, clips

CANARY = MINIATURES / "canary"
SPEECH = clips()[0].samples
FUSED = f"fused ({instruction_set()})"
EXPORTS = ["miniature", *(pytest.param(name, marks=pytest.mark.standins) for name in ("canary", "canary-dynamo"))]


@pytest.fixture(params=EXPORTS)
def export(request):
    return CANARY if request.param == "miniature" else request.getfixturevalue("standins") / request.param


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(CANARY, tmp_path / "canary")


def tokens_of(asr, samples=SPEECH, **arguments):
    (segment,) = asr.transcribe(samples, sample_rate=RATE, language="en", **arguments).segments
    return segment.tokens


def ids_of(asr, **arguments):
    return [token.id for token in tokens_of(asr, **arguments)]


def test_the_ten_token_prefix_gives_onnx_asrs_tokens(export):
    expected = onnx_asr.load_model("nemo-conformer-aed", export).with_timestamps().recognize(SPEECH.copy())
    asr = stapes.load(export, threads=1)
    assert (asr.info.precision, asr.info.engine, asr.info.fallback_reason) == ("float32", FUSED, None)
    tokens = tokens_of(asr, options=AttentionOptions(prefix="onnx-asr"))
    assert [token.text for token in tokens] == expected.tokens
    assert [token.logprob for token in tokens] == pytest.approx(expected.logprobs, abs=0.01)


def test_beam_search_equals_a_plain_search_on_the_untouched_graphs(export):
    plain = PlainLoop(export)
    engines = [stapes.load(export, threads=1, accelerate=accelerate) for accelerate in (True, False)]
    rules = Rules(plain.ids["<|endoftext|>"], len(plain.prompt), 60, 60)
    # Speech played backwards leaves the model in doubt, so that beams overtake each other.
    for samples in [SPEECH, SPEECH[::-1].copy()][: 2 if export == CANARY else 1]:
        expected = beam_search(plain.listen(features_of(samples, 128)), rules, 4, AttentionOptions())
        for asr in engines:
            tokens = tokens_of(asr, samples, beam_size=4)
            assert tuple(token.id for token in tokens) == expected.tokens
            assert [token.logprob for token in tokens] == pytest.approx(expected.logprobs, abs=1e-3)


def test_a_clip_under_a_second_is_centred_in_silence():
    padded = np.concatenate([np.zeros(4000, np.float32), SPEECH[4000:12000], np.zeros(4000, np.float32)])
    assert np.array_equal(features_of(SPEECH[4000:12000], 128, shortest=1), features_of(padded, 128))


def test_the_published_int8_files_alone_are_fused_too(copy):
    for file in list(copy.glob("*.onnx")):
        quantize_dynamic(file, file.with_suffix(".int8.onnx"), weight_type=QuantType.QUInt8)
        file.unlink()
    asr = stapes.load(copy, threads=1)
    assert (asr.info.precision, asr.info.engine, asr.info.fallback_reason) == ("int8", FUSED, None)
    assert ids_of(asr, beam_size=2) == ids_of(stapes.load(copy, threads=1, accelerate=False), beam_size=2)


def forget_late_frames(model):
    """A decoder that differs from the engine's only on the longest pieces."""
    bounds = {"start": 0, "end": 448, "axis": 1}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array([n]), key) for key, n in bounds.items())
    for name in ("encoder_embeddings", "encoder_mask"):
        for node in model.graph.node:
            node.input[:] = [f"early_{name}" if value == name else value for value in node.input]
        model.graph.node.insert(0, onnx.helper.make_node("Slice", [name, *bounds], [f"early_{name}"]))


@pytest.mark.parametrize(
    ("file", "edit", "reason"),
    [
        ("encoder-model.onnx", swap_operator("Sigmoid", "HardSigmoid"), "encoder at 9 frames differs"),
        ("decoder-model.onnx", swap_operator("Relu", "LeakyRelu"), "decoder at 1 s differs"),
        ("decoder-model.onnx", forget_late_frames, "decoder at 39 s differs"),
    ],
)
def test_a_network_that_is_nearly_the_same_runs_untouched(tmp_path, file, edit, reason):
    folder = edited(CANARY, tmp_path / "model", file, edit)
    asr = stapes.load(folder, threads=1)
    assert (asr.info.engine, reason in asr.info.fallback_reason) == ("onnxruntime", True)
    assert ids_of(asr) == ids_of(stapes.load(CANARY, threads=1))


def test_a_table_of_positions_is_taken_from_the_graph(tmp_path):
    def reverse_distances(model):
        tensors = [*model.graph.initializer, *(item.t for node in model.graph.node for item in node.attribute)]
        (table,) = (tensor for tensor in tensors if tensor.dims[:2] == [1, 1279])
        table.raw_data = onnx.numpy_helper.to_array(table)[:, ::-1].tobytes()

    folder = edited(CANARY, tmp_path / "model", "encoder-model.onnx", reverse_distances)
    assert stapes.load(folder, threads=1).info.engine == FUSED


def test_rounding_hides_no_fault_from_the_check(tmp_path):
    folder = edited(CANARY, tmp_path / "model", "decoder-model.onnx", swap_operator("Relu", "LeakyRelu"))
    with pytest.raises(ModelError, match=r"differs.*precision='float32'"):
        stapes.load(folder, threads=1, precision="int8")


class TestFiles:
    FLOAT32 = ("encoder-model.onnx", "decoder-model.onnx", "vocab.txt")
    INT8 = ("encoder-model.int8.onnx", "decoder-model.int8.onnx", "vocab.txt")

    @pytest.mark.parametrize(
        ("names", "settings", "expected"),
        [
            (FLOAT32 + INT8, {}, FLOAT32),
            (FLOAT32 + INT8, {"precision": "int8"}, FLOAT32),
            (FLOAT32 + INT8, {"precision": "int8", "accelerate": False}, INT8),
            (INT8, {}, INT8),
            ((*FLOAT32, "encoder-model.onnx.data"), {}, (*FLOAT32, "encoder-model.onnx.data")),
        ],
    )
    def test_which_are_chosen(self, names, settings, expected):
        assert sorted(select_files(names, LoadSettings(**settings))) == sorted(expected)

    @pytest.mark.parametrize(
        ("names", "settings"),
        [
            (INT8, {"precision": "float32"}),
            (FLOAT32, {"precision": "int8", "accelerate": False}),
            (INT8, {"variant": "q4"}),
        ],
    )
    def test_what_they_cannot_give_raises(self, names, settings):
        with pytest.raises(ArgumentError, match="Canary"):
            select_files(names, LoadSettings(**settings))

    def test_a_transducer_whose_encoder_is_named_alike_is_not_claimed(self, tmp_path):
        (tmp_path / "config.json").write_text('{"model_type": "nemo-conformer-tdt"}')
        assert not claims(Folder(tmp_path, ("config.json", "encoder-model.onnx", "decoder_joint-model.onnx")))

    def test_a_missing_one_is_named(self):
        with pytest.raises(ModelNotFoundError, match=r"decoder-model\.onnx"):
            select_files(["encoder-model.onnx", *self.INT8], LoadSettings())

    @pytest.mark.parametrize(
        ("name", "spoil"),
        [
            ("encoder-model.onnx", lambda content: content[: len(content) // 2]),
            ("encoder-model.onnx", lambda content: (CANARY / "decoder-model.onnx").read_bytes()),
            ("decoder-model.onnx", lambda content: (CANARY / "encoder-model.onnx").read_bytes()),
            ("vocab.txt", lambda content: b"\n".join(content.splitlines()[:-9])),
            ("config.json", lambda content: b'{"max_sequence_length": "long"}'),
        ],
    )
    def test_a_wrong_one_is_named(self, copy, name, spoil):
        (copy / name).write_bytes(spoil((copy / name).read_bytes()))
        with pytest.raises(ModelError, match=name):
            stapes.load(copy, threads=1, accelerate=name == "encoder-model.onnx")

    def test_an_edited_vocabulary_gives_the_same_text(self, copy):
        lines = (copy / "vocab.txt").read_text(encoding="utf-8").splitlines()
        (copy / "vocab.txt").write_text("\r\n".join([*lines, "", f"<blk> {len(lines)}"]), "utf-8-sig", newline="")
        edited, clean = (stapes.load(folder, threads=1, accelerate=False) for folder in (copy, CANARY))
        assert tokens_of(edited) == tokens_of(clean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"language": None}, "cannot detect the language"),
        ({"language": "Italian"}, "'it'"),
        ({"language": "de", "translate_to": "fr"}, "translates 'de' only to en"),
        ({"hotwords": ["stapes"]}, "no hotwords"),
        ({"word_times": True}, "when each word"),
        ({"beam_size": 33}, "beam_size"),
        ({"options": {"max_tokens": 3}}, "AttentionOptions"),
    ],
)
def test_what_it_cannot_do_raises(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        stapes.load(CANARY, threads=1).stream(**{"language": "en", **arguments})
