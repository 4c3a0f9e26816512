"""The decoder of Canary and Cohere Transcribe, by its names in transformers."""

from collections.abc import Mapping
from typing import Any

from stapes.errors import ModelError
from stapes.models.fastconformer.config import read_size, require_settings
from stapes.models.transformer.prepare import DecoderWeights
from stapes.models.transformer.weights import Design
from stapes.protocols import Floats, Tree
from stapes.sources.checkpoint import Checkpoint

_EMBEDDING, _OUTPUT = "decoder.embed_tokens.weight", "proj_out.weight"
_DEFAULTS = {
    "vocab_size": 16384,
    "hidden_size": 1024,
    "intermediate_size": 4096,
    "num_hidden_layers": 8,
    "num_attention_heads": 8,
    "max_position_embeddings": 1024,
    "hidden_act": "relu",
    "attention_bias": True,
}
_SIZES = tuple(name for name, default in _DEFAULTS.items() if type(default) is int)


class DecoderTensors:
    """Layers are read when they are asked for, so that the decoder is never in memory whole."""

    def __init__(self, checkpoint: Checkpoint, config: Mapping[str, Any], *, tied: bool) -> None:
        """`config` is the decoder's part of config.json. `tied` says that the embedding also gives the logits."""
        config = {**_DEFAULTS, **config}
        self._checkpoint, self._tied, self._biased = checkpoint, tied, bool(config["attention_bias"])
        sizes = [read_size(config, name, "decoder") for name in _SIZES]
        self.n_tokens, self.width, self._n_hidden, self._n_layers, n_heads, self.n_positions = sizes
        if self.width % n_heads:
            raise ModelError(f"config.json has {n_heads} heads, which do not divide its hidden_size of {self.width}")
        heads = {"num_key_value_heads": (n_heads, None), "head_dim": (self.width // n_heads, None)}
        require_settings(config, heads | {"hidden_act": ("relu", "gelu")})
        self.design = Design(n_heads, config["hidden_act"])

    def read(self, positions: Floats) -> DecoderWeights:
        output = self._table(_OUTPUT, _EMBEDDING)
        return DecoderWeights(
            embedding=self._table(_EMBEDDING, _OUTPUT),
            positions=positions,
            embedding_norm=self._norm("decoder.embedding_layernorm"),
            layers=(self._layer(f"decoder.layers.{index}") for index in range(self._n_layers)),
            norm=self._norm("decoder.norm"),
            output={"weights": output.T, "bias": self._checkpoint.tensor("proj_out.bias", self.n_tokens)},
        )

    def linear(self, name: str, inputs: int, outputs: int, *, bias: bool = True) -> Tree:
        return dict(zip(("weights", "bias"), self._checkpoint.linear(name, inputs, outputs, bias=bias), strict=True))

    def _table(self, name: str, twin: str) -> Floats:
        """Of two tied tensors, either may be the one that was saved."""
        saved = twin if self._tied and name not in self._checkpoint else name
        return self._checkpoint.tensor(saved, self.n_tokens, self.width)

    def _layer(self, name: str) -> Tree:
        return {
            "attention": self._attention(f"{name}.self_attn", f"{name}.input_layernorm"),
            "cross_attention": self._attention(f"{name}.encoder_attn", f"{name}.post_attention_layernorm"),
            "feed_forward": {
                "norm": self._norm(f"{name}.final_layernorm"),
                "in": self.linear(f"{name}.mlp.fc1", self.width, self._n_hidden),
                "out": self.linear(f"{name}.mlp.fc2", self._n_hidden, self.width),
            },
        }

    def _attention(self, name: str, norm: str) -> Tree:
        parts, width = ("query", "key", "value", "out"), self.width
        linears = {part: self.linear(f"{name}.{part[0]}_proj", width, width, bias=self._biased) for part in parts}
        return linears | {"norm": self._norm(norm)}

    def _norm(self, name: str) -> Tree:
        scale, bias = self._checkpoint.norm(name, self.width)
        return {"scale": scale, "bias": bias}
