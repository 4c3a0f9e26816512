"""The transcriber of every model that needs a whole piece of speech at once."""

from collections import deque
from dataclasses import replace
from functools import partial
from itertools import chain

from stapes.audio.cutting import PauseCutter
from stapes.nn.threads import OrderedWork
from stapes.pipeline.languages import LanguageChooser
from stapes.pipeline.recognition import Utterance, recognize
from stapes.protocols import SAMPLE_RATE, Piece, PieceModel, Request, Samples
from stapes.results import Segment

DEFAULT_ENDPOINT_SILENCE = 0.8
_RECORDING_PAUSE = 1.5  # Models skip what follows a long silence, but they gain from context across a short one.
_BLOCK = 10 * SAMPLE_RATE  # Bounds the pieces in memory when someone feeds hours at once.


class PieceTranscriber:
    """Cuts audio at pauses, recognises the pieces, and settles the language of each utterance.

    Work leaves one queue only once it is in the next, so the call after an interrupted one carries on from there.
    """

    def __init__(self, model: PieceModel, request: Request) -> None:
        pause = request.endpoint_silence or (DEFAULT_ENDPOINT_SILENCE if request.live else _RECORDING_PAUSE)
        self._model = model
        self._batch_size = 1 if request.live else model.batch_size
        self._uncut: deque[Samples] = deque()
        self._cutter = PauseCutter(model.lengths, pause, live=request.live)
        self._pieces: list[Piece] = []
        self._failed_before = False
        self._batches = OrderedWork[tuple[list[Utterance], float]](1 if request.live else model.threads)
        self._recognized_until = 0.0
        self._languages = LanguageChooser(live=request.live)
        self._segments: list[Segment] = []

    @property
    def settled(self) -> float:
        """The time before which every segment has been returned."""
        waiting = self._languages.waiting
        return waiting[0].piece.start if waiting else self._recognized_until

    def cut_at(self, seconds: float) -> None:
        """Let no segment span this time, such as a change of speaker. Call this before the audio there is accepted."""
        self._cutter.cut_at(seconds)

    def accept(self, samples: Samples) -> list[Segment]:
        self._decode(samples)
        return self._take_segments(at_end=False)

    def finish(self) -> list[Segment]:
        self._cut_and_recognize()
        self._pieces += self._cutter.finish()
        while self._pieces:
            self._start_batch()
        self._collect(self._batches.finish())
        return self._take_segments(at_end=True)

    def abandon(self) -> None:
        self._batches.abandon()

    def decode_again(self, piece: Piece) -> list[Segment]:
        """Decode any stretch of the stream's audio, now."""
        return [utterance.segment for utterance in recognize(self._model, [piece])]

    def _decode(self, samples: Samples) -> None:
        self._uncut.extend(samples[start : start + _BLOCK] for start in range(0, len(samples), _BLOCK))
        try:
            self._cut_and_recognize()
        except BaseException:
            self._uncut = deque(block.copy() for block in self._uncut)  # They are views of the caller's array.
            raise

    def _cut_and_recognize(self) -> None:
        while self._uncut or len(self._pieces) >= self._batch_size:
            if len(self._pieces) >= self._batch_size:
                self._start_batch()
                self._choose_languages(at_end=False)
            else:
                self._pieces += self._cutter.feed(self._uncut.popleft())

    def _start_batch(self) -> None:
        batch = self._pieces[: self._batch_size]
        try:
            self._collect(self._batches.add(partial(self._recognize, batch)))
        except Exception:
            if self._failed_before:  # A piece that always fails must not hold up the rest for ever.
                del self._pieces[: len(batch)]
            self._failed_before = not self._failed_before
            raise
        del self._pieces[: len(batch)]
        self._failed_before = False

    def _recognize(self, batch: list[Piece]) -> tuple[list[Utterance], float]:
        return recognize(self._model, batch), batch[-1].end

    def _collect(self, batches: list[tuple[list[Utterance], float]]) -> None:
        self._languages.waiting.extend(chain.from_iterable(utterances for utterances, _ in batches))
        self._recognized_until = batches[-1][1] if batches else self._recognized_until

    def _choose_languages(self, *, at_end: bool) -> None:
        while self._languages.is_due(at_end=at_end):
            utterance, language = self._languages.waiting[0], self._languages.choose()
            again = language != utterance.found.segment.language
            corrected = self.decode_again(replace(utterance.piece, language=language)) if again else []
            self._segments += corrected or [utterance.segment]
            self._languages.move_on()

    def _take_segments(self, *, at_end: bool) -> list[Segment]:
        self._choose_languages(at_end=at_end)
        segments, self._segments = self._segments, []
        return segments
