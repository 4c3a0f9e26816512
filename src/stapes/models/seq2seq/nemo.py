"""What Canary and Cohere Transcribe both take from NeMo: the features, the prompt, and the way through a piece."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from stapes.errors import ModelError, blaming_model
from stapes.features import NEMO, log_mel, normalize_bins
from stapes.models.seq2seq.model import segment_of
from stapes.models.seq2seq.task import Task
from stapes.nn.timing import timed
from stapes.protocols import SAMPLE_RATE, Floats, Piece, PieceLengths, Recognition, Samples
from stapes.search.seq2seq.search import Hypothesis, Move, Rules, Start, Step, search_in_step
from stapes.text.vocabulary import WORD_START, Vocabulary

END_OF_TEXT = "<|endoftext|>"
FRAMES_PER_SECOND = 12.5
"""Of the encoder's output."""
PROMPT_ROOM = 16
"""The fewest positions that hold a prompt and some text."""

# Read speech takes 3 to 6 tokens a second, and fast speech in a script that is spelt in bytes several times that.
_USUAL_TOKENS_PER_SECOND = 10
_MOST_TOKENS_PER_SECOND = 30
_SPARE_TOKENS = 16
_MOST_BEAMS = 16  # Of all the pieces that are decoded in step. More would cost memory and save little.


class Encoder(Protocol):
    @property
    def n_mels(self) -> int: ...

    def encode(self, features: Floats) -> Floats:
        """From `[frames, mels]` to `[1, frames / 8, width]`."""


class TextDecoder(Protocol):
    @property
    def n_vocabulary(self) -> int | None:
        """How many tokens it scores, if its graph says."""

    @property
    def most_pieces(self) -> int:
        """How many pieces are worth decoding in step."""

    def start(self, states: Floats, prompt: Sequence[int], n_beams: int, max_tokens: int) -> tuple[Step, Floats]:
        """Read the prompt while attending to the encoder's `states`. Return the logits that follow it, too."""

    def advance(self, moves: Sequence[Move[Any]]) -> list[Floats]:
        """Take the next step of several texts."""


def features_of(samples: Samples, n_mels: int, shortest: float = 0) -> Floats:
    """Normalised log-mel frames. Audio under `shortest` seconds is centred in silence."""
    missing = round(shortest * SAMPLE_RATE) - len(samples)
    if missing > 0:
        samples = np.pad(samples, (missing // 2, missing - missing // 2))
    return normalize_bins(log_mel(samples, replace(NEMO, n_mels=n_mels)))


def build_prompt(vocabulary: Vocabulary, task: Task, *, word_mark: bool) -> list[int]:
    punctuation = "pnc" if task.options.punctuation else "nopnc"
    tags = ["startofcontext", "startoftranscript", "emo:undefined", task.language, task.translate_to or task.language]
    prompt = [vocabulary.id_of(f"<|{tag}|>") for tag in [*tags, punctuation, "noitn", "notimestamp", "nodiarize"]]
    if word_mark:
        first_mark = vocabulary.id_of(WORD_START)  # Canary has one for each language, and onnx-asr takes the last.
        prompt.insert(0, max(i for i in range(first_mark, len(vocabulary)) if vocabulary.pieces[i] == WORD_START))
    return prompt


@dataclass(frozen=True, slots=True)
class Network:
    """A loaded encoder and decoder, with their family's habits."""

    encoder: Encoder
    decoder: TextDecoder
    vocabulary: Vocabulary
    lengths: PieceLengths
    n_positions: int
    shortest_seconds: float = 0
    word_mark: bool = False
    """Whether the prompt always begins with one."""

    def open(self, task: Task) -> "NemoDecoding":
        return NemoDecoding(self, task)


class NemoDecoding:
    threads = 1

    def __init__(self, network: Network, task: Task) -> None:
        self.lengths = network.lengths
        self.batch_size = max(min(network.decoder.most_pieces, _MOST_BEAMS // task.beam_size), 1)
        self._network = network
        self._task = task
        word_mark = network.word_mark or task.options.prefix == "onnx-asr"
        self._prompt = build_prompt(network.vocabulary, task, word_mark=word_mark)
        self._end_token = network.vocabulary.id_of(END_OF_TEXT)
        self._folder = Path(network.vocabulary.source).parent
        self._features = timed("features", features_of)
        self._encode = timed("encoder", network.encoder.encode)
        self._search = timed("search", self._decode)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        if len(pieces) > self.batch_size:
            return self.recognize(pieces[: self.batch_size]) + self.recognize(pieces[self.batch_size :])
        network = self._network
        features = [self._features(piece.samples, network.encoder.n_mels, network.shortest_seconds) for piece in pieces]
        with blaming_model(self._folder):
            found = self._search(list(map(self._encode, features)), pieces)
        segments = (segment_of(text, network.vocabulary, piece) for text, piece in zip(found, pieces, strict=True))
        return list(map(Recognition, segments))

    def _decode(self, encoded: Sequence[Floats], pieces: Sequence[Piece]) -> list[Hypothesis]:
        starts = [self._start(states, piece.seconds) for states, piece in zip(encoded, pieces, strict=True)]
        return search_in_step(starts, self._network.decoder.advance, self._task.beam_size, self._task.options)

    def _start(self, states: Floats, seconds: float) -> Start[Step]:
        prompt, task = self._prompt, self._task
        room = self._network.n_positions - len(prompt)
        rules = Rules(
            self._end_token,
            len(prompt),
            max_tokens=min(math.ceil(seconds * _MOST_TOKENS_PER_SECOND) + _SPARE_TOKENS, room),
            usual_tokens=math.ceil(seconds * _USUAL_TOKENS_PER_SECOND) + _SPARE_TOKENS,
            n_frames=states.shape[1],
        )
        step, scores = self._network.decoder.start(states, prompt, task.beam_size, rules.max_tokens)
        if len(scores) > len(vocabulary := self._network.vocabulary):
            raise ModelError(f"{vocabulary.source} has fewer than the model's {len(scores)} tokens; get it again")
        return Start(step, scores, rules)
