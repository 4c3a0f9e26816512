"""Reading the pieces of one stream: the language, the prompt, the search and its second attempt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stapes.models.seq2seq.model import segment_of
from stapes.models.seq2seq.task import Task
from stapes.models.whisper.alignment import token_times
from stapes.models.whisper.config import TEXT_POSITIONS
from stapes.models.whisper.filters import Signs, deserves_full_window, is_invented, prompt_did_harm
from stapes.models.whisper.network import Network, TextDecoder, encode
from stapes.models.whisper.prompts import Prompts
from stapes.models.whisper.window import Window, features_of, make_window
from stapes.nn.timing import timed
from stapes.protocols import Floats, Piece, PieceLengths, Recognition
from stapes.results import Segment
from stapes.search.seq2seq.search import Hypothesis, Rules, search
from stapes.text.vocabulary import Vocabulary

_DETECTION_SECONDS = 30
_USUAL_TOKENS_PER_SECOND = 8
_MOST_TOKENS_PER_SECOND = 30  # Some scripts take three tokens for a letter.
_SPARE_TOKENS = 24
_GATE_FRAME_SECONDS = 0.08


@dataclass(frozen=True, slots=True)
class _Attempt:
    decoder: TextDecoder
    votes: Floats
    """The stream's votes for each language, with this piece's."""
    opening: list[int]
    found: Hypothesis
    signs: Signs
    invented: bool


@dataclass(frozen=True, slots=True)
class Whisper:
    """A loaded model."""

    network: Network
    prompts: Prompts
    lengths: PieceLengths
    pooled: bool
    hint_script: bool

    @property
    def vocabulary(self) -> Vocabulary:
        return self.prompts.vocabulary

    def open(self, task: Task) -> "WhisperDecoding":
        return WhisperDecoding(self, task)


class WhisperDecoding:
    """Unless the language is given, each piece votes on it, by its length, until 30 s of speech have been heard."""

    batch_size = threads = 1

    def __init__(self, model: Whisper, task: Task) -> None:
        network, prompts, self.lengths = model.network, model.prompts, model.lengths
        self._network = network
        self._prompts = prompts
        self._task = task
        self._pooled = model.pooled
        self._hint_script = model.hint_script
        self._hotwords = prompts.context(task.hotwords)
        self._votes: Floats = np.zeros(len(prompts.languages), np.float32)
        self._features = timed("features", features_of)
        self._encode = timed("encoder", encode)
        self._search = timed("search", search)

    @property
    def language(self) -> str | None:
        return self._task.language or (self._leader(self._votes) if self._votes.any() else None)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        return [Recognition(self._read(piece)) for piece in pieces]

    def _read(self, piece: Piece) -> Segment:
        samples, vocabulary = piece.samples, self._prompts.vocabulary
        features, seconds = self._features(samples, self._network.config.n_mels), piece.seconds
        window = make_window(features, pooled=self._pooled)
        attempt = self._attempt(window, seconds)
        if not (window.is_full or attempt.invented) and deserves_full_window(attempt.found, attempt.signs, seconds):
            del attempt  # Its arrays need not be held beside the larger ones.
            attempt = self._attempt(make_window(features, pooled=False), seconds)
        if attempt.invented or not attempt.found.tokens:
            return segment_of(Hypothesis(), vocabulary, piece)
        self._votes = attempt.votes
        found = self._respell(attempt, seconds)
        if not self._task.word_times:
            return segment_of(found, vocabulary, piece)
        scores = attempt.decoder.attention([*attempt.opening, *found.tokens, self._prompts.end])
        return segment_of(found, vocabulary, piece, *token_times(scores, len(found.tokens), samples))

    def _attempt(self, window: Window, seconds: float) -> _Attempt:
        task, prompts, votes = self._task, self._prompts, self._votes
        decoder = TextDecoder(self._network, self._encode(self._network, window), task.beam_size)
        if not task.language and votes.sum() < _DETECTION_SECONDS:
            votes = votes + seconds * _softmax(decoder.read([prompts.start], [0])[0, prompts.language_tokens])
        language = task.language or self._leader(votes)
        opening = prompts.opening(language, translate=task.translate_to not in (None, language))
        after_start, after_opening = decoder.read(opening, [0, len(opening) - 1])
        signs = Signs(_softmax(after_start)[prompts.no_speech], _softmax(after_opening)[prompts.descriptions].sum())
        found = self._search(decoder, after_opening, self._rules(len(opening), seconds), task.beam_size, task.options)
        return _Attempt(decoder, votes, opening, found, signs, is_invented(found, signs, seconds, prompts.vocabulary))

    def _respell(self, attempt: _Attempt, seconds: float) -> Hypothesis:
        """Write the text again after any prompt. A prompt alone would make words of noise, and could hide a loss."""
        task, context = self._task, self._hotwords
        if not context and self._hint_script:
            context = self._prompts.script_hint(task.translate_to or self.language)
        if not context:
            return attempt.found
        prompt = context + attempt.opening
        [scores] = attempt.decoder.read(prompt, [len(prompt) - 1])
        found = self._search(attempt.decoder, scores, self._rules(len(prompt), seconds), task.beam_size, task.options)
        harmed = prompt_did_harm(found, attempt.found, task.hotwords, self._prompts.vocabulary)
        return attempt.found if harmed else found

    def _rules(self, prompt_length: int, seconds: float) -> Rules:
        room = TEXT_POSITIONS - prompt_length - 1  # Word times need a position for the end of the text.
        return Rules(
            end_token=self._prompts.end,
            prompt_length=prompt_length,
            max_tokens=min(round(_MOST_TOKENS_PER_SECOND * seconds) + _SPARE_TOKENS, room),
            usual_tokens=round(_USUAL_TOKENS_PER_SECOND * seconds) + _SPARE_TOKENS,
            n_frames=int(seconds / _GATE_FRAME_SECONDS),
            suppressed=self._prompts.suppressed,
            suppressed_first=self._prompts.suppressed_first,
        )

    def _leader(self, votes: Floats) -> str:
        return self._prompts.languages[votes.argmax()]


def _softmax(logits: Floats) -> Floats:
    weights: Floats = np.exp(logits - logits.max())
    weights /= weights.sum()
    return weights
