"""Running any part of an untouched graph, a few layers at a time, so that its weights are never all in memory."""

from collections.abc import Iterator, Mapping, Sequence

import onnx
import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.reading import Array, operands, stored_array
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings

_STAGE_BYTES = 64 << 20
_IR_VERSION = 10  # Any supported onnxruntime reads it.


def compute(wanted: Sequence[ir.Value], feeds: Sequence[Mapping[str, Array]] = ({},)) -> list[list[Array]]:
    """The `wanted` values for each of the `feeds`, which give the graph's inputs by name."""
    nodes = _nodes_for(wanted)
    last_use = {value: node for node in nodes for value in operands(node)}
    known = [dict(feed) for feed in feeds]
    for stage in _stages(nodes):
        inside = set(stage)
        read = dict.fromkeys(value for node in stage for value in operands(node))
        inputs = [value for value in read if value.producer() not in inside]
        made = (value for node in stage for value in node.outputs)
        outputs = [value for value in made if value in wanted or (value in last_use and last_use[value] not in inside)]
        _run_stage(stage, inputs, [str(value.name) for value in outputs], known)
        spent = {value.name for value in inputs if last_use[value] in inside and value not in wanted}
        known = [{name: array for name, array in arrays.items() if name not in spent} for arrays in known]
    return [[arrays[str(value.name)] for value in wanted] for arrays in known]


def _nodes_for(wanted: Sequence[ir.Value]) -> list[ir.Node]:
    """Depth first, so that a step that only lays out a weight comes just before the step that uses it."""
    ordered: dict[ir.Node, None] = {}
    seen = set()
    stack = [(value.producer(), False) for value in wanted]
    while stack:
        node, ready = stack.pop()
        if node is not None and ready:
            ordered[node] = None
        elif node is not None and node not in seen:
            seen.add(node)
            stack += [(node, True), *((value.producer(), False) for value in reversed(operands(node)))]
    return list(ordered)


def _stages(nodes: Sequence[ir.Node]) -> Iterator[list[ir.Node]]:
    stage: list[ir.Node] = []
    size = 0
    for node in nodes:
        stage.append(node)
        size += sum(value.const_value.nbytes for value in operands(node) if value.const_value is not None)
        if size > _STAGE_BYTES or node is nodes[-1]:
            yield stage
            stage, size = [], 0


def _run_stage(nodes: list[ir.Node], inputs: list[ir.Value], outputs: list[str], known: list[dict[str, Array]]) -> None:
    """Add the `outputs` to what is `known`. Weights are fed like inputs, so that onnxruntime makes no copy of them."""
    weights = {str(value.name): array for value in inputs if (array := stored_array(value)) is not None}
    names = [str(value.name) for value in inputs if value.name not in weights]
    if missing := [name for name in names if name not in known[0]]:
        raise CannotAccelerateError(f"the graph has an unknown input, {missing[0]}")
    feeds = [weights | {name: arrays[name] for name in names} for arrays in known]
    session = Session(_serialize(nodes, feeds[0], outputs), LoadSettings(), optimize=False)
    for arrays, feed in zip(known, feeds, strict=True):
        # Copied, since an output keeps all of its session's memory alive.
        arrays.update(zip(outputs, (array.copy() for array in session.run(feed)), strict=True))


def _serialize(nodes: list[ir.Node], feed: Mapping[str, Array], outputs: list[str]) -> bytes:
    helper, whole = onnx.helper, nodes[0].graph
    assert whole is not None
    graph = helper.make_graph(
        [ir.to_proto(node) for node in nodes],
        "stage",
        [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(feed[name].dtype), None) for name in feed],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in whole.opset_imports.items()]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString())
