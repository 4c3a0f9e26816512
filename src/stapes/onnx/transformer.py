"""A transformer's modules as NeMo exports them: attention, with or without relative positions, and feed-forward."""

from dataclasses import dataclass
from typing import Self

import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.dataflow import Dataflow, Layer, Layers, made_by, upstream
from stapes.onnx.layers import INTEGER_PRODUCTS, PRODUCTS, LayerNorm, Linear
from stapes.onnx.reading import operands
from stapes.protocols import Floats, Tree

_UNKNOWN = "the graph's attention is not built like NeMo's"


@dataclass(eq=False)
class Attention(Layer):
    """Its node weighs the values. It includes the projections of the queries, keys and values, but not that after."""

    by_content: ir.Node
    """The product of queries and keys."""
    by_position: ir.Node | None
    """The product of queries and projected distances."""

    @classmethod
    def at(cls, flow: Dataflow, node: ir.Node) -> Self | None:
        if node.op_type not in PRODUCTS or not flow.signal.issuperset(node.inputs[:2]):
            return None
        softmax = next((step for step in flow.steps_before(node.inputs[0]) if step.op_type == "Softmax"), None)
        if softmax is None:
            return None
        products = {product.inputs[1] in flow.signal: product for product in _products_before(flow, softmax)}
        return cls(flow, node, products[True], products.get(False)) if True in products else None

    @property
    def previous(self) -> Layer | None:
        return self._projection(self.by_content.inputs[0]).previous

    def read(self) -> Tree:
        inputs = {"query": self.by_content.inputs[0], "key": self.by_content.inputs[1], "value": self.node.inputs[1]}
        weights = {name: self._projection(value).read() for name, value in inputs.items()}
        if self.by_position:
            weights["position"] = self._position_projection().read()
            weights["bias_u"], weights["bias_v"] = map(self._query_bias, (self.by_content, self.by_position))
        return weights

    def distances(self) -> Floats | None:
        """The table of [distance, width] whose middle rows are projected, unless the graph computes them."""
        window = upstream(self._position_projection().node.inputs[0], "Slice")
        table = self.flow.optional_input(window, 0) if window else None
        return None if table is None else table.reshape(-1, table.shape[-1])

    def n_heads(self, width: int) -> int:
        """From the shape, [batch, time, heads, size], that the queries are given. Either number may be left open."""
        split = self._step_of_queries(self.by_content, "Reshape")
        joined = made_by(split.inputs[1], "Concat")
        sizes: list[int] = []
        for part in joined.inputs if joined else split.inputs[1:]:
            sizes += self.flow.constant(part).tolist() if self.flow.is_constant(part) else [-1]
        if len(sizes) < 3 or max(sizes[-2:]) < 1:
            raise CannotAccelerateError("the graph does not state how many heads its attention has")
        return sizes[-2] if sizes[-2] > 0 else width // sizes[-1]

    def _projection(self, value: ir.Value | None) -> Linear:
        return _require_linear(self.flow.layer_before(value))

    def _position_projection(self) -> Linear:
        product = self.by_position and upstream(self.by_position.inputs[1], *PRODUCTS, *INTEGER_PRODUCTS)
        return _require_linear(Linear.at(self.flow, product) if product else None)

    def _query_bias(self, product: ir.Node) -> Floats:
        bias = self.flow.constant_operand(self._step_of_queries(product, "Add"))
        if bias is None or bias.ndim < 2:
            raise CannotAccelerateError(_UNKNOWN)
        return bias.reshape(-1, bias.shape[-1])

    def _step_of_queries(self, product: ir.Node, op_type: str) -> ir.Node:
        for step in self.flow.steps_before(product.inputs[0]):
            if step.op_type == op_type:
                return step
        raise CannotAccelerateError(_UNKNOWN)


def read_attention(layers: Layers) -> Tree:
    """The next attention module, whether its norm comes before or after it."""
    return {"norm": layers.take(LayerNorm).read(), **layers.take(Attention).read(), "out": layers.take(Linear).read()}


def read_feed_forward(layers: Layers) -> Tree:
    return {"norm": layers.take(LayerNorm).read(), "in": layers.take(Linear).read(), "out": layers.take(Linear).read()}


def _products_before(flow: Dataflow, softmax: ir.Node) -> list[ir.Node]:
    """Those whose results are shifted, scaled, masked and summed into the scores."""
    products, pending = [], [softmax]
    seen: set[ir.Node | None] = set()
    while pending:
        node = pending.pop()
        if node.op_type in PRODUCTS:
            products.append(node)
            continue
        sources = {value.producer() for value in operands(node) if value in flow.signal} - seen
        seen |= sources
        pending += filter(None, sources)
    return products


def _require_linear(layer: Layer | None) -> Linear:
    if not isinstance(layer, Linear):
        raise CannotAccelerateError(_UNKNOWN)
    return layer
