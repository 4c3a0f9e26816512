"""FastConformer on weights of any sizes. Each array is its own allocation, so a sanitizer sees every overrun."""

from contextlib import suppress

import numpy as np

from stapes.models.fastconformer._encoder import Encoder
from stapes.nn.packing import pack

from fuzzing import REFUSALS, damage_tree, seeds


class OddFastConformer:
    def __init__(self, random):
        self.random, self.numbers = random, np.random.default_rng(random.getrandbits(32))
        self.n_mels, self.longest, self.n_heads = self.size(), random.choice([1, 2, 25, 140]), random.randint(1, 3)
        self.width = self.n_heads * self.size()

    def size(self):
        return self.random.choice([1, 2, 3, 5, 15, 16, 17, 33])

    def floats(self, *shape):
        return 0.2 * self.numbers.standard_normal(shape, np.float32)

    def linear(self, n_inputs, n_outputs):
        return pack(self.floats(n_inputs, n_outputs), self.floats(n_outputs), int8=self.random.random() < 0.7)

    def depthwise(self, lines, taps, channels):
        return {"filters": self.floats(lines, taps, channels), "bias": self.floats(channels)}

    def norm(self):
        return {"scale": self.floats(self.width), "bias": self.floats(self.width)}

    def module(self, hidden, n_parts=1):
        width = self.width
        return {"norm": self.norm(), "in": self.linear(width, n_parts * hidden), "out": self.linear(hidden, width)}

    def block(self):
        positions = [self.linear(self.width // self.n_heads, 2 * self.longest - 1) for _ in range(self.n_heads)]
        return {
            "feed_forward1": self.module(self.size()),
            "attention": self.module(self.width, 3) | {"positions": positions},
            "convolution": self.module(self.width, 2) | {"depthwise": self.depthwise(1, self.size() | 1, self.width)},
            "feed_forward2": self.module(self.size()),
            "norm": self.norm(),
        }

    def weights(self):
        first, second, third = (self.size() for _ in range(3))
        stages = [
            {"depthwise": self.depthwise(3, 3, before), "pointwise": self.linear(before, after)}
            for before, after in [(first, second), (second, third)]
        ]
        flattened = self.linear(-(-self.n_mels // 8) * third, self.width)
        return {
            "n_mels": self.n_mels,
            "longest": self.longest,
            "input_scale": 2.0,
            "subsampling": {"first": self.linear(9, first), "stages": stages, "output": flattened},
            "blocks": [self.block(), self.block()],
            "output": self.random.choice([None, self.linear(self.width, self.size())]),
        }

    def run(self, weights):
        encoder, lengths = Encoder(weights), (1, self.random.randint(1, 8 * self.longest), 8 * self.longest)
        return [encoder.encode(self.floats(length, self.n_mels), self.random.randint(1, 2)) for length in lengths]


@seeds(10)
def test_any_sizes_that_fit_together_run(each_instruction_set, random):
    network = OddFastConformer(random)
    assert all(np.isfinite(encoded).all() for encoded in network.run(network.weights()))


@seeds(40)
def test_sizes_that_may_not_fit_together_run_or_are_refused(random):
    network = OddFastConformer(random)
    weights = network.weights()
    print(damage_tree(random, weights))
    with suppress(*REFUSALS):
        network.run(weights)
