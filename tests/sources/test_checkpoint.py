import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from stapes.errors import ModelError
from stapes.sources.checkpoint import Checkpoint

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def shards(tmp_path):
    files = [tmp_path / "first.safetensors", tmp_path / "second.safetensors"]
    save_file({"model.layer.weight": WEIGHTS.astype(ml_dtypes.bfloat16)}, files[0])
    save_file({"model.layer.bias": np.ones(2, np.float16), "norm.num_batches_tracked": np.array(7)}, files[1])
    return files


def test_tensors_are_read_by_name_from_any_shard_as_float32(shards):
    checkpoint = Checkpoint(shards)
    weights, bias = checkpoint.linear("layer", 3, 2)
    np.testing.assert_array_equal(weights, WEIGHTS.T, strict=True)
    assert (bias.tolist(), checkpoint.n_parameters, "layer.bias" in checkpoint) == ([1, 1], 9, True)


def test_a_tensor_that_nobody_read_is_refused_unless_it_is_known_not_to_matter(shards):
    checkpoint = Checkpoint(shards)
    checkpoint.linear("layer", 3, 2, bias=False)
    with pytest.raises(ModelError, match=r"has layer\.bias"):
        checkpoint.refuse_unread(ignore="num_batches_tracked")
    checkpoint.tensor("layer.bias", 2)
    checkpoint.refuse_unread(ignore="num_batches_tracked")


def test_reading_one_does_not_import_onnx(shards):
    script = """import sys; from stapes.sources.checkpoint import Checkpoint
print(Checkpoint(sys.argv[1:]).tensor("layer.weight", 2, 3).sum(), "onnx" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script, *shards], text=True) == "15.0 False\n"
