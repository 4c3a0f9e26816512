"""`python -m benchmarks.checkpoints FOLDER`: full-size checkpoints of Cohere and Canary, with random weights.

Each has the tensors of the tiny one that transformers saved, at the published sizes. With the graphs for
onnxruntime, they take 11 GB.
"""

import itertools
import json
import math
import re
import string
import sys
from collections.abc import Iterator
from pathlib import Path

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from benchmarks.cohere_peer import PRODUCTS, write_graphs
from benchmarks.data import MINIATURES
from stapes.sources.memory import release_memory
from stapes.text.files import read_json

N_TOKENS = 40
"""That Cohere writes for any audio, which is a natural number for 10 s."""

_PROMPT_LENGTH, _END, _VOCABULARY, _DECODER_LAYERS = 10, 3, 16384, 8
_CANARY_ENCODER = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8, "num_mel_bins": 128}
# From each size in a tiny checkpoint to the published one.
_SIZES = {2: 8, 12: 256, 56: 4096, 64: 1024, 70: _VOCABULARY, 128: 1024, 192: 4096}
_COHERE_SIZES = _SIZES | {20: 160, 40: 1280, 72: 5120, 80: 2560}
_CANARY_SIZES = _SIZES | {20: 128, 40: 1024, 72: 4096, 80: 2048}
_LAYER = re.compile(r"(?<=coder\.layers\.)\d+")
_RANDOM = np.random.default_rng(0)
_NOISE = _RANDOM.standard_normal(1 << 25, np.float32)  # Each tensor is a stretch of this.


def write_cohere(folder: Path, n_layers: int = 48) -> None:
    config = {"model_type": "cohere_asr", "encoder_config": {"num_hidden_layers": n_layers}}
    _write(folder, config, "cohere-checkpoint", _COHERE_SIZES)
    for product in PRODUCTS:
        write_graphs(folder, product)
        release_memory()


def write_canary(folder: Path) -> None:
    encoder = _CANARY_ENCODER | {"num_hidden_layers": 32, "scale_input": False}
    _write(folder, {"model_type": "canary", "encoder_config": encoder}, "canary-checkpoint", _CANARY_SIZES)


def _write(folder: Path, config: dict, miniature: str, sizes: dict[int, int]) -> None:
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    special = read_json(MINIATURES / miniature / "tokenizer.json")["added_tokens"]
    words = ("▁" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    pieces = itertools.chain((token["content"] for token in special), "▁", words)
    vocabulary = dict(zip(pieces, range(_VOCABULARY), strict=False))
    (folder / "tokenizer.json").write_text(json.dumps({"added_tokens": special, "model": {"vocab": vocabulary}}))
    tiny = load_file(MINIATURES / miniature / "model.safetensors")
    shapes = {name: [sizes.get(size, size) for size in tensor.shape] for name, tensor in tiny.items()}
    n_layers = config["encoder_config"]["num_hidden_layers"]
    n_shards = max(n_layers, _DECODER_LAYERS) + 1
    for index, shard in enumerate(_shards(shapes, n_layers), start=1):
        tensors = {name: tensor.astype(ml_dtypes.bfloat16) for name, tensor in shard.items()}
        save_file(tensors, folder / f"model-{index:05}-of-{n_shards:05}.safetensors")


def _shards(shapes: dict[str, list[int]], n_layers: int) -> Iterator[dict[str, NDArray]]:
    """What lies outside the layers, and then one layer of the encoder and the decoder at a time."""
    ends = {name: _draw(name, shape) for name, shape in shapes.items() if not _LAYER.search(name)}
    if "log_softmax.mlp.layer0.bias" in ends:
        _make_text_end(ends)
    yield ends
    for index in range(max(n_layers, _DECODER_LAYERS)):
        yield {
            _LAYER.sub(str(index), name): _draw(name, shape)
            for name, shape in shapes.items()
            if "coder.layers.0." in name and index < (n_layers if ".encoder.layers." in name else _DECODER_LAYERS)
        }


def _draw(name: str, shape: list[int]) -> NDArray:
    first = _RANDOM.integers(len(_NOISE) // 2)
    noise = _NOISE[first : first + math.prod(shape)].reshape(shape)
    if len(shape) > 1:
        return noise * np.float32(0.5 / math.sqrt(math.prod(shape[1:])))
    return np.asarray(0.05 * noise + name.endswith(("weight", "running_var")))


def _make_text_end(ends: dict[str, NDArray]) -> None:
    """Late positions point one way, and only the end token listens for that."""
    weights, bias = ends["log_softmax.mlp.layer0.weight"], ends["log_softmax.mlp.layer0.bias"]
    direction = np.resize([1, -1], weights.shape[1])
    ends["model.transf_decoder._embedding.position_embedding.pos_enc"][_PROMPT_LENGTH + N_TOKENS - 1 :] = direction
    weights *= 20  # A sure model, whose text is not taken for noise.
    weights[_END], bias[:50] = direction * 0.4, -100


if __name__ == "__main__":
    write_cohere(Path(sys.argv[1], "cohere-checkpoint"))
    write_canary(Path(sys.argv[1], "canary-checkpoint"))
