"""A small Parakeet in NeMo's two ONNX layouts: the Canary miniature's encoder, under a random TDT head."""

import json
import string

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from reference.nemo_search import Transducer
from support import MINIATURES

PIECES = ["<unk>", *string.ascii_lowercase, *(f"▁{letter}" for letter in "abcdeist"), "<blk>"]
SIZE = 24
STATES = {"input_states_1": [2, "batch", SIZE], "input_states_2": [2, "batch", SIZE]}


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def add(self, operator, *inputs, outputs=None, **attributes):
        """An array among the inputs becomes a constant. Return the name of the first output."""
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        outputs = outputs or [f"value_{len(self.nodes)}"]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def linear(self, x, weights, bias, outputs=None):
        return self.add("Add", self.add("MatMul", x, weights), bias, outputs=outputs)

    def save(self, file, inputs, outputs):
        def ports(shapes):
            kinds = dict.fromkeys(("targets", "target_length", "prednet_lengths"), TensorProto.INT32)
            return [helper.make_tensor_value_info(n, kinds.get(n, TensorProto.FLOAT), s) for n, s in shapes.items()]

        graph = helper.make_graph(self.nodes, file.stem, ports(inputs), ports(outputs), self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), file)


def add_predictor(graph, head, output):
    def gates(array):
        """ONNX has the output gate second."""
        return np.concatenate([np.split(array.T, 4)[index] for index in (0, 3, 1, 2)])[None]

    x = graph.add("Transpose", graph.add("Gather", head.embedding, "targets"), perm=[1, 0, 2])
    for index, layer in enumerate(head.layers):
        weights, biases = ([gates(layer[name][part]) for name in ("input", "recurrent")] for part in (0, 1))
        states = [graph.add("Slice", name, [index], [index + 1], [0]) for name in STATES]
        made = [f"{name}_{index}" for name in ("y", "h", "c")]
        y = graph.add("LSTM", x, *weights, np.hstack(biases), "", *states, outputs=made, hidden_size=SIZE)
        x = graph.add("Squeeze", y, [1])
    graph.add("Transpose", x, perm=[1, 2, 0], outputs=[output])
    graph.add("Identity", "target_length", outputs=["prednet_lengths"])
    graph.add("Concat", "h_0", "h_1", axis=0, outputs=["output_states_1"])
    graph.add("Concat", "c_0", "c_1", axis=0, outputs=["output_states_2"])


def add_joiner(graph, head):
    frames = graph.linear(graph.add("Transpose", "encoder_outputs", perm=[0, 2, 1]), *head.frame_projection)
    predicted = graph.linear(graph.add("Transpose", "decoder_outputs", perm=[0, 2, 1]), *head.prediction_projection)
    hidden = graph.add("Add", graph.add("Unsqueeze", frames, [2]), graph.add("Unsqueeze", predicted, [1]))
    graph.linear(graph.add("Relu", hidden), *head.output, outputs=["outputs"])


def encoder():
    """Canary's, up to its projection, and its width."""
    model = onnx.load(MINIATURES / "canary/encoder-model.onnx")
    makers = {name: node for node in model.graph.node for name in node.output}
    product = next(makers[name] for name in makers["encoder_embeddings"].input if name in makers)
    width = next(tensor.dims[0] for tensor in model.graph.initializer if tensor.name == product.input[1])
    ending = Graph()
    ending.add("Transpose", product.input[0], perm=[0, 2, 1], outputs=["outputs"])
    mask = ending.add("Cast", "encoder_mask", to=TensorProto.INT64)
    ending.add("ReduceSum", mask, [1], keepdims=0, outputs=["encoded_lengths"])
    model.graph.node.extend(ending.nodes)
    model.graph.initializer.extend(ending.constants)
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("outputs", TensorProto.FLOAT, ["batch", width, "frames"]))
    model.graph.output.append(helper.make_tensor_value_info("encoded_lengths", TensorProto.INT64, ["batch"]))
    return model, width


def write_exports(onnx_asr, sherpa):
    model, width = encoder()
    head = Transducer(0, width, SIZE, len(PIECES), [0, 1, 2, 3, 4], blank_lead=2)
    head.embedding[head.blank], head.output[1][0] = 0, -30  # NeMo pads with the blank, and seldom says <unk>.
    tokens = {"targets": ["batch", "tokens"], "target_length": ["batch"], **STATES}
    states = {"prednet_lengths": ["batch"], **{name.replace("input", "output"): STATES[name] for name in STATES}}
    frames, predictions = {"encoder_outputs": ["batch", width, "frames"]}, ["batch", SIZE, "tokens"]
    logits = {"outputs": ["batch", "frames", "tokens", len(PIECES) + 5]}
    predictor, joiner, both = Graph(), Graph(), Graph()
    add_predictor(predictor, head, "outputs")
    add_predictor(both, head, "decoder_outputs")
    add_joiner(joiner, head)
    add_joiner(both, head)
    predictor.save(sherpa / "decoder.onnx", tokens, {"outputs": predictions} | states)
    joiner.save(sherpa / "joiner.onnx", frames | {"decoder_outputs": predictions}, logits)
    both.save(onnx_asr / "decoder_joint-model.onnx", frames | tokens, logits | states)
    for file in (onnx_asr / "encoder-model.onnx", sherpa / "encoder.onnx"):
        onnx.save(model, file)
    for file in (onnx_asr / "vocab.txt", sherpa / "tokens.txt"):
        file.write_text("".join(f"{piece} {token}\n" for token, piece in enumerate(PIECES)), encoding="utf-8")
    config = {"model_type": "nemo-conformer-tdt", "features_size": 128, "subsampling_factor": 8}
    (onnx_asr / "config.json").write_text(json.dumps(config))
