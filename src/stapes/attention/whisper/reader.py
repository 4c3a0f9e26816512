"""Reading the pieces of one stream: the language, the prompt, the search and its second attempt."""

from dataclasses import dataclass

import numpy as np

from stapes.attention.model import Reading
from stapes.attention.search import Hypothesis, Rules, search
from stapes.attention.task import Task
from stapes.attention.whisper.alignment import token_times
from stapes.attention.whisper.config import TEXT_POSITIONS
from stapes.attention.whisper.judging import Signs, deserves_full_window, is_invented
from stapes.attention.whisper.network import Network, TextDecoder
from stapes.attention.whisper.prompts import Prompts
from stapes.attention.whisper.window import Window, features_of, make_window
from stapes.interfaces import SAMPLE_RATE, Floats, Samples
from stapes.timing import timed

_DETECTION_SECONDS = 30
_USUAL_TOKENS_PER_SECOND = 8
_MOST_TOKENS_PER_SECOND = 30  # Some scripts take three tokens for a letter.
_SPARE_TOKENS = 24
_GATE_FRAME_SECONDS = 0.08


@dataclass(frozen=True, slots=True)
class _Attempt:
    decoder: TextDecoder
    opening: list[int]
    found: Hypothesis
    invented: bool
    votes: Floats
    """The stream's votes for each language, with this piece's."""


class WhisperReader:
    """Unless the language is given, each piece votes on it, by its length, until 30 s of speech have been heard."""

    def __init__(self, network: Network, prompts: Prompts, task: Task, *, pooled: bool) -> None:
        self._network = network
        self._prompts = prompts
        self._task = task
        self._pooled = pooled
        self._context = prompts.context(task.hotwords)
        self._votes: Floats = np.zeros(len(prompts.languages), np.float32)
        self._features = timed("features", features_of)
        self._encode = timed("encoder", network.encode)
        self._search = timed("search", self._write)

    @property
    def language(self) -> str | None:
        return self._task.language or (self._leader(self._votes) if self._votes.any() else None)

    def read(self, samples: Samples) -> Reading:
        features, seconds = self._features(samples, self._network.config.n_mels), len(samples) / SAMPLE_RATE
        window = make_window(features, pooled=self._pooled)
        attempt = self._attempt(window, seconds)
        if not (window.is_full or attempt.invented) and deserves_full_window(attempt.found, seconds):
            attempt = self._attempt(make_window(features, pooled=False), seconds)
        if attempt.invented or not attempt.found.tokens:
            return Reading(Hypothesis())
        self._votes, found = attempt.votes, attempt.found
        if not self._task.word_times:
            return Reading(found)
        scores = attempt.decoder.attention([*attempt.opening, *found.tokens, self._prompts.end])
        return Reading(found, *token_times(scores, len(found.tokens), samples))

    def _attempt(self, window: Window, seconds: float) -> _Attempt:
        return self._search(TextDecoder(self._network, self._encode(window), self._task.beam_size), seconds)

    def _write(self, decoder: TextDecoder, seconds: float) -> _Attempt:
        task, prompts, votes = self._task, self._prompts, self._votes
        if not task.language and votes.sum() < _DETECTION_SECONDS:
            votes = votes + seconds * _softmax(decoder.read([prompts.start], [0])[0, prompts.language_tokens])
        language = task.language or self._leader(votes)
        opening = prompts.opening(language, translate=task.translate_to not in (None, language))
        prompt = self._context + opening
        after_start, after_prompt = decoder.read(prompt, [len(self._context), len(prompt) - 1])
        signs = Signs(_softmax(after_start)[prompts.no_speech], _softmax(after_prompt)[prompts.descriptions].sum())
        found = search(decoder, after_prompt, self._rules(len(prompt), seconds), task.beam_size, task.options)
        return _Attempt(decoder, opening, found, is_invented(found, signs), votes)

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
