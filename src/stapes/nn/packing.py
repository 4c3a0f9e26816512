"""Laying out a linear layer's weights, [inputs, outputs], as csrc/primitives.h describes."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats

PANEL: Final = 16
GROUP: Final = 4
_LARGEST_PAIR = 128  # 255 times this is the most that AVX2's 16-bit sums hold.


def pack(weights: Floats, bias: Floats | None, *, int8: bool) -> dict[str, Any]:
    bias = np.zeros(weights.shape[1], np.float32) if bias is None else bias
    return pack_int8(*quantize(weights), bias) if int8 else pack_float(weights, bias)


def pack_float(weights: Floats, bias: Floats) -> dict[str, Any]:
    n_inputs, n_outputs = weights.shape
    panels = _pad(weights.astype(np.float32, copy=False), 1, PANEL).reshape(n_inputs, -1, PANEL).transpose(1, 0, 2)
    return {"n_inputs": n_inputs, "n_outputs": n_outputs, "bias": _per_output(bias), "weights": panels.copy()}


def pack_int8(weights: NDArray[np.int8], scales: Floats, bias: Floats) -> dict[str, Any]:
    """Pack weights that stand for `weights * scales`."""
    n_inputs, n_outputs = weights.shape
    padded = _pad(weights, GROUP, PANEL)
    groups = padded.reshape(len(padded) // GROUP, GROUP, -1, PANEL).transpose(2, 0, 3, 1)
    return {
        "n_inputs": n_inputs,
        "n_outputs": n_outputs,
        "scales": _per_output(np.broadcast_to(scales, n_outputs)),
        "sums": padded.sum(axis=0, dtype=np.int32),
        "bias": _per_output(bias),
        "weights": groups.copy(),
    }


def quantize(weights: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Give each output the finest scale at which no instruction set can saturate, whatever the inputs."""
    reach = np.maximum(np.abs(_pair_sums(weights)).max(axis=0), np.abs(weights).max(axis=0))
    scales = np.maximum(reach / (_LARGEST_PAIR - 1), 1e-20).astype(np.float32)  # Rounding may add one to a pair.
    return np.rint(weights / scales).astype(np.int8), scales


def prevent_saturation(weights: NDArray[np.int8], scales: Floats) -> tuple[NDArray[np.int8], Floats]:
    """Change published weights as little as keeps AVX2 from saturating. About one output in eight is at risk.

    Such an output either has its largest pairs trimmed or is quantised again, whichever is the smaller error.
    """
    sums = _pair_sums(weights.astype(np.int16))
    excess = sums - sums.clip(-_LARGEST_PAIR, _LARGEST_PAIR)
    trims = np.stack([excess // 2, excess - excess // 2], axis=1).reshape(-1, weights.shape[1])[: len(weights)]
    safe, factors = (weights - trims).astype(np.int8), np.ones(weights.shape[1], np.float32)
    rounding_error = len(weights) / 12 * (np.abs(sums).max(axis=0) / _LARGEST_PAIR) ** 2
    again = np.square(trims).sum(axis=0) > rounding_error
    safe[:, again], factors[again] = quantize(weights[:, again].astype(np.float32))
    return safe, scales * factors


def _pair_sums(weights: NDArray[Any]) -> NDArray[Any]:
    padded = _pad(weights, 2, 1)
    sums: NDArray[Any] = padded[::2] + padded[1::2]
    return sums


def _pad(matrix: NDArray[Any], row_unit: int, column_unit: int) -> NDArray[Any]:
    rows, columns = -matrix.shape[0] % row_unit, -matrix.shape[1] % column_unit
    return np.pad(matrix, ((0, rows), (0, columns))) if rows or columns else matrix


def _per_output(values: Floats) -> Floats:
    return np.pad(values.astype(np.float32), (0, -len(values) % PANEL))
