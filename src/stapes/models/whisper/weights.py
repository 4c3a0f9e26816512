"""Whisper's float32 weights by their names in transformers, in the form that `transformer.weights` describes."""

from collections.abc import Iterator

import numpy as np

from stapes.models.transformer.prepare import DecoderWeights
from stapes.models.whisper.config import TEXT_POSITIONS, WINDOW_FRAMES, Config
from stapes.protocols import Floats, Tree
from stapes.sources.checkpoint import Checkpoint

_OUTPUT = "proj_out"


class Weights:
    """Each part is read when it is asked for, so that a large model is never in memory whole."""

    def __init__(self, checkpoint: Checkpoint, config: Config, n_tokens: int) -> None:
        self.config = config
        self._checkpoint = checkpoint
        self._n_tokens = n_tokens

    def convolutions(self) -> list[Tree]:
        """Both have weights of [outputs, inputs, taps]."""
        width, tensor = self.config.width, self._checkpoint.tensor
        return [
            {"weights": tensor(f"{name}.weight", width, inputs, 3), "bias": tensor(f"{name}.bias", width)}
            for name, inputs in (("encoder.conv1", self.config.n_mels), ("encoder.conv2", width))
        ]

    def frame_positions(self) -> Floats:
        return self._checkpoint.tensor("encoder.embed_positions.weight", WINDOW_FRAMES, self.config.width)

    def encoder_layers(self) -> Iterator[Tree]:
        return (self._layer(f"encoder.layers.{index}") for index in range(self.config.encoder_layers))

    def encoder_norm(self) -> Tree:
        return self._norm("encoder.layer_norm")

    def decoder(self) -> DecoderWeights:
        config = self.config
        names = (f"decoder.layers.{index}" for index in range(config.decoder_layers))
        embedding = self._checkpoint.embeddings("decoder.embed_tokens", self._n_tokens, config.width)
        return DecoderWeights(
            embedding=embedding,
            positions=self._checkpoint.tensor("decoder.embed_positions.weight", TEXT_POSITIONS, config.width),
            embedding_norm=None,
            layers=(self._layer(name) | {"cross_attention": self._attention(f"{name}.encoder_attn")} for name in names),
            norm=self._norm("decoder.layer_norm"),
            output=self._output(embedding),
            watched=config.alignment_heads,
        )

    def _output(self, embedding: Floats) -> Tree | None:
        """A fine-tune may have trained this layer apart from the embedding."""
        if self.config.tied and f"{_OUTPUT}.weight" not in self._checkpoint:
            return None
        rows = self._checkpoint.embeddings(_OUTPUT, *embedding.shape)
        return None if np.array_equal(rows, embedding) else {"weights": rows.T, "bias": None}

    def _layer(self, name: str) -> dict[str, Tree]:
        expand = self._linear(f"{name}.fc1", self.config.width, None)
        feed_forward = {
            "norm": self._norm(f"{name}.final_layer_norm"),
            "in": expand,
            "out": self._linear(f"{name}.fc2", len(expand["bias"]), self.config.width),
        }
        return {"attention": self._attention(f"{name}.self_attn"), "feed_forward": feed_forward}

    def _attention(self, name: str) -> Tree:
        width, parts = self.config.width, {"query": "q", "key": "k", "value": "v", "out": "out"}
        linears = {part: self._linear(f"{name}.{short}_proj", width, width) for part, short in parts.items()}
        return linears | {"norm": self._norm(f"{name}_layer_norm")}

    def _linear(self, name: str, inputs: int, outputs: int | None) -> Tree:
        weights, bias = self._checkpoint.linear(name, inputs, outputs, bias=not name.endswith("k_proj"))
        return {"weights": weights, "bias": bias}

    def _norm(self, name: str) -> Tree:
        scale, bias = self._checkpoint.norm(name, self.config.width)
        return {"scale": scale, "bias": bias}
