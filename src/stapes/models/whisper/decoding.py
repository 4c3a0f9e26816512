"""From pieces to their words: the window, the language, the prompt and the search.

The pieces of one call take each of these steps together, so that they share the decoder's passes over its weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stapes.models.seq2seq.model import segment_of
from stapes.models.seq2seq.task import Task
from stapes.models.transformer.decoder import Reading
from stapes.models.whisper.alignment import count_spoken, token_times
from stapes.models.whisper.config import TEXT_POSITIONS
from stapes.models.whisper.filters import Signs, is_invented, is_sure, prompt_did_harm, stumbled
from stapes.models.whisper.languages import Language, LanguageDetector, softmax
from stapes.models.whisper.network import Context, Encoded, Network
from stapes.models.whisper.prompts import Prompts
from stapes.models.whisper.window import LEAD_IN_FRAMES, features_of, framed_as_a_clip, make_window
from stapes.nn.timing import timed
from stapes.protocols import Floats, Piece, PieceLengths, Recognition
from stapes.search.seq2seq.search import Hypothesis, Rules, Start, search_in_step
from stapes.text.vocabulary import Vocabulary

_CLIP_SECONDS = 4
_USUAL_TOKENS_PER_SECOND = 8
_MOST_TOKENS_PER_SECOND = 30  # Some scripts take three tokens for a letter.
_SPARE_TOKENS = 24
_GATE_FRAME_SECONDS = 0.08
_MOST_BEAMS = 16  # In one step. More gain little, and each has a cache.


@dataclass(frozen=True, slots=True)
class Whisper:
    """A loaded model."""

    network: Network
    prompts: Prompts
    lengths: PieceLengths
    pooled_frames: int | None
    accelerated: bool
    """Without this, a piece is padded and prompted exactly as transformers does it."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.prompts.vocabulary

    def open(self, task: Task) -> "WhisperDecoding":
        if not (task.language or task.languages):
            task = replace(task, language=self.network.config.language)
        return WhisperDecoding(self, task)


@dataclass(frozen=True, slots=True)
class _Text:
    """What one search wrote, and the context that has read it."""

    found: Hypothesis
    context: Context
    prompt_length: int
    signs: Signs


class WhisperDecoding:
    def __init__(self, model: Whisper, task: Task) -> None:
        network, self.lengths = model.network, model.lengths
        self.batch_size = max(min(network.most_pieces, _MOST_BEAMS // task.beam_size), 1)
        self.threads = network.most_calls
        self._model, self._prompts, self._task = model, model.prompts, task
        self._detector = LanguageDetector(network.decoder, model.prompts, task.languages)
        self._hotwords = model.prompts.context(task.hotwords)
        self._features = timed("features", features_of)
        self._listen = timed("encoder", network.listen)
        self._search = timed("search", search_in_step)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        if len(pieces) > self.batch_size:
            return self.recognize(pieces[: self.batch_size]) + self.recognize(pieces[self.batch_size :])
        audio = [self._encode(piece) for piece in pieces]
        languages = self._languages_of(audio)
        openings = [self._prompts.opening(one.code, translate=self._translates(one)) for one in languages]
        written, vocabulary = enumerate(self._write(audio, openings)), self._prompts.vocabulary
        texts = {index: text for index, text in written if not is_invented(text.found, text.signs, vocabulary)}

        # A prompt alone would make words of noise, and could hide a loss. So the text is written again after it.
        hints = {index: hint for index in texts if (hint := self._hint(languages[index]))}
        prompted = self._write([audio[index] for index in hints], [hints[index] + openings[index] for index in hints])
        for index, text in zip(hints, prompted, strict=True):
            if not prompt_did_harm(text.found, texts[index].found, self._task.hotwords, vocabulary):
                texts[index] = replace(text, signs=texts[index].signs)
        return [self._recognition(one, languages[index], texts.get(index)) for index, one in enumerate(audio)]

    def _encode(self, piece: Piece) -> Encoded:
        features, lead_in = self._features(piece.samples, self._model.network.config.n_mels), 0
        if self._model.accelerated and piece.seconds <= _CLIP_SECONDS:
            features, lead_in = framed_as_a_clip(features), LEAD_IN_FRAMES
        window = make_window(features, self._model.pooled_frames)
        return Encoded(piece, self._listen(window), window.log_weights, lead_in)

    def _languages_of(self, audio: Sequence[Encoded]) -> list[Language]:
        given = [self._task.language or one.piece.language for one in audio]
        detected = iter(self._detector.detect([one for one, code in zip(audio, given, strict=True) if not code]))
        return [Language(code) if code else next(detected) for code in given]

    def _translates(self, language: Language) -> bool:
        return self._task.translate_to not in (None, language.code)

    def _hint(self, language: Language) -> list[int]:
        if self._hotwords or not self._model.accelerated:
            return self._hotwords
        return self._prompts.script_hint(self._task.translate_to or language.code)

    def _write(self, audio: Sequence[Encoded], prompts: Sequence[list[int]]) -> list[_Text]:
        decoder, task = self._model.network.decoder, self._task
        rules = [self._rules(len(prompt), one.piece) for one, prompt in zip(audio, prompts, strict=True)]
        readings = []
        for one, prompt, rule in zip(audio, prompts, rules, strict=True):
            context = decoder.context(one.memory, task.beam_size, len(prompt) + rule.max_tokens, one.log_weights)
            readings.append(Reading(context, prompt, [prompt.index(self._prompts.start), len(prompt) - 1]))
        logits = decoder.read(readings)
        starts = [Start(one.context, rows[1], rule) for one, rows, rule in zip(readings, logits, rules, strict=True)]
        found = self._search(starts, decoder.advance, task.beam_size, task.options) if starts else []
        return [
            _Text(best, start.step, start.rules.prompt_length, self._signs(*rows))
            for best, start, rows in zip(found, starts, logits, strict=True)
        ]

    def _signs(self, after_start: Floats, after_prompt: Floats) -> Signs:
        prompts, first = self._prompts, softmax(after_start)
        language = first[prompts.language_tokens].max() if self._model.network.config.is_turbo else None
        return Signs(first[prompts.no_speech], softmax(after_prompt)[prompts.descriptions].sum(), language)

    def _rules(self, prompt_length: int, piece: Piece) -> Rules:
        seconds = piece.seconds
        return Rules(
            end_token=self._prompts.end,
            prompt_length=prompt_length,
            max_tokens=min(round(_MOST_TOKENS_PER_SECOND * seconds) + _SPARE_TOKENS, TEXT_POSITIONS - prompt_length),
            usual_tokens=round(_USUAL_TOKENS_PER_SECOND * seconds) + _SPARE_TOKENS,
            n_frames=int(seconds / _GATE_FRAME_SECONDS),
            suppressed=self._prompts.suppressed,
            suppressed_first=self._prompts.suppressed_first,
        )

    def _recognition(self, audio: Encoded, language: Language, text: _Text | None) -> Recognition:
        if text is None:
            return Recognition(segment_of(Hypothesis(), self._prompts.vocabulary, audio.piece))
        found = text.found
        starts, ends = token_times(_attention(text)[:, :, audio.lead_in :], len(found.tokens), audio.piece)
        kept = slice(count_spoken(starts, ends) if stumbled(found) else None)
        spoken = replace(found, tokens=found.tokens[kept], logprobs=found.logprobs[kept])
        segment = segment_of(spoken, self._prompts.vocabulary, audio.piece, starts[kept], ends[kept])
        return Recognition(
            replace(segment, language=language.code),
            sure=is_sure(found, text.signs),
            stumbled=stumbled(found),
            translated=self._translates(language),
            languages=language.probabilities,
            language_change=language.change,
        )


def _attention(text: _Text) -> Floats:
    """The alignment heads' scores at each token of the prompt and the text, as the search left them."""
    found, n_unread = text.found, int(text.found.capped)
    scores = text.context.alignment(found.beam, text.prompt_length + len(found.tokens) - n_unread)
    return np.pad(scores, ((0, 0), (0, n_unread), (0, 0)), mode="edge") if n_unread else scores
