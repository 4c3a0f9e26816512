"""The published graphs, untouched, on onnxruntime."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ModelError
from stapes.features import KALDI
from stapes.models.zipformer.encoders import FEWEST_MEL_FRAMES, Chunking, Encode, EnterStage
from stapes.onnx.files import read_metadata
from stapes.onnx.published import open_published
from stapes.onnx.sessions import Binding, Port, Session
from stapes.protocols import Floats, LoadSettings
from stapes.search.transducer._head import CallbackHead

_LONGEST_WINDOW = 4000  # Mel frames; published models take at most a few hundred.
_LONGEST_CONTEXT = 8  # Tokens; published models have 2.
_LARGEST_STATE = 1 << 26  # Numbers per stream; a 66 M model keeps under a million.


class SessionEncoder:
    most_chunks = 1

    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self.session = open_published(file, settings, plan_memory="decode_chunk_len" in read_metadata(file))
        self._features, *self._other_inputs = self.session.inputs.values()
        self._output = next(iter(self.session.outputs.values()))
        if self._features.shape[2:] != (KALDI.n_mels,) or self.session.metadata.get("feature") == "whisper":
            raise ModelError(
                f"{file} is not a Zipformer encoder for {KALDI.n_mels} Kaldi features; use other ONNX files"
            )
        if self._output.dtype != np.float32:
            raise ModelError(f"{file} returns {self._output.dtype}, not float32; use other ONNX files")
        if sum(math.prod(_one_row(port)) for port in self._other_inputs) > _LARGEST_STATE:
            raise ModelError(f"{file} declares an impossibly large state; export it again")
        self.chunking = self._read_chunking() if len(self._other_inputs) != 1 else None
        # One run tells the output's size, and shows now if the graph is one of those that load but cannot run.
        self._shortest_input = (self.chunking.window if self.chunking else FEWEST_MEL_FRAMES, KALDI.n_mels)
        self._output_shape = self._run(np.zeros(self._shortest_input, np.float32))[None].shape
        self.width = self._output_shape[-1]
        if len(self._output_shape) != 3 or (self.chunking and self._output_shape[1] != self.chunking.frames):
            raise ModelError(f"{file} is not a Zipformer encoder: its output has shape {self._output_shape}")

    def open(self) -> Encode:
        if not self.chunking:
            return self._run
        inputs = self.inputs_for(np.zeros(self._shortest_input, np.float32))
        return _BoundStream(self.session, inputs, self._output_shape)

    def _run(self, mels: Floats, enter_stage: EnterStage | None = None) -> Floats:
        encoded: Floats = self.session.run(self.inputs_for(mels), [self._output.name])[0][0]
        return encoded

    def inputs_for(self, mels: Floats) -> dict[str, NDArray[Any]]:
        """The inputs for an utterance, or for a stream's first chunk: there every state is zero."""
        inputs: dict[str, NDArray[Any]] = {self._features.name: mels[None]}
        for port in self._other_inputs:
            inputs[port.name] = np.full(_one_row(port), 0 if self.chunking else len(mels), port.dtype)
        return inputs

    def _read_chunking(self) -> Chunking:
        chunking = Chunking(_number(self.session, "T"), _number(self.session, "decode_chunk_len"))
        if not chunking.shift <= chunking.window <= _LONGEST_WINDOW:
            raise ModelError(f"{self.session.name} declares impossible chunks, {chunking}; export it again")
        for port in self._other_inputs:
            if f"new_{port.name}" not in self.session.outputs:
                raise ModelError(f"{self.session.name} has no output new_{port.name} for its state; export it again")
        return chunking


def _one_row(port: Port) -> list[int]:
    return [size if isinstance(size, int) else 1 for size in port.shape]


class _BoundStream:
    """Two sets of states take turns as input and output, so no state is ever copied or bound again."""

    def __init__(self, session: Session, inputs: dict[str, NDArray[Any]], output_shape: tuple[int, ...]) -> None:
        (features_name, self._features), *states = inputs.items()
        self._output = np.zeros(output_shape, np.float32)
        self._bindings = [Binding(session), Binding(session)]
        for binding in self._bindings:
            binding.input(features_name, self._features)
            binding.output(next(iter(session.outputs)), self._output)
        for name, state in states:
            other = np.zeros_like(state)
            for binding, (source, target) in zip(self._bindings, [(state, other), (other, state)], strict=True):
                binding.input(name, source)
                binding.output(f"new_{name}", target)

    def __call__(self, mels: Floats, enter_stage: EnterStage | None = None) -> Floats:
        self._features[0] = mels
        self._bindings[0].run()
        self._bindings.reverse()
        return self._output.reshape(self._output.shape[1:]).copy()


def open_head(decoder_file: Path, joiner_file: Path, settings: LoadSettings) -> CallbackHead:
    """A head that runs the decoder's and joiner's graphs."""
    decoder, joiner = Session(decoder_file, settings), Session(joiner_file, settings)
    if len(decoder.inputs) != 1 or len(joiner.inputs) != 2:
        raise ModelError(
            f"{decoder_file} and {joiner_file.name} are not a Zipformer's decoder and joiner; get them again"
        )
    (tokens,) = decoder.inputs.values()
    context_size, n_tokens = _number(decoder, "context_size"), _number(decoder, "vocab_size")

    def predict(newest: NDArray[np.int32], memories: Floats) -> tuple[Floats, Floats]:
        """A memory holds each token plus one, so that it starts as the -1 that stands before the first."""
        memories = np.column_stack([memories[:, 1:], newest + 1])
        return _run_rows(decoder, (memories - 1).astype(tokens.dtype)), memories

    def join(encoded: Floats, predicted: Floats) -> Floats:
        return _run_rows(joiner, encoded, predicted)

    if context_size > _LONGEST_CONTEXT:
        raise ModelError(f"{decoder_file} has a context of {context_size} tokens, which is more than stapes supports")
    predicted, _ = predict(np.zeros(1, np.int32), np.zeros((1, context_size), np.float32))
    width = predicted.shape[-1]
    stated_width = next(iter(joiner.inputs.values())).shape[-1:]
    if stated_width not in ((), (width,)) or join(predicted, predicted).shape != (1, n_tokens):
        raise ModelError(f"{decoder_file} and {joiner_file.name} belong to different models; use one model's files")
    sizes = {"width": width, "prediction_width": width, "memory_width": context_size, "context_size": context_size}
    return CallbackHead(predict, join, n_tokens=n_tokens, **sizes)


def _run_rows(session: Session, *arrays: NDArray[Any]) -> Floats:
    def run(rows: slice) -> Floats:
        return session.run({name: array[rows] for name, array in zip(session.inputs, arrays, strict=True)})[0]

    if next(iter(session.inputs.values())).shape[:1] == (1,):  # Exports for phones fix the batch size.
        return np.concatenate([run(slice(row, row + 1)) for row in range(len(arrays[0]))])
    return run(slice(None))


def _number(session: Session, key: str) -> int:
    text = session.metadata.get(key, "")
    if not text.isdecimal() or not int(text):
        raise ModelError(f"{session.name} has no valid {key} in its metadata; export it with icefall's script")
    return int(text)
