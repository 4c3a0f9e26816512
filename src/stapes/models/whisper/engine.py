"""Whisper's network on the engine."""

import numpy as np

from stapes.models.transformer._encoder import Encoder
from stapes.models.transformer._layers import Memory
from stapes.models.transformer.decoder import Decoder
from stapes.models.whisper._convolutions import Convolution
from stapes.models.whisper.config import Config
from stapes.models.whisper.window import Window
from stapes.protocols import Floats, Tree


class FrontEnd:
    """From a window's features to the input of the encoder's first layer."""

    def __init__(self, tree: Tree, config: Config) -> None:
        self._first = Convolution(tree["first"], config.n_mels, stride=1)
        self._second = Convolution(tree["second"], config.width, stride=2)
        self._positions, self._width = tree["positions"], config.width

    def __call__(self, window: Window, threads: int = 1) -> Floats:
        hidden = np.empty((1 + len(window.features), self._width), np.float32)
        hidden[0] = 0
        self._first(np.pad(window.features, ((1, 1), (0, 0))), hidden[1:], threads)
        frames = np.empty((len(window.positions), self._width), np.float32)
        self._second(hidden, frames, threads)
        frames += self._positions[window.positions]
        return frames


class FusedNetwork:
    """Made from the tree of `prepare.write_network`."""

    most_pieces = 4  # Each holds its keys and values. With eight, whisper-base is 5% faster and a tenth larger.

    def __init__(self, tree: Tree, config: Config, threads: int) -> None:
        self.config = config
        self.decoder = Decoder(tree["decoder"], threads)
        self._front_end = FrontEnd(tree["front_end"], config)
        self._encoder = Encoder(tree["encoder"])
        self.most_calls = self._threads = threads

    def listen(self, window: Window) -> Memory:
        frames = self._front_end(window, self._threads)
        return self.decoder.listen(self._encoder.transform(frames, window.log_weights, self._threads))
