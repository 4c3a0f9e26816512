"""Splitting Canary's decoder by dataflow.

As published, it remembers hidden states, and at every step projects them and the encoder's states to keys and values
again. The split gives two graphs that compute the same for one unpadded clip:

    cross: encoder_embeddings -> projected.N, which the step takes as cross.N
    step:  input_ids, position, cross.N, past.N -> logits, present.N

Only attention is replaced. Everything else, quantised or not, stays as the exporter wrote it.
"""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.editing import (
    MICROSOFT,
    Builder,
    dependants,
    head_shape,
    made_by,
    replace,
    sole_user,
    without_scale,
)
from stapes.onnx.splitting import attend_from_all_beams, with_outputs


@dataclass(frozen=True, slots=True)
class _Attention:
    """One attention, between values of shape `[batch, positions, heads * head_size]`."""

    query: ir.Value
    key: ir.Value
    value: ir.Value
    result: ir.Value
    n_heads: int
    head_size: int
    scale: float


def split_decoder(model: ir.Model) -> tuple[ir.Model, ir.Model]:
    """Return the cross and step graphs. `model` is used up."""
    graph = model.graph
    inputs = {value.name: value for value in graph.inputs}
    tokens, history = inputs["input_ids"], inputs["decoder_mems"]
    attentions = [_attention_around(node) for node in graph if node.op_type == "Softmax"]
    from_tokens = dependants(graph, [tokens], through_shapes=False)
    _drop_history(graph, dependants(graph, [history], through_shapes=False) - from_tokens)

    rewriter = _Rewriter(graph, tokens)
    rewriter.restate_shape(history)
    for attention in reversed(attentions):  # Backwards, since a later one may read what an earlier one gives.
        fused = rewriter.cached(attention) if attention.key in from_tokens else rewriter.hoisted(attention)
        replace(attention.result, fused)

    cross = with_outputs(model, rewriter.cross_names)
    step = with_outputs(model, ["logits", *rewriter.present_names])
    for value in step.graph.inputs:
        if value.name in ("decoder_mems", "encoder_embeddings", "encoder_mask"):
            raise CannotAccelerateError(f"the decoder reads {value.name} outside its attention")
    return cross, step


def _drop_history(graph: ir.Graph, from_history: set[ir.Value]) -> None:
    """Where earlier states are joined to the new ones, go on with the new ones alone."""
    for node in graph:
        match node.op_type, node.inputs:
            case "Concat", [earlier, ir.Value() as new] if earlier in from_history and new not in from_history:
                replace(node.outputs[0], new)
        for value in node.outputs:
            if not value.is_graph_output():
                value.shape = None  # What the exporter noted counts the history in.


class _Rewriter:
    """Adds the fused attentions and the ports that they need."""

    def __init__(self, graph: ir.Graph, tokens: ir.Value) -> None:
        self.cross_names: list[str] = []
        self.present_names: list[str] = []
        self._build = build = Builder(graph)
        self._position = build.input("position", np.int64, 1)
        shape = build.op("Shape", tokens)
        self._n_beams = build.op("Gather", shape, [0])
        total = build.op("Cast", build.op("Add", self._position, build.op("Gather", shape, [1])), to=ir.DataType.INT32)
        self._last_positions = build.op("Expand", build.op("Sub", total, np.int32(1)), self._n_beams)
        self._total = build.op("Squeeze", total)

    def restate_shape(self, history: ir.Value) -> None:
        """The graph takes its position from the history's shape, so answer that from the new input."""
        assert history.shape is not None
        slots, _, _, width = history.shape
        shape = self._build.op("Concat", np.array([slots]), self._n_beams, self._position, np.array([width]), axis=0)
        for node in history.consumers():
            if node.op_type == "Shape":
                start, end = node.attributes.get_int("start", 0), node.attributes.get_int("end", 4)
                replace(node.outputs[0], self._build.op("Slice", shape, [start], [end]))

    def cached(self, attention: _Attention) -> ir.Value:
        heads, first = attention.n_heads, len(self.present_names)
        shape = "beams", heads, "capacity", attention.head_size
        pasts = [self._build.input(f"past.{index}", np.float32, *shape) for index in (first, first + 1)]
        result, *presents = self._build.ops(
            3,
            "GroupQueryAttention",
            *(attention.query, attention.key, attention.value, *pasts, self._last_positions, self._total),
            domain=MICROSOFT,
            num_heads=heads,
            kv_num_heads=heads,
            scale=attention.scale,
        )
        for present in presents:
            self.present_names.append(f"present.{len(self.present_names)}")
            self._build.output(self.present_names[-1], present)
        return result

    def hoisted(self, attention: _Attention) -> ir.Value:
        build, heads, size = self._build, attention.n_heads, attention.head_size
        fed = []
        for projected in (attention.key, attention.value):
            by_head = build.op("Transpose", build.op("Reshape", projected, [1, -1, heads, size]), perm=[0, 2, 1, 3])
            fed.append(build.input(f"cross.{len(self.cross_names)}", np.float32, 1, heads, "frames", size))
            self.cross_names.append(f"projected.{len(self.cross_names)}")
            build.output(self.cross_names[-1], by_head)
        return attend_from_all_beams(build, attention.query, fed[0], fed[1], num_heads=heads, scale=attention.scale)


def _attention_around(softmax: ir.Node) -> _Attention:
    """Read `merge(softmax(heads(q) @ heads(k) + mask) @ heads(v))`. The mask only hides the future and padding."""
    masked = made_by(softmax.inputs[0], "Add")
    scaled = [_before_scaling(operand) for operand in (masked.inputs if masked else softmax.inputs)]
    product, scale = next(((node, scale) for node, scale in scaled if node.op_type == "MatMul"), (None, 0))
    weighted = sole_user(softmax.outputs[0], "MatMul")
    transposed = weighted and sole_user(weighted.outputs[0], "Transpose")
    merged = transposed and sole_user(transposed.outputs[0], "Reshape")
    if product is None or weighted is None or merged is None:
        raise CannotAccelerateError("the decoder's attention is not built like NeMo's")
    (query, query_scale), (key, key_scale), (value, _) = map(_before_scaling, [*product.inputs, weighted.inputs[1]])
    if not (heads := head_shape(query)):
        raise CannotAccelerateError("the decoder does not state how many heads its attention has")
    scale *= query_scale * key_scale
    return _Attention(_unsplit(query), _unsplit(key), _unsplit(value), merged.outputs[0], *heads, scale)


def _before_scaling(value: ir.Value | None) -> tuple[ir.Node, float]:
    """Go back through transposes and constant factors, to the node before them. Return it and their product."""
    scale = 1.0
    while value is not None and (node := value.producer()) is not None:
        unscaled, factor = without_scale(value)
        if unscaled is not value:
            value, scale = unscaled, scale * factor
        elif node.op_type == "Transpose":
            value = node.inputs[0]
        else:
            return node, scale
    raise CannotAccelerateError("the decoder's attention is not built like NeMo's")


def _unsplit(split: ir.Node) -> ir.Value:
    if split.op_type != "Reshape" or split.inputs[0] is None:
        raise CannotAccelerateError("the decoder's attention does not split its heads as NeMo's does")
    return split.inputs[0]
