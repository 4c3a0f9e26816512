import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from stapes import StapesError
from stapes.nn import instruction_set
from stapes.nn._linear import Linear
from stapes.nn.packing import pack_float, pack_int8, prevent_saturation, quantize

pytestmark = pytest.mark.usefixtures("each_instruction_set")
any_sizes = given(st.sampled_from([1, 2, 3, 7, 8, 13, 97, 200]), st.integers(1, 70), st.integers(1, 70))
reusing_the_fixture = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def byte_rows(n_rows, n_inputs, seed=0):
    """Whole numbers that span 0 to 255 in every row, so that quantising them loses nothing."""
    rows = np.random.default_rng(seed).choice([0, 1, 100, 128, 254, 255], (n_rows, n_inputs))
    rows[:, 0] = 255
    return rows


def integer_product(rows, weights):
    ones, zeros = np.ones(weights.shape[1], np.float32), np.zeros(weights.shape[1], np.float32)
    return Linear(pack_int8(weights, ones, zeros))(rows.astype(np.float32))


@reusing_the_fixture
@any_sizes
def test_the_float_product_equals_numpys(n_rows, n_inputs, n_outputs):
    x, weights, bias = normal(n_rows, n_inputs), normal(n_inputs, n_outputs), normal(n_outputs)
    np.testing.assert_allclose(Linear(pack_float(weights, bias))(x), x.astype(float) @ weights + bias, atol=1e-4)


@reusing_the_fixture
@any_sizes
def test_the_int8_product_is_exact_on_weights_that_stapes_quantised(n_rows, n_inputs, n_outputs):
    rows, (weights, _) = byte_rows(n_rows, n_inputs), quantize(normal(n_inputs, n_outputs) + 1)
    np.testing.assert_array_equal(integer_product(rows, weights), rows @ weights)


@reusing_the_fixture
@any_sizes
def test_the_int8_layer_is_close_to_the_float_one(n_rows, n_inputs, n_outputs):
    x, weights, bias = normal(n_rows, n_inputs), normal(n_inputs, n_outputs), normal(n_outputs)
    result = Linear(pack_int8(*quantize(weights), bias))(x)
    np.testing.assert_allclose(result, x @ weights + bias, atol=0.07 * np.sqrt(n_inputs))


@pytest.mark.parametrize("int8", [False, True])
def test_a_row_does_not_depend_on_its_neighbours(int8):
    x, weights, bias = normal(111, 50) * normal(111, 1), normal(50, 53), normal(53)
    layer = Linear(pack_int8(*quantize(weights), bias) if int8 else pack_float(weights, bias))
    np.testing.assert_array_equal(layer(x), np.concatenate([layer(row[None]) for row in x]))


def test_only_avx2_saturates_on_the_largest_weights():
    rows, weights = np.full((1, 4), 255), np.full((4, 1), 127, np.int8)
    assert integer_product(rows, weights) == (2 * 32767 if instruction_set() == "avx2" else 4 * 255 * 127)


def test_published_weights_give_exact_sums_and_are_hardly_changed(test_data):
    graph = onnx.load(test_data / "models/kws-zipformer-gigaspeech-3.3M-mobile-repaired/encoder.int8.onnx").graph
    tensors = [tensor for tensor in graph.initializer if tensor.data_type == tensor.INT8 and len(tensor.dims) == 2]
    assert len(tensors) > 100
    for published in map(onnx.numpy_helper.to_array, tensors):
        rows, (weights, scales) = byte_rows(8, len(published)), prevent_saturation(published, np.float32(1))
        np.testing.assert_array_equal(integer_product(rows, weights), rows @ weights)
        assert np.linalg.norm(weights * scales - published) < 0.015 * np.linalg.norm(published)


def test_rows_that_are_zero_or_not_finite_harm_no_other():
    x, weights, bias = normal(4, 20), normal(20, 5), normal(5)
    layer = Linear(pack_int8(*quantize(weights), bias))
    expected = layer(x)[3]
    x[0], x[1, 3], x[2, 4] = 0, np.nan, np.inf
    np.testing.assert_array_equal(layer(x)[[0, 3]], [bias, expected])


@pytest.mark.parametrize("field", ["n_inputs", "n_outputs"])
def test_sizes_that_disagree_with_the_arrays_are_refused(field):
    packed = pack_int8(*quantize(normal(16, 16)), normal(16))
    with pytest.raises(ValueError, match="unexpected sizes"):
        Linear(packed | {field: 17})


def test_an_instruction_set_that_the_cpu_lacks_is_refused(monkeypatch):
    monkeypatch.setenv("STAPES_INSTRUCTION_SET", "mmx")
    with pytest.raises(StapesError, match="portable"):
        instruction_set()
