"""Whisper as its paper states it, in NumPy on the untouched weights. Prepared graphs are held against this."""

from collections.abc import Sequence

import numpy as np

from stapes.models.whisper.config import HEAD_SIZE, Config
from stapes.models.whisper.window import Window
from stapes.protocols import Floats
from stapes.sources.checkpoint import Checkpoint


class PlainWhisper:
    def __init__(self, checkpoint: Checkpoint, config: Config, n_tokens: int) -> None:
        self._checkpoint = checkpoint
        self._config = config
        self._n_tokens = n_tokens

    def encode(self, window: Window) -> Floats:
        stream = self._convolve(self._convolve(window.features, "encoder.conv1", 1), "encoder.conv2", 2)
        stream += self._checkpoint.tensor("encoder.embed_positions.weight", None, None)[window.positions]
        for index in range(self._config.encoder_layers):
            self._add_layer(stream, f"encoder.layers.{index}", window.log_weights)
        return self._norm(stream, "encoder.layer_norm")

    def logits(self, window: Window, audio: Floats, tokens: Sequence[int], scored: list[int]) -> Floats:
        """[scored, vocabulary]: what follows the tokens at the `scored` places."""
        embeddings = self._checkpoint.embeddings("decoder.embed_tokens", self._n_tokens, self._config.width)
        positions = self._checkpoint.tensor("decoder.embed_positions.weight", None, None)
        stream = embeddings[list(tokens)] + positions[: len(tokens)]
        no_looking_ahead = np.triu(np.full((len(tokens), len(tokens)), -np.inf, np.float32), 1)
        for index in range(self._config.decoder_layers):
            self._add_layer(stream, f"decoder.layers.{index}", no_looking_ahead, (audio, window.log_weights))
        return self._norm(stream[scored], "decoder.layer_norm") @ embeddings.T

    def linear(self, rows: Floats, name: str) -> Floats:
        weights, bias = self._checkpoint.linear(name, None, None, bias=not name.endswith("k_proj"))
        return rows @ weights + bias

    def _add_layer(self, stream: Floats, layer: str, bias: Floats, audio: tuple[Floats, Floats] | None = None) -> None:
        normed = self._norm(stream, f"{layer}.self_attn_layer_norm")
        stream += self._attend(f"{layer}.self_attn", normed, normed, bias)
        if audio:
            stream += self._attend(
                f"{layer}.encoder_attn", self._norm(stream, f"{layer}.encoder_attn_layer_norm"), *audio
            )
        hidden = _gelu(self.linear(self._norm(stream, f"{layer}.final_layer_norm"), f"{layer}.fc1"))
        stream += self.linear(hidden, f"{layer}.fc2")

    def _attend(self, name: str, rows: Floats, source: Floats, bias: Floats) -> Floats:
        queries = self.linear(rows, f"{name}.q_proj") / HEAD_SIZE**0.5
        keys, values = self.linear(source, f"{name}.k_proj"), self.linear(source, f"{name}.v_proj")
        attended = np.empty_like(queries)
        for first in range(0, self._config.width, HEAD_SIZE):
            head = slice(first, first + HEAD_SIZE)
            scores = queries[:, head] @ keys[:, head].T + bias
            scores -= scores.max(axis=1, keepdims=True)
            weights = np.exp(scores, out=scores)
            attended[:, head] = weights @ values[:, head] / weights.sum(axis=1, keepdims=True)
        return self.linear(attended, f"{name}.out_proj")

    def _norm(self, rows: Floats, name: str) -> Floats:
        gain, shift = self._checkpoint.norm(name, self._config.width)
        centred = rows - rows.mean(axis=1, keepdims=True)
        return np.asarray(centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * gain + shift)

    def _convolve(self, rows: Floats, name: str, stride: int) -> Floats:
        weights = self._checkpoint.tensor(f"{name}.weight", None, None, 3)
        patches = np.lib.stride_tricks.sliding_window_view(np.pad(rows, ((1, 1), (0, 0))), 3, axis=0)[::stride]
        return _gelu(np.tensordot(patches, weights, ((1, 2), (1, 2))) + self._checkpoint.tensor(f"{name}.bias", None))


def _gelu(values: Floats) -> Floats:
    # NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7.
    size = np.abs(values)
    t = 1 / (1 + 0.3275911 * 2**-0.5 * size)
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    return np.asarray(np.maximum(values, 0) - size / 2 * series * np.exp(size * size / -2))
