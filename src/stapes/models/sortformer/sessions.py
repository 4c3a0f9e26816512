"""Sortformer's published graph on onnxruntime."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ModelError
from stapes.features import NEMO
from stapes.models.sortformer.geometry import MELS_PER_FRAME
from stapes.onnx.published import open_published
from stapes.protocols import Floats, LoadSettings

_INPUTS = ("chunk", "spkcache", "fifo")
OUTPUTS: Final = ("spkcache_fifo_chunk_preds", "chunk_pre_encode_embs")


class SessionNetwork:
    """A session that is known to have Sortformer's interface, and the sizes that its graph states."""

    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = session = open_published(file, settings)
        session.require("a streaming Sortformer", [*_INPUTS, *(f"{name}_lengths" for name in _INPUTS)], OUTPUTS)
        self.features = replace(NEMO, n_mels=session.size_of("chunk", 2))
        self.width = session.size_of("spkcache", 2)
        # An exporter may leave an output's sizes unnamed, so the graph itself is asked.
        nothing = np.zeros((0, self.width), np.float32)
        self.n_speakers: int = self._run(np.zeros((1, self.features.n_mels), np.float32), nothing, nothing)[0].shape[-1]

    def step(self, mels: Floats, cache: Floats, fifo: Floats) -> tuple[Floats, Floats]:
        probabilities, embeddings = self._run(mels, cache, fifo)
        n_frames = -(-len(mels) // MELS_PER_FRAME)
        expected = (1, len(cache) + len(fifo) + n_frames, self.n_speakers), (1, n_frames, self.width)
        if (shapes := (probabilities.shape, embeddings.shape)) != expected:
            raise ModelError(f"{self._session.name} returns shapes {shapes}, not {expected}; use other ONNX files")
        if not probabilities.dtype == embeddings.dtype == np.float32:
            raise ModelError(f"{self._session.name} does not return float32; use other ONNX files")
        if not np.isfinite(probabilities).all():
            raise ModelError(f"{self._session.name} returns NaN, so its weights are damaged; get it again")
        return probabilities[0], embeddings[0]

    def _run(self, *parts: Floats) -> list[Floats]:
        return self._session.run(inputs_for(*parts), OUTPUTS)


def inputs_for(*parts: Floats) -> dict[str, NDArray[Any]]:
    """From the mel frames, the cache and the FIFO."""
    inputs = {name: part[np.newaxis] for name, part in zip(_INPUTS, parts, strict=True)}
    return inputs | {f"{name}_lengths": np.array([part.shape[1]], np.int64) for name, part in inputs.items()}
