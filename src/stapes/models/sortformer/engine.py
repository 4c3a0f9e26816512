"""Sortformer on the engine: a FastConformer, a transformer, and two linear layers that tell who speaks."""

from dataclasses import replace

import numpy as np

from stapes.features import NEMO
from stapes.models.fastconformer._encoder import Encoder as FastConformer
from stapes.models.transformer._encoder import Encoder as Transformer
from stapes.nn._linear import Linear
from stapes.protocols import Floats, Tree


class FusedNetwork:
    def __init__(self, tree: Tree, threads: int) -> None:
        self._encoder, self._transformer = FastConformer(tree["encoder"]), Transformer(tree["transformer"])
        self._hidden, self._output = Linear(tree["hidden"]), Linear(tree["output"])
        self._threads = threads
        self.features = replace(NEMO, n_mels=self._encoder.n_mels)
        self.width: int = self._encoder.width
        self.n_speakers: int = tree["output"]["n_outputs"]

    def step(self, mels: Floats, cache: Floats, fifo: Floats) -> tuple[Floats, Floats]:
        embeddings = self._encoder.subsample(mels, self._threads)
        frames = self._encoder.transform(np.concatenate([cache, fifo, embeddings]), self._threads)
        frames = self._transformer.transform(frames, threads=self._threads)
        logits = self._output(np.maximum(self._hidden(np.maximum(frames, 0)), 0))
        with np.errstate(invalid="ignore"):  # The check while preparing refuses weights that give NaN.
            return np.exp(-np.logaddexp(0, -logits)), embeddings  # A sigmoid that cannot overflow.
