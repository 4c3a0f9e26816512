"""The encoder's weights as published, in float32, and where a transformers checkpoint keeps them.

The leaves of the trees are a linear layer's {"weights": [inputs, outputs], "bias"}, a norm's {"scale", "bias"}, and a
depthwise convolution's {"filters": [lines, taps, channels], "bias"}. A bias may be None, except a norm's.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from stapes.errors import ModelError
from stapes.models.fastconformer.config import read_size, require_settings
from stapes.protocols import Floats, Tree

if TYPE_CHECKING:  # A prepared model needs this module's constant, and no checkpoint reader.
    from stapes.sources.checkpoint import Checkpoint

SUBSAMPLING: Final = 8
"""Mel frames to a frame of the encoder."""
_BATCH_NORM_EPSILON = 1e-5
_DEFAULTS = {"attention_bias": True, "convolution_bias": True, "scale_input": True, "conv_kernel_size": 9}
_FIXED = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": SUBSAMPLING,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}


@dataclass(frozen=True, slots=True)
class EncoderWeights:
    n_mels: int
    input_scale: float
    subsampling: Tree
    """The inputs of its "output" are ordered by channel, then by frequency."""
    blocks: Iterable[Tree]
    """Read once, in order, so a generator keeps one block in memory. Their batch norms are in their filters."""
    n_blocks: int
    output: Tree = None
    """A linear layer after the last block, if there is one."""
    distances: Floats | None = None
    """The model's own encoding of each distance, descending about 0, if it stores them."""


def read_encoder(
    checkpoint: "Checkpoint", config: Mapping[str, Any], output: Tree = None, prefix: str = "encoder"
) -> EncoderWeights:
    """`config` is transformers' `encoder_config`. Batch norms leave their `num_batches_tracked` unread."""
    config = {**_DEFAULTS, **config}
    require_settings(config, _FIXED)
    reader = _TensorNames(checkpoint, config)
    n_blocks = read_size(config, "num_hidden_layers")
    return EncoderWeights(
        n_mels=reader.n_mels,
        input_scale=math.sqrt(reader.width) if config["scale_input"] else 1.0,
        subsampling=reader.subsampling(f"{prefix}.subsampling"),
        blocks=(reader.block(f"{prefix}.layers.{index}") for index in range(n_blocks)),
        n_blocks=n_blocks,
        output=output,
    )


class _TensorNames:
    def __init__(self, checkpoint: "Checkpoint", config: Mapping[str, Any]) -> None:
        self._checkpoint, self._config = checkpoint, config
        self.n_mels, self.width = read_size(config, "num_mel_bins"), read_size(config, "hidden_size")

    def subsampling(self, name: str) -> Tree:
        first = self._planar_filters(f"{name}.layers.0", None)
        channels = len(first["bias"])
        stages = [
            {
                "depthwise": self._planar_filters(f"{name}.layers.{index}", channels),
                "pointwise": self._linear(f"{name}.layers.{index + 1}", True, channels, channels, 1, 1),
            }
            for index in (2, 5)
        ]
        n_inputs = channels * math.ceil(self.n_mels / SUBSAMPLING)
        return {"first": first, "stages": stages, "output": self._linear(f"{name}.linear", True, self.width, n_inputs)}

    def block(self, name: str) -> Tree:
        return {
            "feed_forward1": self._feed_forward(f"{name}.feed_forward1") | self._norm(f"{name}.norm_feed_forward1"),
            "attention": self._attention(f"{name}.self_attn") | self._norm(f"{name}.norm_self_att"),
            "convolution": self._convolution(f"{name}.conv") | self._norm(f"{name}.norm_conv"),
            "feed_forward2": self._feed_forward(f"{name}.feed_forward2") | self._norm(f"{name}.norm_feed_forward2"),
        } | self._norm(f"{name}.norm_out")

    def _feed_forward(self, name: str) -> Tree:
        biased, hidden = self._config["attention_bias"], read_size(self._config, "intermediate_size")
        return {
            "in": self._linear(f"{name}.linear1", biased, hidden, self.width),
            "out": self._linear(f"{name}.linear2", biased, self.width, hidden),
        }

    def _attention(self, name: str) -> Tree:
        biased, width = self._config["attention_bias"], self.width
        n_heads = read_size(self._config, "num_attention_heads")
        if width % n_heads:
            raise ModelError(f"config.json has {n_heads} heads, which do not divide its hidden_size of {width}")
        parts = ("query", "key", "value", "out")
        return {
            **{part: self._linear(f"{name}.{part[0]}_proj", biased, width, width) for part in parts},
            "position": self._linear(f"{name}.relative_k_proj", False, width, width),
            "bias_u": self._checkpoint.tensor(f"{name}.bias_u", n_heads, width // n_heads),
            "bias_v": self._checkpoint.tensor(f"{name}.bias_v", n_heads, width // n_heads),
        }

    def _convolution(self, name: str) -> Tree:
        biased, width, n_taps = (
            self._config["convolution_bias"],
            self.width,
            read_size(self._config, "conv_kernel_size"),
        )
        if n_taps % 2 == 0:
            raise ModelError(f"config.json has conv_kernel_size {n_taps}, and stapes runs only odd ones")
        filters = self._checkpoint.tensor(f"{name}.depthwise_conv.weight", width, 1, n_taps).transpose(1, 2, 0)
        bias = self._vector(f"{name}.depthwise_conv.bias") if biased else 0
        gain, shift = self._checkpoint.norm(f"{name}.norm", width)
        gain = gain / np.sqrt(self._vector(f"{name}.norm.running_var").clip(0) + _BATCH_NORM_EPSILON)
        shift = shift + (bias - self._vector(f"{name}.norm.running_mean")) * gain
        return {
            "in": self._linear(f"{name}.pointwise_conv1", biased, 2 * width, width, 1),
            "depthwise": {"filters": filters * gain, "bias": shift},
            "out": self._linear(f"{name}.pointwise_conv2", biased, width, width, 1),
        }

    def _planar_filters(self, name: str, channels: int | None) -> Tree:
        filters = self._checkpoint.tensor(f"{name}.weight", channels, 1, 3, 3)[:, 0]
        return {"filters": filters.transpose(1, 2, 0), "bias": self._checkpoint.tensor(f"{name}.bias", len(filters))}

    def _linear(self, name: str, biased: bool, *shape: int) -> Tree:
        """Or a pointwise convolution, whose shape ends in ones."""
        weights = self._checkpoint.tensor(f"{name}.weight", *shape).reshape(shape[:2]).T
        return {"weights": weights, "bias": self._checkpoint.tensor(f"{name}.bias", shape[0]) if biased else None}

    def _norm(self, name: str) -> Tree:
        scale, bias = self._checkpoint.norm(name, self.width)
        return {"norm": {"scale": scale, "bias": bias}}

    def _vector(self, name: str) -> Floats:
        return self._checkpoint.tensor(name, self.width)
