"""The published weights, read one tensor at a time so that a large model is never in memory whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx  # noqa: F401 (it teaches numpy bfloat16)
from safetensors import SafetensorError, safe_open

from stapes.errors import ModelError
from stapes.protocols import Floats


class Checkpoint:
    """Tensors by their names in transformers, as float32 whatever type they are stored in."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._first_file = files[0]
        self._places: dict[str, tuple[Path, str]] = {}
        for file in files:
            with _opened(file) as tensors:
                self._places |= {name.removeprefix("model."): (file, name) for name in tensors.keys()}  # noqa: SIM118

    def tensor(self, name: str, *shape: int | None) -> Floats:
        """Read a tensor that must have this shape, in which None stands for any size."""
        if name not in self._places:
            raise ModelError(f"{self._first_file} has no {name}; use the weights published with its config.json")
        file, stored_name = self._places[name]
        with _opened(file) as tensors:  # Closed each time, which returns the pages that were read.
            values = np.asarray(tensors.get_tensor(stored_name), np.float32)
        fits = values.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, values.shape, strict=True))
        if not fits:
            raise ModelError(f"{file} has {name} of shape {values.shape}, which does not fit its config.json")
        if not np.isfinite(values).all():
            raise ModelError(f"{file} has numbers in {name} that are not finite; get it again")
        return values

    def linear(self, name: str, inputs: int | None, outputs: int | None) -> tuple[Floats, Floats]:
        """A layer's weights as [inputs, outputs], and its bias, which is zero for keys."""
        weights = self.tensor(f"{name}.weight", outputs, inputs).T
        if name.endswith("k_proj"):
            return weights, np.zeros(weights.shape[1], np.float32)
        return weights, self.tensor(f"{name}.bias", weights.shape[1])

    def norm(self, name: str, width: int) -> tuple[Floats, Floats]:
        return self.tensor(f"{name}.weight", width), self.tensor(f"{name}.bias", width)

    def embeddings(self, n_tokens: int, width: int) -> Floats:
        """The rows of the first `n_tokens` tokens, which also turn the decoder's output into logits."""
        rows = self.tensor("decoder.embed_tokens.weight", None, width)
        if len(rows) < n_tokens:
            raise ModelError(f"{self._first_file} has {len(rows)} tokens, fewer than its tokenizer.json")
        return rows[:n_tokens]


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, framework="numpy") as tensors:
            yield tensors
    except (SafetensorError, OSError, TypeError, AttributeError) as error:  # The last two: a type that numpy lacks.
        raise ModelError(f"{file} is not a usable safetensors file; get it again ({error})") from error
