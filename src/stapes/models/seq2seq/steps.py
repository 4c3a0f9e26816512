"""Decoder steps over bound buffers, so that none copies a cache through Python."""

import math
import mmap
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats


def stated_vocabulary(session: Session) -> int | None:
    """How many tokens a decoder scores, unless its exporter left that open."""
    shape = session.outputs["logits"].shape
    return shape[-1] if shape and isinstance(shape[-1], int) else None


def empty_cache(session: Session, name: str) -> NDArray[Any]:
    """What a `[beams, heads, positions, size]` input takes before there is anything to remember."""
    return np.zeros((1, session.size_of(name, 1), 0, session.size_of(name, 3)), session.inputs[name].dtype)


def reserve(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that take memory only where they are written. Most of a cache never is, but NumPy asks for huge pages."""
    return np.ndarray(shape, dtype, mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY))


class GrowingCache:
    """For a graph that returns each cache one position longer: two buffers take turns as input and output."""

    _n_buffers = 2

    def __init__(
        self,
        binding: Binding,
        names: Mapping[str, str],
        prompt: Mapping[str, NDArray[Any]],
        n_beams: int,
        capacity: int,
    ) -> None:
        """`names` leads from each input to the output that continues it; `prompt` has those outputs for one beam."""
        planes = [prompt[present] for present in names.values()]
        _, n_heads, length, size = planes[0].shape
        self._binding = binding
        self._names = names
        shape = (len(names), n_beams, n_heads, capacity, size)
        self._buffers = [reserve(shape, planes[0].dtype) for _ in range(self._n_buffers)]
        self.array = self._view(length)
        """`[planes, beams, heads, positions, size]`, as the last run left it."""
        self.array[:, 0, :, :length] = np.concatenate(planes)

    def prepare(self, position: int) -> None:
        """Get ready for the run that appends `position`."""
        self._buffers.reverse()
        before, self.array = self.array, self._view(position + 1)
        self._bind(before, self.array)

    def _view(self, length: int) -> NDArray[Any]:
        """The start of the current buffer's memory, as a contiguous cache of this length."""
        buffer = self._buffers[0]
        return np.ndarray((*buffer.shape[:3], length, buffer.shape[4]), buffer.dtype, buffer)

    def _bind(self, pasts: NDArray[Any], presents: NDArray[Any]) -> None:
        for (past_name, present_name), past, present in zip(self._names.items(), pasts, presents, strict=True):
            self._binding.input(past_name, past)
            self._binding.output(present_name, present)


class InPlaceCache(GrowingCache):
    """For GroupQueryAttention, which appends to one buffer that is both its input and its output."""

    _n_buffers = 1
    _bound = False

    def prepare(self, position: int) -> None:
        if not self._bound:
            self._bind(self.array, self.array)
            self._bound = True

    def _view(self, length: int) -> NDArray[Any]:
        return super()._view(self._buffers[0].shape[3])


class BoundStep:
    """Runs a graph from `input_ids` to `logits`. The caller binds its other inputs, and updates them in `move_to`."""

    def __init__(
        self, binding: Binding, cache: GrowingCache, first_logits: NDArray[Any], move_to: Callable[[int], None]
    ) -> None:
        n_beams = cache.array.shape[1]
        self._binding = binding
        self._cache = cache
        self._move_to = move_to
        self._tokens = np.zeros(n_beams, np.int64)
        self._logits = np.empty((n_beams, first_logits.shape[-1]), first_logits.dtype)
        self._scores = self._logits if first_logits.dtype == np.float32 else np.empty_like(self._logits, np.float32)
        binding.input("input_ids", self._tokens[:, None])
        binding.output("logits", self._logits[:, None])

    @property
    def cache(self) -> NDArray[Any]:
        return self._cache.array

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        self._tokens[:] = tokens
        self._move_to(position)
        self._cache.prepare(position)
        self._binding.run()
        if self._scores is not self._logits:
            self._scores[:] = self._logits
        return self._scores
