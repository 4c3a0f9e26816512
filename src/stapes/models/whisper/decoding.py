"""From a piece to its words: the window, the language, the prompt and the search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stapes.models.seq2seq.model import segment_of
from stapes.models.seq2seq.task import Task
from stapes.models.whisper.alignment import token_times
from stapes.models.whisper.config import TEXT_POSITIONS
from stapes.models.whisper.filters import Signs, is_invented, is_sure, prompt_did_harm, stumbled
from stapes.models.whisper.languages import LanguageDetector, softmax
from stapes.models.whisper.network import Network, TextDecoder, encode
from stapes.models.whisper.prompts import Prompts
from stapes.models.whisper.window import LEAD_IN_FRAMES, features_of, framed_as_a_clip, make_window
from stapes.nn.timing import timed
from stapes.protocols import Piece, PieceLengths, Recognition
from stapes.search.seq2seq.search import Hypothesis, Rules, search
from stapes.text.vocabulary import Vocabulary

_CLIP_SECONDS = 4
_USUAL_TOKENS_PER_SECOND = 8
_MOST_TOKENS_PER_SECOND = 30  # Some scripts take three tokens for a letter.
_SPARE_TOKENS = 24
_GATE_FRAME_SECONDS = 0.08


@dataclass(frozen=True, slots=True)
class Whisper:
    """A loaded model."""

    network: Network
    prompts: Prompts
    lengths: PieceLengths
    pooled: bool
    accelerated: bool
    """Without this, a piece is padded and prompted exactly as transformers does it."""

    @property
    def vocabulary(self) -> Vocabulary:
        return self.prompts.vocabulary

    def open(self, task: Task) -> "WhisperDecoding":
        return WhisperDecoding(self, task)


class WhisperDecoding:
    batch_size = threads = 1

    def __init__(self, model: Whisper, task: Task) -> None:
        self.lengths = model.lengths
        self._model, self._prompts, self._task = model, model.prompts, task
        self._hotwords = model.prompts.context(task.hotwords)
        self._features = timed("features", features_of)
        self._encode = timed("encoder", encode)
        self._search = timed("search", search)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        return [self._recognize(piece) for piece in pieces]

    def _recognize(self, piece: Piece) -> Recognition:
        task, prompts, network = self._task, self._prompts, self._model.network
        features, lead_in = self._features(piece.samples, network.config.n_mels), 0
        if self._model.accelerated and piece.seconds <= _CLIP_SECONDS:
            features, lead_in = framed_as_a_clip(features), LEAD_IN_FRAMES
        encoded = self._encode(network, make_window(features, pooled=self._model.pooled))
        decoder = TextDecoder(network, encoded, task.beam_size)

        languages: dict[str, float] = {}
        language, change = task.language or piece.language, None
        if not language:
            languages, change = LanguageDetector(network, encoded, prompts, task.languages).detect(piece, lead_in)
            language = max(languages, key=languages.__getitem__)

        translated = task.translate_to not in (None, language)
        opening = prompts.opening(language, translate=translated)
        after_start, after_opening = decoder.read(opening, [0, len(opening) - 1])
        signs = Signs(softmax(after_start)[prompts.no_speech], softmax(after_opening)[prompts.descriptions].sum())
        found = self._search(decoder, after_opening, self._rules(len(opening), piece), task.beam_size, task.options)
        if not found.tokens or is_invented(found, signs, prompts.vocabulary):
            return Recognition(segment_of(Hypothesis(), prompts.vocabulary, piece))

        found = self._respell(found, decoder, opening, task.translate_to or language, piece)
        scores = decoder.attention([*opening, *found.tokens, prompts.end])[:, :, lead_in:]
        segment = segment_of(found, prompts.vocabulary, piece, *token_times(scores, len(found.tokens), piece))
        return Recognition(
            replace(segment, language=language),
            sure=is_sure(found, signs),
            stumbled=stumbled(found),
            translated=translated,
            languages=languages,
            language_change=change,
        )

    def _respell(
        self, plain: Hypothesis, decoder: TextDecoder, opening: list[int], language: str, piece: Piece
    ) -> Hypothesis:
        """Write the text again after any prompt. A prompt alone would make words of noise, and could hide a loss."""
        task, context = self._task, self._hotwords
        if not context and self._model.accelerated:
            context = self._prompts.script_hint(language)
        if not context:
            return plain
        prompt = context + opening
        [scores] = decoder.read(prompt, [len(prompt) - 1])
        found = self._search(decoder, scores, self._rules(len(prompt), piece), task.beam_size, task.options)
        return plain if prompt_did_harm(found, plain, task.hotwords, self._prompts.vocabulary) else found

    def _rules(self, prompt_length: int, piece: Piece) -> Rules:
        seconds = piece.seconds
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
