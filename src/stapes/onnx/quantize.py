"""Turning a float32 graph's matrix products into int8 ones, with one scale for each output channel."""

from collections.abc import Callable
from typing import Any, Final, Literal, TypeAlias

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from stapes.nn import instruction_sets
from stapes.onnx.editing import MICROSOFT, Builder, constant, evaluate, replace, sole_user, tidy, with_constant
from stapes.protocols import Floats

WeightFormat: TypeAlias = Literal["int8", "7-bit", "uint8"]
"""Signed weights are the fast ones, but on x86 without VNNI their product saturates unless they stay within ±63: that
is "7-bit". "uint8" never saturates and has half that rounding error, but takes up to twice as long."""

INT8_ARITHMETIC: Final = 4
"""The `accuracy_level` at which MatMulNBits multiplies integers."""

_FORMATS = {"int8": (127, 0, np.int8), "7-bit": (63, 0, np.int8), "uint8": (127, 128, np.uint8)}


def int8_or(fallback: WeightFormat) -> WeightFormat:
    """Full signed weights on a CPU that multiplies them exactly. Elsewhere the caller chooses speed or accuracy."""
    return "int8" if {"avx512_vnni", "neon"} & set(instruction_sets()) else fallback


def quantize_products(
    model: ir.Model, weight_format: WeightFormat, keep: Callable[[Floats], bool] = lambda weights: False
) -> None:
    """Quantise every product with a constant matrix, except those whose weights [inputs, outputs] `keep` accepts."""
    build = Builder(model.graph)
    stored: dict[tuple[ir.Value | None, int], list[ir.Value]] = {}  # Products may share their weights.
    for node in list(model.graph):
        weights = _weights(node)
        if weights is None or keep(weights):
            continue
        key = node.inputs[1], node.attributes.get_int("transB", 0)
        if key not in stored:
            stored[key] = [build.constant(part) for part in quantize_columns(weights, weight_format)]
        result, bias = _with_bias(node, weights.shape[1])
        replace(result, build.op("DynamicQuantizeMatMul", node.inputs[0], *stored[key], bias, domain=MICROSOFT))
    tidy(model)


def quantize_columns(weights: Floats, weight_format: WeightFormat) -> tuple[NDArray[Any], Floats, NDArray[Any]]:
    """Return integers, scales and zero points such that `weights` is about `(integers - zero_points) * scales`."""
    limit, zero_point, dtype = _FORMATS[weight_format]
    scales = np.maximum(np.abs(weights).max(axis=0) / limit, np.finfo(np.float32).tiny)
    integers = (np.rint(weights / scales) + zero_point).astype(dtype)
    return integers, scales, np.full(len(scales), zero_point, dtype)


def _weights(node: ir.Node) -> Floats | None:
    if node.op_type not in ("MatMul", "Gemm"):
        return None
    weights = evaluate(node.inputs[1], depth=1)  # A matrix that an embedding shares comes through a Transpose.
    if weights is None or weights.ndim != 2 or weights.dtype != np.float32:
        return None
    attributes = node.attributes
    if attributes.get_int("transA", 0) or attributes.get_float("alpha", 1) != 1 or attributes.get_float("beta", 1) != 1:
        return None
    weights = weights.T if attributes.get_int("transB", 0) else weights
    if any(node.inputs[2:]) and np.shape(constant(node.inputs[2])) != weights.shape[1:]:  # type: ignore[arg-type]
        return None
    return weights


def _with_bias(product: ir.Node, n_outputs: int) -> tuple[ir.Value, Floats | None]:
    """The result of a product once any bias is added, and that bias."""
    if any(product.inputs[2:]):
        return product.outputs[0], constant(product.inputs[2])
    add = sole_user(product.outputs[0], "Add")
    if add and (operands := with_constant(add)) and operands[1].shape == (n_outputs,):
        return add.outputs[0], operands[1]
    return product.outputs[0], None
