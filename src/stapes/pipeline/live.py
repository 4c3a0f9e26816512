"""A live stream through a model that needs whole pieces: text while someone speaks, and finals without a wait."""

from time import perf_counter
from typing import NamedTuple

from stapes.pipeline.gate import StreamingGate
from stapes.pipeline.partials import PartialText
from stapes.pipeline.pieces import Batch, PieceTranscriber
from stapes.pipeline.recognition import Utterance
from stapes.protocols import SAMPLE_RATE, Piece, PieceModel, Request, Samples, SpeechModel, Transcriber
from stapes.results import Segment

_BUSY_SHARE = 0.6  # Of the audio's own time. Past it, work that can be left out is.
_MOST_SAVED = 1.0  # Seconds of that share that may be saved up. Work ahead can delay a final by no more.
_PARTIAL_SECONDS = 3  # About the audio that an update decodes. Less costs nearly as much.


def open_transcriber(model: SpeechModel, request: Request) -> Transcriber:
    opened = model.open(request)
    if not isinstance(opened, PieceModel):
        return StreamingGate(opened)
    return LiveTranscriber(opened, request) if request.live else PieceTranscriber(opened, request)


class _Early(NamedTuple):
    """A piece that was decoded before it was cut."""

    piece: Piece
    batch: Batch
    segments: dict[tuple[int, str | None], list[Segment]]
    """Those of each utterance, by its offset and the language chosen for it."""

    def is_of(self, offset: int, n_samples: int) -> bool:
        return (offset, n_samples) == (self.piece.offset, len(self.piece.samples))


class LiveTranscriber(PieceTranscriber):
    """Does two things ahead of time, as far as the processor allows. Neither can change a final segment.

    Early in a pause it decodes the piece that will be cut if the pause lasts. During speech it updates a partial
    segment. Both happen only at the end of a call, and not while the caller says that it is `behind`.
    """

    def __init__(self, model: PieceModel, request: Request) -> None:
        super().__init__(model, request)
        self.behind = False
        self._interval = request.partial_interval
        self._partial = PartialText(model, self._languages)
        self._shown = ""
        self._early: _Early | None = None
        self._cost_per_second = 0.0
        self._since_update = 0.0
        self._spare_seconds = _MOST_SAVED

    @property
    def speaking(self) -> bool:
        return self._cutter.speaking

    def accept(self, samples: Samples) -> list[Segment]:
        started, seconds, settled = perf_counter(), len(samples) / SAMPLE_RATE, self.settled
        self._spare_seconds = min(self._spare_seconds + _BUSY_SHARE * seconds, _MOST_SAVED)
        self._since_update += seconds
        self._decode(samples)
        changed = not self.behind and self._work_ahead()
        self._spare_seconds = max(self._spare_seconds - (perf_counter() - started), -10 * _MOST_SAVED)
        segments = self._take_segments(at_end=False)
        if self._interval and (changed or segments or self.settled != settled):
            partial = self._partial.segment_from(self.settled)
            if partial.text != ("" if segments else self._shown):  # One without text withdraws the last.
                segments.append(partial)
            self._shown = partial.text
        return segments

    def _work_ahead(self) -> bool:
        """Return whether anything was decoded."""
        n_samples = self._cutter.utterance_length
        if not n_samples or (self._early and self._early.is_of(self._cutter.offset, n_samples)):
            return False
        if self._cutter.in_pause and self._can_afford(n_samples / SAMPLE_RATE):
            self._decode_early(self._cutter.utterance())
        elif self._interval and self._since_update >= self._interval and self._can_afford(_PARTIAL_SECONDS):
            self._partial.update(self._cutter.utterance())
        else:
            return False
        self._since_update = 0
        return True

    def _can_afford(self, seconds: float) -> bool:
        return self._cost_per_second * max(seconds, _PARTIAL_SECONDS) < self._spare_seconds

    def _decode_early(self, piece: Piece) -> None:
        early = _Early(piece, self._recognize([piece]), {})
        segments = []
        for utterance in early.batch.utterances:
            language = self._languages.language_of(utterance)
            early.segments[utterance.piece.offset, language] = self._in_language(utterance, language)
            segments += early.segments[utterance.piece.offset, language]
        self._early = early
        self._partial.keep_all(segments, piece.end)

    def _recognize(self, batch: list[Piece]) -> Batch:
        [piece], started = batch, perf_counter()
        if self._early and self._early.is_of(piece.offset, len(piece.samples)):
            return self._early.batch
        self._early, found = None, super()._recognize(batch)
        if found.utterances:
            self._cost_per_second = (perf_counter() - started) / max(piece.seconds, _PARTIAL_SECONDS)
        return found

    def _in_language(self, utterance: Utterance, language: str | None) -> list[Segment]:
        known = self._early and self._early.segments.get((utterance.piece.offset, language))
        return known or super()._in_language(utterance, language)
