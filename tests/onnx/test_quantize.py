import numpy as np
import onnx_ir as ir
import pytest
from numpy.testing import assert_array_equal

from stapes.onnx.editing import Builder
from stapes.onnx.quantize import int8_or, quantize_columns, quantize_products
from stapes.onnx.sessions import Session
from stapes.protocols import LoadSettings
from stapes.sources.checks import relative_error

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((5, 64), np.float32)
WEIGHTS = RANDOM.standard_normal((64, 32), np.float32) * np.logspace(-3, 0, 32, dtype=np.float32)
BIAS = RANDOM.standard_normal(32, np.float32) * np.logspace(-3, 0, 32, dtype=np.float32)

SPELLINGS = {
    "bias last": lambda op, x: op("Add", op("MatMul", x, WEIGHTS), BIAS),
    "bias first": lambda op, x: op("Add", BIAS, op("MatMul", x, WEIGHTS)),
    "gemm": lambda op, x: op("Gemm", x, WEIGHTS.T, BIAS, transB=1),
    "transposed": lambda op, x: op("Add", op("MatMul", x, op("Transpose", WEIGHTS.T, perm=[1, 0])), BIAS),
}


def model_of(spelling):
    rows = ir.val("rows", ir.DataType.FLOAT, ["n", 64])
    graph = ir.Graph([rows], [], nodes=[], opset_imports={"": 17}, name="product")
    result = spelling(Builder(graph).op, rows)
    result.name, result.dtype = "result", ir.DataType.FLOAT
    graph.outputs.append(result)
    return ir.Model(graph, ir_version=8)


def run(model, rows=ROWS):
    return Session(ir.to_proto(model).SerializeToString(), LoadSettings()).run({"rows": rows}, ["result"])[0]


@pytest.mark.parametrize("weight_format", ["7-bit", "uint8", int8_or("7-bit")])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_small_and_large_channels_are_equally_accurate(spelling, weight_format):
    model = model_of(SPELLINGS[spelling])
    quantize_products(model, weight_format)
    assert [node.op_type for node in model.graph if node.op_type != "Identity"] == ["DynamicQuantizeMatMul"]
    assert max(map(relative_error, run(model).T, (ROWS @ WEIGHTS + BIAS).T)) < 0.05


@pytest.mark.parametrize("weight_format", ["7-bit", "uint8", int8_or("7-bit")])
def test_the_largest_values_do_not_saturate(weight_format):
    model = model_of(lambda op, x: op("MatMul", x, np.ones((64, 32), np.float32)))
    quantize_products(model, weight_format)
    assert run(model, np.ones((5, 64), np.float32)) == pytest.approx(64, rel=1e-4)


def test_kept_weights_and_scaled_products_stay_exact():
    kept, scaled = model_of(SPELLINGS["bias last"]), model_of(lambda op, x: op("Gemm", x, WEIGHTS, alpha=2.0))
    quantize_products(kept, "uint8", keep=lambda weights: weights.shape == (64, 32))
    quantize_products(scaled, "uint8")
    assert relative_error(run(kept), ROWS @ WEIGHTS + BIAS) < 1e-6
    assert relative_error(run(scaled), 2 * ROWS @ WEIGHTS) < 1e-6


def test_a_product_that_is_also_used_without_its_bias_keeps_both():
    def spelling(op, x):
        product = op("MatMul", x, WEIGHTS)
        return op("Sub", op("Add", product, BIAS), product)

    model = model_of(spelling)
    quantize_products(model, "uint8")
    assert relative_error(run(model)[0], BIAS) < 1e-5


def test_a_channel_of_zeros_stays_zero():
    integers, scales, zero_points = quantize_columns(np.zeros((4, 2), np.float32), "uint8")
    assert_array_equal((integers - zero_points.astype(int)) * scales, 0)
