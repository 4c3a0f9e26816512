"""What the encoder's and the head's preparation share: reading a graph's parameters as a known architecture."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from stapes.errors import CannotAccelerateError
from stapes.nn import instruction_set
from stapes.nn.packing import pack_float, pack_int8, prevent_saturation, quantize
from stapes.onnx.parameters import Parameter, Product, Role, Vector
from stapes.protocols import Floats, Tree

Kind = TypeVar("Kind", bound=Parameter)


class ParameterQueue:
    """Hands out each parameter once, the earliest of its kind first."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.remaining = list(parameters)

    def take(self, kind: type[Kind], where: Callable[[Kind], bool] = lambda _: True) -> Kind:
        for parameter in self.remaining:
            if isinstance(parameter, kind) and where(parameter):
                self.remaining.remove(parameter)
                return parameter
        raise CannotAccelerateError(f"the graph is built in an unknown way: a {kind.__name__.lower()} is missing")

    def vector(self, role: Role) -> Floats:
        return self.take(Vector, lambda vector: vector.role == role).values

    def next_is(self, role: Role) -> bool:
        return bool(self.remaining) and isinstance(first := self.remaining[0], Vector) and first.role == role

    def finish(self) -> None:
        if self.remaining:
            raise CannotAccelerateError(f"the graph has {len(self.remaining)} parameters that stapes does not know")


def pack_product(product: Product, *, int8: bool, rows: np.ndarray | slice = slice(None)) -> Tree:
    """Pack a product, with its inputs reordered by `rows`."""
    if int8 and product.scales is not None and (stored := product.stored()).dtype == np.int8:
        published = stored[rows], product.scales
        integers, scales = prevent_saturation(*published) if instruction_set() == "avx2" else published
        return pack_int8(integers, scales, _bias(product, stored.shape[1]))
    weights = product.floats()[rows]
    return pack_weights(weights, _bias(product, weights.shape[1]), int8=int8)


def pack_weights(weights: Floats, bias: Floats, *, int8: bool) -> Tree:
    return pack_int8(*quantize(weights), bias) if int8 else pack_float(weights, bias)


def _bias(product: Product, n_outputs: int) -> Floats:
    return np.zeros(n_outputs, np.float32) if product.bias is None else product.bias
