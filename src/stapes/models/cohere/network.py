"""Running Cohere Transcribe's graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.models.seq2seq.steps import BoundStep, GrowingCache, InPlaceCache, empty_cache, stated_vocabulary
from stapes.onnx.sessions import Binding, Session
from stapes.protocols import Floats, LoadSettings, Tree
from stapes.search.seq2seq.search import Step

SHORTEST_SECONDS = 0.1
LONGEST_SECONDS = 35

_KEEP_ONE = {"num_logits_to_keep": np.array(1, np.int64)}


class CohereEncoder:
    def __init__(self, session: Session) -> None:
        session.require("Cohere Transcribe's encoder", ["input_features"], ["last_hidden_state"])
        self._session = session
        self.n_mels = session.size_of("input_features", 2, default=128)

    def encode(self, features: Floats) -> Floats:
        return self._session.run({"input_features": features[None]}, ["last_hidden_state"])[0]


@dataclass(frozen=True, slots=True)
class Shortcuts:
    """What preparing found that a decoder's steps allow."""

    shared_cross: bool = False
    """All beams read one row of the cross caches."""
    in_place: bool = False
    """The self-attention caches can be appended to where they lie."""


def _cache_names(inputs: Sequence[str], kind: str) -> dict[str, str]:
    """From each cache's input to its output. The "decoder" kind is self-attention's, the "encoder" kind cross's."""
    return {name: name.replace("past_key_values", "present") for name in inputs if f".{kind}." in name}


class CohereDecoder:
    """The cross caches come from the `cross` graph if there is one, or else from the step that reads the prompt.

    Either way they are kept, and never asked for again: some exports return empty ones after the first step.
    """

    def __init__(self, step: Session, cross: Session | None, shortcuts: Shortcuts) -> None:
        self._step = step
        self._cross = cross
        self._shortcuts = shortcuts
        self.is_split = cross is not None
        self.self_names = _cache_names(list(step.inputs), "decoder")
        self.cross_names = _cache_names(list(step.inputs), "encoder")
        self._empty = {name: empty_cache(step, name) for name in [*self.self_names, *self.cross_names]}
        self.n_vocabulary = stated_vocabulary(step)

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        first = self._read_prompt(states, prompt)
        capacity = len(prompt) + max_tokens
        binding = Binding(self._step)
        cross = {past: first[present] for past, present in self.cross_names.items()}
        n_rows = 1 if self._shortcuts.shared_cross else n_beams
        for name, array in _taken_by(self._step, {**cross, "encoder_hidden_states": states}).items():
            binding.input(name, array if n_rows == 1 else array.repeat(n_rows, axis=0))
        positions, ones = np.zeros((n_beams, 1), np.int64), np.ones(n_beams * capacity, np.int64)
        for name, array in _taken_by(self._step, {"position_ids": positions, **_KEEP_ONE}).items():
            binding.input(name, array)

        def move_to(position: int) -> None:
            positions.fill(position)
            binding.input("attention_mask", ones[: n_beams * (position + 1)].reshape(n_beams, -1))

        cache_type = InPlaceCache if self._shortcuts.in_place else GrowingCache
        cache = cache_type(binding, self.self_names, first, n_beams, capacity)
        return BoundStep(binding, cache, first["logits"], move_to), first["logits"][0, -1].astype(np.float32)

    def _read_prompt(self, states: Floats, prompt: Sequence[int]) -> dict[str, NDArray[Any]]:
        inputs: dict[str, NDArray[Any]] = {
            "input_ids": np.array([prompt], np.int64),
            "attention_mask": np.ones((1, len(prompt)), np.int64),
            "position_ids": np.arange(len(prompt), dtype=np.int64)[None],
            "encoder_hidden_states": states,
            **_KEEP_ONE,
            **self._empty,
        }
        if self._cross is None:
            return _run(self._step, inputs)
        cross = _run(self._cross, inputs)
        return cross | _run(self._step, inputs | {past: cross[present] for past, present in self.cross_names.items()})


def open_published_decoder(session: Session) -> CohereDecoder:
    inputs = ["input_ids", "position_ids", "encoder_hidden_states", "past_key_values.0.decoder.key"]
    session.require("Cohere Transcribe's decoder", inputs, ["logits", "present.0.encoder.key"])
    return CohereDecoder(session, None, Shortcuts())


def open_prepared_decoder(folder: Path, metadata: Tree, settings: LoadSettings) -> CohereDecoder:
    cross = open_prepared(folder, metadata, "cross", settings) if "cross" in metadata["graphs"] else None
    return CohereDecoder(open_prepared(folder, metadata, "step", settings), cross, Shortcuts(**metadata["shortcuts"]))


def open_prepared(folder: Path, metadata: Tree, part: str, settings: LoadSettings) -> Session:
    """`metadata["graphs"]` tells for each part from which folder, if any, it borrows the published weights."""
    file, borrowed = folder / f"{part}.onnx", metadata["graphs"][part]
    plan_memory = part == "step"  # The others take a new length with nearly every piece.
    if borrowed is None:
        return Session(file, settings, plan_memory=plan_memory)
    name = f"the {part} graph prepared from {borrowed}"
    return Session(file.read_bytes(), settings, name=name, plan_memory=plan_memory, weights_folder=borrowed)


def _run(session: Session, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return dict(zip(session.outputs, session.run(_taken_by(session, inputs)), strict=True))


def _taken_by(session: Session, inputs: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {name: array for name, array in inputs.items() if name in session.inputs}
