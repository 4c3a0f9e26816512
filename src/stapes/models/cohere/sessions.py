"""Cohere Transcribe's published graphs on onnxruntime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from stapes.nn.pages import reserve
from stapes.onnx.published import open_published
from stapes.onnx.reading import read_graph, serialize, weights_folder
from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats, LoadSettings
from stapes.search.seq2seq.search import Step, advance_each

_INT8_ARITHMETIC = 4  # An accuracy_level.
_KEEP_ONE = {"num_logits_to_keep": np.array(1, np.int64)}


class SessionEncoder:
    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = _open(file, settings)
        self._session.require("Cohere Transcribe's encoder", ["input_features"], ["last_hidden_state"])
        self.n_mels = self._session.size_of("input_features", 2, default=128)

    def encode(self, features: Floats) -> Floats:
        return self._session.run({"input_features": features[None]}, ["last_hidden_state"])[0]


class SessionDecoder:
    most_pieces = 1
    advance = staticmethod(advance_each)

    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = session = _open(file, settings)
        inputs = ["input_ids", "position_ids", "encoder_hidden_states", "past_key_values.0.decoder.key"]
        session.require("Cohere Transcribe's decoder", inputs, ["logits", "present.0.encoder.key"])
        self.n_vocabulary = session.stated_width("logits")
        self._empty_caches = {
            name: np.zeros((1, session.size_of(name, 1), 0, session.size_of(name, 3)), port.dtype)
            for name, port in session.inputs.items()
            if name.startswith("past_key_values")
        }

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        inputs: dict[str, NDArray[Any]] = {
            "input_ids": np.array([prompt], np.int64),
            "attention_mask": np.ones((1, len(prompt)), np.int64),
            "position_ids": np.arange(len(prompt), dtype=np.int64)[None],
            "encoder_hidden_states": states,
            **_KEEP_ONE,
            **self._empty_caches,
        }
        outputs = ["logits", *map(_present, self._empty_caches)]
        logits, *caches = self._session.run(_taken_by(self._session, inputs), outputs)
        rows = np.empty((n_beams, 1, logits.shape[-1]), logits.dtype)
        step = _Step(self._session, states, dict(zip(self._empty_caches, caches, strict=True)), rows, max_tokens)
        return step, logits[0, -1].astype(np.float32)


class _Step:
    """The graph returns each self-attention cache one position longer, so two buffers take turns as input and output.

    The cross caches are those that the prompt left, for some exports return empty ones after it.
    """

    def __init__(
        self, session: Session, states: Floats, caches: dict[str, NDArray[Any]], logits: NDArray[Any], max_tokens: int
    ) -> None:
        """`caches` are one beam's after the prompt, and `logits` is room for every beam's."""
        self._session, self._binding, self._logits, n_beams = session, Binding(session), logits, len(logits)
        self._binding.output("logits", logits)
        cross = {name: cache for name, cache in caches.items() if ".encoder." in name}
        for name, array in (cross | {"encoder_hidden_states": states}).items():
            self._binding.input(name, array.repeat(n_beams, axis=0) if n_beams > 1 else array)
        self._names = [name for name in caches if name not in cross]
        first = np.concatenate([caches[name] for name in self._names])
        n_planes, n_heads, length, size = first.shape
        shape = n_planes, n_beams, n_heads, length + max_tokens, size
        self._buffers = [reserve(shape, first.dtype) for _ in range(2)]
        self.cache = self._view(length)
        self.cache[:, 0] = first

    def advance(self, tokens: NDArray[np.int64], position: int) -> Floats:
        inputs = {
            "input_ids": np.array(tokens)[:, None],
            "attention_mask": np.ones((len(tokens), position + 1), np.int64),
            "position_ids": np.full((len(tokens), 1), position, np.int64),
        }
        for name, array in _taken_by(self._session, inputs | _KEEP_ONE).items():
            self._binding.input(name, array)
        self._buffers.reverse()
        before, self.cache = self.cache, self._view(position + 1)
        for name, past, present in zip(self._names, before, self.cache, strict=True):
            self._binding.input(name, past)
            self._binding.output(_present(name), present)
        self._binding.run()
        return self._logits[:, 0].astype(np.float32, copy=False)

    def _view(self, length: int) -> NDArray[Any]:
        """The start of the current buffer's memory, as a contiguous cache of this length."""
        buffer = self._buffers[0]
        return np.ndarray((*buffer.shape[:3], length, buffer.shape[4]), buffer.dtype, buffer)


def _open(file: Path, settings: LoadSettings) -> Session:
    """Block-quantised weights are multiplied as integers. Otherwise each run may unpack them, at 25 times the cost."""
    if not (settings.accelerate and settings.on_cpu):
        return open_published(file, settings)
    model = read_graph(file)
    for node in model.graph.all_nodes():
        if node.op_type == "MatMulNBits":
            node.attributes["accuracy_level"] = ir.AttrInt64("accuracy_level", _INT8_ARITHMETIC)
    return Session(serialize(model), settings, name=str(file), plan_memory=False, weights_folder=weights_folder(model))


def _present(past: str) -> str:
    return past.replace("past_key_values", "present")


def _taken_by(session: Session, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: array for name, array in inputs.items() if name in session.inputs}
