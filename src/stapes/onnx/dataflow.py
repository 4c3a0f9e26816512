"""Finding a graph's learnt layers by what flows into what.

Only the inputs and outputs are known by name, for exporters and optimisers rename and reorder all else.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import onnx_ir as ir

from stapes.errors import CannotAccelerateError
from stapes.onnx.reading import Array, operands, stored_array
from stapes.onnx.running import compute


@dataclass(eq=False)
class Layer:
    """A step with learnt weights, which stay in the file until they are read."""

    flow: "Dataflow"
    node: ir.Node

    @classmethod
    def at(cls, flow: "Dataflow", node: ir.Node) -> Self | None:
        """The layer of this kind that `node` computes, if it computes one."""
        raise NotImplementedError

    @property
    def previous(self) -> "Layer | None":
        """The layer that it follows. Where branches join, as at a residual connection, that of the longest branch."""
        return self.flow.layer_before(*self.node.inputs)


Kind = TypeVar("Kind", bound=Layer)


class Dataflow:
    """Follows the signal, which is all that is computed from the contents of some inputs, through a graph."""

    def __init__(self, graph: ir.Graph, inputs: Iterable[str] | None, kinds: Sequence[type[Layer]]) -> None:
        """`inputs` names those that carry the signal; None means all."""
        fed = [value for value in graph.inputs if value.const_value is None]
        self.graph = graph
        self.signal = signal_from(graph, inputs)
        self._variable = _dependants(graph, fed, through_shapes=True)
        self._latest: dict[ir.Value | None, Layer] = {}
        self._depth: dict[Layer | None, int] = {None: 0}
        for node in graph:
            if node.outputs[0] in self.signal:
                self._visit(node, kinds)

    def _visit(self, node: ir.Node, kinds: Sequence[type[Layer]]) -> None:
        latest = self.layer_before(*operands(node))
        if layer := next(filter(None, (kind.at(self, node) for kind in kinds)), None):
            self._depth[layer], latest = self._depth[latest] + 1, layer
        if latest:
            self._latest.update(dict.fromkeys(node.outputs, latest))

    def layer_before(self, *values: ir.Value | None) -> Layer | None:
        """The deepest layer upstream of any of the values."""
        return max(map(self._latest.get, values), key=self._depth.__getitem__, default=None)

    def layers(self) -> "Layers":
        """Those of all branches, by depth."""
        return Layers(sorted(filter(None, self._depth), key=self._depth.__getitem__))

    def layers_leading_to(self, value: ir.Value) -> "Layers":
        """Those on the longest way from the input."""
        chain, layer = [], self.layer_before(value)
        while layer:
            chain.append(layer)
            layer = layer.previous
        return Layers(chain[::-1])

    def steps_before(self, value: ir.Value | None) -> Iterator[ir.Node]:
        """The nodes between a value and the layer before it, going backwards."""
        layer = self.layer_before(value)
        while layer and value is not None and (node := value.producer()) and node is not layer.node:
            yield node
            value = next(operand for operand in operands(node) if self._latest.get(operand) is layer)

    def is_constant(self, value: ir.Value | None) -> bool:
        return value is not None and (value.const_value is not None or value not in self._variable)

    def constant(self, value: ir.Value | None) -> Array:
        """The contents of a constant, whether the exporter folded it or left it as a few nodes."""
        if value is None or not self.is_constant(value):
            raise CannotAccelerateError("the graph computes a weight from its inputs")
        stored = stored_array(value)
        return compute([value])[0][0] if stored is None else stored

    def optional_input(self, node: ir.Node, index: int) -> Array | None:
        value = node.inputs[index] if index < len(node.inputs) else None
        return self.constant(value) if self.is_constant(value) else None

    def constant_input(self, node: ir.Node | None) -> ir.Value | None:
        """The constant of an Add or Mul, on whichever side it stands."""
        return next(filter(self.is_constant, node.inputs if node else ()), None)

    def constant_operand(self, node: ir.Node | None) -> Array | None:
        return None if (value := self.constant_input(node)) is None else self.constant(value)


class Layers:
    """Layers in order. Code that knows the architecture takes each once, and so gives it its name."""

    def __init__(self, layers: Iterable[Layer]) -> None:
        self.remaining = list(layers)

    def count(self, kind: type[Layer]) -> int:
        return sum(isinstance(layer, kind) for layer in self.remaining)

    def next_is(self, kind: type[Layer]) -> bool:
        return bool(self.remaining) and isinstance(self.remaining[0], kind)

    def first(self, kind: type[Kind], where: Callable[[Kind], bool] = bool) -> Kind:
        for layer in self.remaining:
            if isinstance(layer, kind) and where(layer):
                return layer
        raise CannotAccelerateError(f"the graph is built in an unknown way: one {kind.__name__} layer is missing")

    def take(self, kind: type[Kind], where: Callable[[Kind], bool] = bool) -> Kind:
        self.remaining.remove(layer := self.first(kind, where))
        return layer

    def take_next(self, count: int) -> "Layers":
        taken, self.remaining = self.remaining[:count], self.remaining[count:]
        return Layers(taken)

    def finish(self) -> None:
        if self.remaining:
            raise CannotAccelerateError(f"the graph has {len(self.remaining)} layers that stapes does not know")


def signal_from(graph: ir.Graph, inputs: Iterable[str] | None) -> set[ir.Value]:
    sources = graph.inputs if inputs is None else [port(graph.inputs, name) for name in inputs]
    return _dependants(graph, (value for value in sources if value.const_value is None), through_shapes=False)


def port(ports: Iterable[ir.Value], name: str) -> ir.Value:
    for value in ports:
        if value.name == name:
            return value
    raise CannotAccelerateError(f"the graph has no {name}")


def made_by(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The node that computes `value`, if it is of one of these types."""
    node = None if value is None else value.producer()
    return node if node is not None and node.op_type in op_types else None


def sole_user(value: ir.Value, *op_types: str) -> ir.Node | None:
    """The only node that reads the contents of `value`, if it is of one of these types."""
    users = [node for node in value.consumers() if node.op_type != "Shape"]
    return users[0] if len(users) == 1 and users[0].op_type in op_types and not value.is_graph_output() else None


def upstream(value: ir.Value | None, *op_types: str) -> ir.Node | None:
    """The nearest node of one of these types, going back through first operands."""
    while value is not None and (node := value.producer()):
        if node.op_type in op_types:
            return node
        value = node.inputs[0] if node.inputs else None
    return None


def _dependants(graph: ir.Graph, sources: Iterable[ir.Value], *, through_shapes: bool) -> set[ir.Value]:
    found = set(sources)
    for node in graph:
        if (through_shapes or node.op_type not in ("Shape", "Size")) and not found.isdisjoint(operands(node)):
            found.update(node.outputs)
    return found
