"""Finding the predictor's and joiner's weights in NeMo's exports, which hold both in one graph or in two."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from stapes.nn.packing import pack
from stapes.onnx.dataflow import Dataflow, Layers, signal_from
from stapes.onnx.layers import Embedding, Linear, Lstm
from stapes.onnx.reading import read_graph
from stapes.protocols import Tree


def read_head(files: Sequence[Path], *, int8: bool) -> Tree:
    """The packed weights of an `LstmHead`, all but its durations. The last graph holds the joiner."""
    graphs = [read_graph(file).graph for file in files]
    found = (Dataflow(graph, None, [Embedding, Lstm, Linear]).layers().remaining for graph in graphs)
    layers, from_frames = Layers(chain(*found)), signal_from(graphs[-1], ["encoder_outputs"])
    head: Tree = {"embedding": layers.take(Embedding).read()}
    lstms = [layers.take(Lstm).read() for _ in range(layers.count(Lstm))]
    head["layers"] = [{name: pack(**linear, int8=int8) for name, linear in lstm.items()} for lstm in lstms]
    linears = {
        "frame_projection": layers.take(Linear, lambda linear: linear.node.outputs[0] in from_frames),
        "prediction_projection": layers.take(Linear),
        "output": layers.take(Linear),
    }
    layers.finish()
    return head | {name: pack(**linear.read(), int8=int8) for name, linear in linears.items()}
