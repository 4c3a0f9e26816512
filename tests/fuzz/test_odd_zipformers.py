"""The fused encoder on weights of any sizes. Each array is its own allocation, so a sanitizer sees every overrun."""

from contextlib import suppress

import numpy as np

from stapes.models.zipformer._encoder import Encoder, State
from stapes.nn.packing import PANEL, pack_float, pack_int8, quantize

from fuzzing import REFUSALS, damage_tree, seeds


class OddZipformer:
    """Sizes that fit together, but that no exporter would choose: 1, odd, or on either side of a vector's length."""

    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.streaming, self.n_mels = random.random() < 0.6, random.choice([7, 8, 23, 80])
        self.chunk = random.choice([12, 24, 132, 264] if self.streaming else [1, 2, 17, 100])

    def size(self):
        return self.random.choice([1, 2, 3, 5, 15, 16, 17, 33])

    def floats(self, *shape):
        return 0.2 * self.numbers.standard_normal(shape, np.float32)

    def linear(self, n_inputs, n_outputs):
        weights, bias = self.floats(n_inputs, n_outputs), self.floats(n_outputs)
        return pack_int8(*quantize(weights), bias) if self.random.random() < 0.7 else pack_float(weights, bias)

    def module(self, width, hidden, n_parts=1):
        return {"in": self.linear(width, n_parts * hidden), "out": self.linear(hidden, width)}

    def depthwise(self, width, lines, taps):
        return {"filters": self.floats(lines, taps, width), "bias": self.floats(width)}

    def norm(self, width):
        return {"bias": self.floats(width), "gain": 1.0}

    def weights(self):
        stacks = [self.stack() for _ in range(self.random.randint(1, 3))]
        return {
            "n_mels": self.n_mels,
            "chunk": self.chunk,
            "streaming": self.streaming,
            "front_end": self.front_end(),
            "stacks": stacks,
            "downsample": self.floats(self.random.randint(1, 3)),
            "output": self.linear(max(stack["width"] for stack in stacks), self.size()),
        }

    def front_end(self):
        first, second, third, width = (self.size() for _ in range(4))
        bins = ((self.n_mels - 1) // 2 - 1) // 2
        return {
            "convolutions": [self.linear(9, first), self.linear(9 * first, second), self.linear(9 * second, third)],
            "depthwise": self.depthwise(third, 7, 7),
            "pointwise": self.module(third, self.size()),
            "output": self.linear(bins * third, width),
            "norm": self.norm(width),
        }

    def stack(self):
        width, left, factor = self.size(), self.random.choice([0, 1, 7, 70]), self.random.choice([1, 2, 3, 4, 12])
        layers = [self.layer(width, left, -(-self.chunk // factor)) for _ in range(self.random.randint(0, 2))]
        resampling = {"downsample": self.floats(factor), "bypass": self.floats(width)} if factor > 1 else {}
        return {"width": width, "left_context": left, "layers": layers, **resampling}

    def layer(self, width, left, chunk):
        heads, position_width = self.random.randint(1, 3), self.size()
        return {
            "attention_weights": {
                "in": self.linear(width, heads * (2 * self.size() + position_width)),
                "positions": self.floats(heads, position_width, left + 2 * chunk - 1 + PANEL),
            },
            "nonlinear_attention": self.module(width, self.size(), n_parts=3),
            **{f"feed_forward{n}": self.module(width, self.size()) for n in (1, 2, 3)},
            **{f"self_attention{n}": self.module(width, heads * self.size()) for n in (1, 2)},
            **{f"convolution{n}": self.convolution(width, chunk) for n in (1, 2)},
            "middle_bypass": self.floats(width),
            "bypass": self.floats(width),
            "norm": self.norm(width),
        }

    def convolution(self, width, chunk):
        module = self.module(width, width, n_parts=2) | {"across_chunks": self.depthwise(width, 1, self.size())}
        if self.random.random() < 0.6:
            module |= {"within_chunk": self.depthwise(width, 1, self.size()), "edge_scales": self.floats(chunk, width)}
        return module

    def run(self, weights):
        encoder = Encoder(weights)
        state = State(encoder)
        if self.streaming:
            lengths = [2 * n_chunks * self.chunk + 13 for n_chunks in (1, encoder.most_chunks, 1)]
        else:
            lengths = [2 * n_frames + 7 for n_frames in (1, self.random.randint(1, self.chunk), self.chunk)]
        return [encoder.encode(self.floats(length, self.n_mels), state) for length in lengths]


@seeds(10)
def test_any_sizes_that_fit_together_run(each_instruction_set, random):
    zipformer = OddZipformer(random)
    assert all(np.isfinite(encoded).all() for encoded in zipformer.run(zipformer.weights()))


@seeds(60)
def test_sizes_that_may_not_fit_together_run_or_are_refused(random):
    zipformer = OddZipformer(random)
    weights = zipformer.weights()
    print(damage_tree(random, weights))
    with suppress(*REFUSALS):
        zipformer.run(weights)
