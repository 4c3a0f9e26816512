"""Running the Conformer's convolution module on [batch, time, channels], like the rest of the layer.

The export transposes to channels first and back. Without that, a pointwise convolution is a matrix product, which is
faster and can be quantised, and the depthwise one goes in two dimensions, for which onnxruntime has a vector kernel.
"""

import numpy as np
import onnx_ir as ir

from stapes.onnx.editing import Builder, constant, evaluate, made_by, replace

_SWAP = (0, 2, 1)


def keep_channels_last(graph: ir.Graph) -> int:
    """Give the nodes between two transpositions twins that need neither. Return how many stretches were replaced."""
    build = Builder(graph)
    twins: dict[ir.Value | None, ir.Value] = {}
    n_modules = 0
    for node in list(graph):
        if node.op_type == "Transpose" and tuple(node.attributes.get_ints("perm", ())) == _SWAP:
            if node.inputs[0] in twins:
                replace(node.outputs[0], twins[node.inputs[0]])
                n_modules += 1
            elif node.inputs[0] is not None:
                twins[node.outputs[0]] = node.inputs[0]
        else:
            twins.update(zip(node.outputs, _twin(build, node, twins), strict=False))
    return n_modules


def _twin(build: Builder, node: ir.Node, twins: dict[ir.Value | None, ir.Value]) -> list[ir.Value]:
    if node.op_type == "Conv":
        source, padding = _before_padding(node)
        return _convolution(build, node, twins[source], padding) if source in twins else []
    if not node.inputs or node.inputs[0] not in twins:
        return []
    if node.op_type in ("Sigmoid", "Mul") and all(value in twins for value in node.inputs):
        return [build.op(node.op_type, *(twins[value] for value in node.inputs))]
    if node.op_type == "Split" and node.attributes.get_int("axis") in (1, -2):
        attributes = {**node.attributes, "axis": 2}
        return build.ops(len(node.outputs), "Split", twins[node.inputs[0]], *node.inputs[1:], **attributes)  # type: ignore[arg-type]
    return []


def _before_padding(convolution: ir.Node) -> tuple[ir.Value | None, list[int]]:
    """A convolution's input and the zeros put at each end of it, which some exporters leave to a node of its own."""
    padding = list(convolution.attributes.get_ints("pads", (0, 0)))
    pad = made_by(convolution.inputs[0], "Pad")
    if pad and not any(pad.inputs[2:]) and pad.attributes.get_string("mode", "constant") == "constant":
        sizes = evaluate(pad.inputs[1])
        if sizes is not None and sizes.shape == (6,) and not sizes[[0, 1, 3, 4]].any():
            return pad.inputs[0], (sizes[[2, 5]] + padding).tolist()
    return convolution.inputs[0], padding


def _convolution(build: Builder, node: ir.Node, frames: ir.Value, padding: list[int]) -> list[ir.Value]:
    weights, bias = constant(node.inputs[1]), node.inputs[2:]
    steps = [*node.attributes.get_ints("strides", ()), *node.attributes.get_ints("dilations", ())]
    automatic = node.attributes.get_string("auto_pad", "NOTSET") != "NOTSET"
    if weights is None or weights.ndim != 3 or automatic or any(step != 1 for step in steps):
        return []
    groups = node.attributes.get_int("group", 1)
    if groups == 1 and weights.shape[2] == 1 and not any(padding):
        product = build.op("MatMul", frames, weights[:, :, 0].T)
        return [build.op("Add", product, *bias) if any(bias) else product]
    image = build.op("Transpose", build.op("Unsqueeze", frames, [1]), perm=[0, 3, 1, 2])
    pads = [0, padding[0], 0, padding[1]]
    image = build.op("Conv", image, np.expand_dims(weights, 2), *bias, group=groups, pads=pads)
    return [build.op("Squeeze", build.op("Transpose", image, perm=[0, 2, 3, 1]), [1])]
