"""The same network as other exporters' settings, quantisers and optimisers would have written it, and others."""

import shutil

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic


def varied(folder, copy, vary):
    """A copy of a model in which `vary` has written each float32 graph anew."""
    shutil.copytree(folder, copy, ignore=shutil.ignore_patterns("*.int8.onnx"))
    for graph in list(copy.glob("*.onnx")):
        vary(folder / graph.name, graph)
    return copy


def edited(source, folder, file, edit):
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.int8.onnx"))
    model = onnx.load(folder / file)
    edit(model)
    onnx.save(model, folder / file)
    return folder


def swap_operator(old, new):
    def edit(model):
        for node in model.graph.node:
            node.op_type = new if node.op_type == old else node.op_type

    return edit


def optimized(source, target):
    """At the highest level whose result is not tied to one processor."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 3
    onnxruntime.InferenceSession(source, options)


def slimmed(source, target):
    import onnxslim  # The checks of wheels and emulated CPUs use this module without it.

    onnx.save(onnxslim.slim(onnx.load(source)), target)


def quantized(source, target):
    quantize_dynamic(source, target, weight_type=QuantType.QUInt8)


def exported_otherwise(source, target):
    in_newer_opset(source, target)
    unfolded(target, target)
    branched(target, target)
    model = onnx.load(target)
    model.graph.node.reverse()  # onnxruntime takes them in any order.
    onnx.save(model, target)


def in_newer_opset(source, target):
    model = onnx.load(source)
    converted = onnx.version_converter.convert_version(model, 21)
    converted.ir_version = 10
    onnx.save(converted, target)


def unfolded(source, target):
    """As torch exports without constant folding, and with layer norms spelt out as they are before opset 17."""
    model = onnx.load(source)
    graph = _Graph(model)
    for node in list(model.graph.node):
        getattr(graph, f"unfold_{node.op_type.lower()}", graph.nodes.append)(node)
    used = sorted(graph.arrays.keys() & {name for node in graph.nodes for name in node.input})
    del model.graph.node[:], model.graph.initializer[:]
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(numpy_helper.from_array(graph.arrays[name], name) for name in used)
    onnx.save(model, target)


class _Graph:
    def __init__(self, model):
        self.nodes, self.opset = [], model.opset_import[0].version
        self.arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.random = np.random.default_rng(0)

    def constant(self, array):
        self.arrays[name := f"unfolded{len(self.arrays)}"] = array
        return name

    def op(self, op_type, *inputs, output=None, **attributes):
        names = [name if isinstance(name, str) else self.constant(np.asarray(name)) for name in inputs]
        self.nodes.append(helper.make_node(op_type, names, [output or f"step{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def unfold_matmul(self, node):
        if (weights := self.arrays.get(node.input[1])) is not None and weights.ndim == 2:
            node.input[1] = self.op("Transpose", weights.T)
        self.nodes.append(node)

    def unfold_conv(self, node):
        """Only a FastConformer's depthwise convolutions over time, of 9 taps, had a batch norm."""
        if self.opset < 17 or self.arrays[node.input[1]].shape[1:] != (1, 9):
            return self.nodes.append(node)
        filters, bias = (self.arrays[name] for name in node.input[1:])
        scale, shift, mean, variance = self.random.uniform(0.5, 2, (4, len(bias))).astype(np.float32)
        gain, result = scale / np.sqrt(variance + np.float32(1e-5)), node.output[0]
        node.input[1:] = self.constant(filters / gain[:, None, None]), self.constant((bias - shift) / gain + mean)
        node.output[0] = f"{result}.raw"
        self.nodes.append(node)
        return self.op("BatchNormalization", node.output[0], scale, shift, mean, variance, output=result)

    def unfold_layernormalization(self, node):
        x, scale, bias = node.input
        centred = self.op("Sub", x, self.mean(x))
        variance = self.mean(self.op("Pow", centred, np.float32(2)))
        normal = self.op("Div", centred, self.op("Sqrt", self.op("Add", variance, np.float32(1e-5))))
        self.op("Add", self.op("Mul", normal, scale), bias, output=node.output[0])

    def mean(self, x):
        return self.op("ReduceMean", x, axes=[-1]) if self.opset < 18 else self.op("ReduceMean", x, [-1])


def branched(source, target):
    """As a scripted model is exported, icefall's among them: the signal passes through the branches of an If."""
    model = onnx.load(source)
    index, node = next(step for step in enumerate(model.graph.node) if step[1].op_type in ("Softmax", "Relu", "Tanh"))
    branches = {
        f"{name}_branch": helper.make_graph(
            [helper.make_node("Identity", node.input, [name])],
            name,
            [],
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)],
        )
        for name in ("then", "else")
    }
    model.graph.initializer.append(numpy_helper.from_array(np.array(True), "condition"))
    node.input[0] = "branched"
    model.graph.node.insert(index, helper.make_node("If", ["condition"], ["branched"], **branches))
    onnx.save(model, target)
