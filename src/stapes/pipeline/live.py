"""A live stream through a model that needs whole pieces: text while someone speaks, and finals without a wait."""

from time import perf_counter

from stapes.pipeline.gate import StreamingGate
from stapes.pipeline.partials import PartialText
from stapes.pipeline.pieces import PieceTranscriber
from stapes.pipeline.recognition import Utterance, recognize
from stapes.protocols import SAMPLE_RATE, Piece, PieceModel, Request, Samples, SpeechModel, Transcriber
from stapes.results import Segment

_BUSY_SHARE = 0.6  # Of the audio's own time. Past it, work that can be left out is.
_MOST_SAVED = 1.0  # Seconds of that share that may be saved up.


def open_transcriber(model: SpeechModel, request: Request) -> Transcriber:
    opened = model.open(request)
    if not isinstance(opened, PieceModel):
        return StreamingGate(opened)
    return LiveTranscriber(opened, request) if request.live else PieceTranscriber(opened, request)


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
        self._early: tuple[tuple[int, int], list[Utterance]] = (0, 0), []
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
        changed = not self.behind and self._spare_seconds > 0 and self._work_ahead()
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
        n_samples, in_pause = self._cutter.utterance_length, self._cutter.in_pause
        extent = self._cutter.offset, n_samples
        if not n_samples or extent == self._early[0]:
            return False
        if in_pause:
            self._early = extent, recognize(self._model, [self._cutter.utterance()])
            self._partial.replace([utterance.segment for utterance in self._early[1]], self._cutter.utterance().end)
        elif self._interval and self._since_update >= self._interval:
            self._partial.update(self._cutter.utterance())
        else:
            return False
        self._since_update = 0
        return True

    def _recognize(self, batch: list[Piece]) -> tuple[list[Utterance], float]:
        [piece], (extent, utterances) = batch, self._early
        return (utterances, piece.end) if extent == (piece.offset, len(piece.samples)) else super()._recognize(batch)
