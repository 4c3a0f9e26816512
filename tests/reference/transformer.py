"""A transformer as its paper states it, in float64 on the plain weights, and random weights for it."""

import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


class RandomWeights:
    def __init__(self, width, seed=0):
        self.width, self._random = width, np.random.default_rng(seed)

    def normal(self, *shape):
        return self._random.standard_normal(shape, np.float32)

    def linear(self, inputs, outputs):
        return {"weights": self.normal(inputs, outputs) / np.float32(inputs**0.5), "bias": 0.2 * self.normal(outputs)}

    def norm(self):
        return {"scale": 1 + 0.2 * self.normal(self.width), "bias": 0.2 * self.normal(self.width)}

    def attention(self):
        parts = {part: self.linear(self.width, self.width) for part in ("query", "key", "value", "out")}
        return parts | {"norm": self.norm()}

    def layer(self, *, cross=False):
        hidden = 4 * self.width
        wide = {"norm": self.norm(), "in": self.linear(self.width, hidden), "out": self.linear(hidden, self.width)}
        layer = {"attention": self.attention(), "feed_forward": wide}
        return layer | {"cross_attention": self.attention()} if cross else layer


def linear(x, layer):
    return x.astype(float) @ layer["weights"] + (0 if layer["bias"] is None else layer["bias"])


def norm(x, layer):
    centred = x - x.mean(axis=1, keepdims=True)
    return centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5) * layer["scale"] + layer["bias"]


def attend(x, source, layer, n_heads, bias):
    """The result, and the scores as [heads, queries, keys]."""
    queries, keys, values = (
        np.stack(np.split(linear(rows, layer[part]), n_heads, axis=1))
        for rows, part in ((x, "query"), (source, "key"), (source, "value"))
    )
    scores = queries @ keys.transpose(0, 2, 1) / math.sqrt(keys.shape[2]) + bias
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    return linear(np.hstack(list(weights @ values / weights.sum(axis=2, keepdims=True))), layer["out"]), scores


def feed_forward(x, layer, design):
    return linear(ACTIVATIONS[design.activation](linear(x, layer["in"])), layer["out"])


def encode(x, layers, design, bias=0):
    for layer in layers:
        attention, wide = layer["attention"], layer["feed_forward"]
        if design.norm_first:
            normalized = norm(x, attention["norm"])
            x = x + attend(normalized, normalized, attention, design.n_heads, bias)[0]
            x = x + feed_forward(norm(x, wide["norm"]), wide, design)
        else:
            x = norm(x + attend(x, x, attention, design.n_heads, bias)[0], attention["norm"])
            x = norm(x + feed_forward(x, wide, design), wide["norm"])
    return x


def decode(tokens, states, weights, design, bias=0):
    """The logits after each token, and the cross attention's scores as [layers, heads, tokens, frames]."""
    x = weights.embedding[tokens] + weights.positions[: len(tokens)]
    if weights.embedding_norm:
        x = norm(x, weights.embedding_norm)
    causal, scores = np.triu(np.full((len(tokens), len(tokens)), -np.inf), 1), []
    for layer in weights.layers:
        attention, cross, wide = layer["attention"], layer["cross_attention"], layer["feed_forward"]
        normalized = norm(x, attention["norm"])
        x = x + attend(normalized, normalized, attention, design.n_heads, causal)[0]
        attended, layer_scores = attend(norm(x, cross["norm"]), states, cross, design.n_heads, bias)
        x = x + attended
        x = x + feed_forward(norm(x, wide["norm"]), wide, design)
        scores.append(layer_scores)
    output = weights.output or {"weights": weights.embedding.T, "bias": None}
    return linear(norm(x, weights.norm), output), np.array(scores)
