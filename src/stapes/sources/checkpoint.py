"""A checkpoint's weights, read one tensor at a time so that a large model is never in memory whole."""

import math
import re
from collections.abc import Iterator, KeysView, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches numpy bfloat16)
import numpy as np
from safetensors import SafetensorError, safe_open

from stapes.errors import ModelError
from stapes.protocols import Floats


class Checkpoint:
    """Tensors by name, as float32 whatever type they are stored in.

    A name loses any `prefix`, and then each key of `renamings` in it is replaced by its value.
    """

    def __init__(self, files: Sequence[Path], prefix: str = "model.", renamings: Mapping[str, str] = {}) -> None:
        self.n_parameters = 0
        self._first_file = files[0]
        self._places: dict[str, tuple[Path, str]] = {}
        for file in files:
            with _opened(file) as tensors:
                for name in tensors.keys():  # noqa: SIM118
                    known_as = _renamed(name.removeprefix(prefix), renamings)
                    if known_as in self._places:
                        raise ModelError(f"{file} has a second {known_as}; use the weights of one model")
                    self._places[known_as] = file, name
                    self.n_parameters += math.prod(tensors.get_slice(name).get_shape())
        self._unread = set(self._places)

    @property
    def names(self) -> KeysView[str]:
        return self._places.keys()

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def tensor(self, name: str, *shape: int | None) -> Floats:
        """Read a tensor that must have this shape, in which None stands for any size."""
        if name not in self:
            raise ModelError(f"{self._first_file} has no {name}; use the weights published with its config.json")
        file, stored_name = self._places[name]
        with _opened(file) as tensors:  # Closed each time, which returns the pages that were read.
            values = np.asarray(tensors.get_tensor(stored_name), np.float32)
        fits = values.ndim == len(shape) and all(a in (None, b) for a, b in zip(shape, values.shape, strict=True))
        if not fits:
            raise ModelError(f"{file} has {name} of shape {values.shape}, which does not fit its config.json")
        if not np.isfinite(values).all():
            raise ModelError(f"{file} has numbers in {name} that are not finite; get it again")
        self._unread.discard(name)
        return values

    def linear(self, name: str, inputs: int | None, outputs: int | None, *, bias: bool = True) -> tuple[Floats, Floats]:
        """A layer's weights as [inputs, outputs], and its bias, or zeros for a layer that has none."""
        weights = self.tensor(f"{name}.weight", outputs, inputs).T
        n_outputs = weights.shape[1]
        return weights, self.tensor(f"{name}.bias", n_outputs) if bias else np.zeros(n_outputs, np.float32)

    def norm(self, name: str, width: int) -> tuple[Floats, Floats]:
        return self.tensor(f"{name}.weight", width), self.tensor(f"{name}.bias", width)

    def embeddings(self, name: str, n_tokens: int, width: int) -> Floats:
        """The rows of the first `n_tokens` tokens."""
        rows = self.tensor(f"{name}.weight", None, width)
        if len(rows) < n_tokens:
            raise ModelError(
                f"{self._first_file} has {len(rows)} tokens, fewer than its tokenizer.json; get both again"
            )
        return rows[:n_tokens]

    def refuse_unread(self, ignore: str | None = None) -> None:
        """A tensor that nobody read may change the result, unless the pattern `ignore` is found in its name."""
        if unread := sorted(name for name in self._unread if not (ignore and re.search(ignore, name))):
            raise ModelError(
                f"{self._first_file} has {unread[0]}, which stapes does not know; use a model of the usual design"
            )


def _renamed(name: str, renamings: Mapping[str, str]) -> str:
    for old, new in renamings.items():
        name = name.replace(old, new)
    return name


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with safe_open(file, framework="numpy") as tensors:
            yield tensors
    except (SafetensorError, OSError, TypeError, AttributeError) as error:  # The last two: a type that numpy lacks.
        raise ModelError(f"{file} is not a usable safetensors file; get it again ({error})") from error
