"""NeMo's exported graphs, untouched, on onnxruntime."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stapes.errors import ModelError
from stapes.models.fastconformer.weights import SUBSAMPLING
from stapes.onnx.published import open_published
from stapes.onnx.sessions import Session
from stapes.protocols import Floats, LoadSettings
from stapes.search.transducer._head import CallbackHead
from stapes.text.vocabulary import Vocabulary

_MOST_DURATIONS = 16


class SessionEncoder:
    def __init__(self, file: Path, settings: LoadSettings) -> None:
        self._session = open_published(file, settings)
        self._session.require("Parakeet's encoder", ["audio_signal", "length"], ["outputs"])
        self.n_mels = self._session.size_of("audio_signal", 1)
        n_frames, self.width = self.encode(np.zeros((2 * SUBSAMPLING, self.n_mels), np.float32)).shape
        if n_frames != 2:
            raise ModelError(
                f"{file} is not Parakeet's encoder, which shortens its input {SUBSAMPLING} times; use other ONNX files"
            )

    def encode(self, mels: Floats, threads: int = 1) -> Floats:
        """The session has its own threads."""
        inputs = {"audio_signal": np.ascontiguousarray(mels.T[None]), "length": np.array([len(mels)])}
        return np.ascontiguousarray(self._session.run(inputs, ["outputs"])[0][0].T)


def open_head(graphs: Sequence[Path], vocabulary: Vocabulary, settings: LoadSettings) -> CallbackHead:
    """A head that runs one graph for predictor and joiner together, or one for each."""
    n_tokens, sessions = len(vocabulary), [Session(graph, settings) for graph in graphs]
    steps = _JoinedGraph(*sessions) if len(sessions) == 1 else _SeparateGraphs(*sessions)
    width = sessions[-1].size_of("encoder_outputs", 1)
    predictions, memories = steps.predict(np.zeros(1, np.int32), np.zeros((1, steps.lstm.memory_width), np.float32))
    n_durations = steps.join(np.zeros((1, width), np.float32), predictions).shape[1] - n_tokens
    if not 0 <= n_durations <= _MOST_DURATIONS or vocabulary[n_tokens - 1]:
        raise ModelError(f"{vocabulary.source} does not list the tokens of {graphs[-1].name}; get them both again")
    return CallbackHead(
        steps.predict,
        steps.join,
        width=width,
        n_tokens=n_tokens,
        prediction_width=predictions.shape[1],
        memory_width=memories.shape[1],
        blank=n_tokens - 1,
        durations=range(n_durations),  # The files do not say, and every published model's count from 0.
    )


class _LstmGraph:
    """A graph that ends its inputs and outputs with the LSTM's two states, whose names the exporter made up."""

    def __init__(self, session: Session) -> None:
        session.require("Parakeet's predictor", ["targets", "target_length"], ["outputs"])
        self._session = session
        self._states = list(session.inputs)[-2:]
        self._shape = 2, session.size_of(self._states[0], 0), session.size_of(self._states[0], 2)
        self.memory_width = int(np.prod(self._shape))

    def run(self, tokens: NDArray[Any], memories: Floats, frames: Floats | None = None) -> tuple[Floats, Floats]:
        """The first output and the new memories. Each row runs alone, as an export may fix its batch size."""
        outputs, new_memories = [], []
        for row, memory in enumerate(memories):
            inputs = dict(zip(self._states, memory.reshape(self._shape)[:, :, None], strict=True))
            inputs |= {"targets": np.full((1, 1), tokens[row], np.int32), "target_length": np.ones(1, np.int32)}
            if frames is not None:
                inputs["encoder_outputs"] = frames[None, row, :, None]
            output, *_, hidden, cell = self._session.run(inputs)
            outputs.append(output.ravel())
            new_memories.append(np.ravel([hidden, cell]))
        return np.stack(outputs), np.stack(new_memories)


class _SeparateGraphs:
    def __init__(self, predictor: Session, joiner: Session) -> None:
        joiner.require("Parakeet's joiner", ["encoder_outputs", "decoder_outputs"], ["outputs"])
        self.lstm, self._joiner = _LstmGraph(predictor), joiner

    def predict(self, tokens: NDArray[np.int32], memories: Floats) -> tuple[Floats, Floats]:
        return self.lstm.run(tokens, memories)

    def join(self, frames: Floats, predictions: Floats) -> Floats:
        inputs = {"encoder_outputs": frames[:, :, None], "decoder_outputs": predictions[:, :, None]}
        return self._joiner.run(inputs)[0].reshape(len(frames), -1)


class _JoinedGraph:
    """The predictor's output never leaves this graph, so a prediction is what gives it: a token and the old memory."""

    def __init__(self, session: Session) -> None:
        session.require("Parakeet's predictor and joiner", ["encoder_outputs"], [])
        self.lstm, self._width = _LstmGraph(session), session.size_of("encoder_outputs", 1)

    def predict(self, tokens: NDArray[np.int32], memories: Floats) -> tuple[Floats, Floats]:
        _, new_memories = self.lstm.run(tokens, memories, np.zeros((len(tokens), self._width), np.float32))
        return np.column_stack([tokens.astype(np.float32), memories]), new_memories

    def join(self, frames: Floats, predictions: Floats) -> Floats:
        return self.lstm.run(predictions[:, 0], predictions[:, 1:], frames)[0]
