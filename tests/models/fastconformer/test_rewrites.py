from collections import Counter

import numpy as np
import onnx_ir as ir
import pytest
from numpy.testing import assert_allclose

from stapes.errors import CannotAccelerateError
from stapes.models.fastconformer.rewrites import rewrite_fastconformer
from stapes.onnx.editing import Builder, save
from stapes.onnx.reading import read_graph
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings

from support import MINIATURES

CANARY = MINIATURES / "canary/encoder-model.onnx"
SORTFORMER = MINIATURES / "sortformer/sortformer.onnx"
USUAL_FRAMES = 20
AROUND_USUAL = [8 * USUAL_FRAMES - 3, 8 * USUAL_FRAMES, 8 * USUAL_FRAMES + 1]


def anonymous(file):
    """The graph with no names to go by but those of its inputs and outputs."""
    model = read_graph(file)
    for number, node in enumerate(model.graph):
        node.name = None
        for index, value in enumerate(node.outputs):
            value.name = value.name if value.is_graph_output() else f"{number}.{index}"
    for number, value in enumerate(list(model.graph.initializers.values())):
        value.name = f"w{number}"
    return model


def inputs_for(session, n_mels):
    random = np.random.default_rng(n_mels)
    if "audio_signal" in session.inputs:
        return {"audio_signal": random.standard_normal((1, 128, n_mels), np.float32), "length": np.array([n_mels])}
    width, n_cached = session.size_of("fifo", 2), n_mels // 1000 * 30
    inputs = {}
    for name, shape in {"chunk": (n_mels, 128), "spkcache": (n_cached, width), "fifo": (0, width)}.items():
        inputs |= {name: random.standard_normal((1, *shape), np.float32), f"{name}_lengths": np.array([shape[0]])}
    return inputs


def rewritten_operators(file, folder, lengths):
    """Check that the rewritten graph gives the same outputs at these lengths, and count its operators."""
    model = anonymous(file)
    rewrite_fastconformer(model, USUAL_FRAMES)
    save(model, folder / "rewritten.onnx")
    published, rewritten = (Session(graph, LoadSettings()) for graph in (file, folder / "rewritten.onnx"))
    assert (list(rewritten.inputs), list(rewritten.outputs)) == (list(published.inputs), list(published.outputs))
    for n_mels in lengths:
        inputs = inputs_for(published, n_mels)
        for actual, expected in zip(rewritten.run(inputs), published.run(inputs), strict=True):
            assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
    return Counter(node.op_type for node in model.graph)


def count(file, op_type):
    return sum(node.op_type == op_type for node in read_graph(file).graph)


@pytest.mark.parametrize(("file", "longest"), [(CANARY, 8 * 640), (SORTFORMER, 8 * 814)])
def test_a_miniature_is_exact_from_one_frame_to_its_last_position(file, longest, tmp_path):
    operators = rewritten_operators(file, tmp_path, [1, 8, 9, *AROUND_USUAL, longest])
    assert operators["MultiHeadAttention"] == count(file, "Softmax")
    assert operators["Conv"] == count(file, "Conv") - 2 * operators["If"] > 5  # A layer has two pointwise ones.
    assert not operators["Softmax"] + operators["Pad"] + operators["Tile"]


@pytest.mark.standins
@pytest.mark.parametrize(
    ("name", "n_fused"),
    [
        ("canary/encoder-model.onnx", 17),
        ("canary-dynamo/encoder-model.onnx", 17),
        ("canary/encoder-model.int8.onnx", 0),
        ("canary-dynamo/encoder-model.int8.onnx", 0),
        ("sortformer/diar_streaming_sortformer_4spk-v2.onnx", 35),
    ],
)
def test_full_size_graphs_from_both_exporters(standins, name, n_fused, tmp_path):
    operators = rewritten_operators(standins / name, tmp_path, [9, *AROUND_USUAL])
    assert (operators["MultiHeadAttention"], operators["Tile"]) == (n_fused, 0)


def test_a_comparison_of_the_signal_is_not_taken_for_a_mask():
    signal, length = ir.val("signal", ir.DataType.FLOAT, ["n"]), ir.val("length", ir.DataType.INT64, [1])
    graph = ir.Graph([signal, length], [], nodes=[], opset_imports={"": 17})
    op = Builder(graph).op
    graph.outputs.append(op("Where", op("Less", signal, op("Cast", length, to=1)), signal, 0.0))
    with pytest.raises(CannotAccelerateError, match="FastConformer"):
        rewrite_fastconformer(ir.Model(graph, ir_version=8), USUAL_FRAMES)
