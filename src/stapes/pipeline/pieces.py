"""The transcriber of every model that needs a whole piece of speech at once."""

import math
from collections import deque
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from stapes.audio.cutting import PauseCutter
from stapes.nn.threads import OrderedWork
from stapes.pipeline.languages import LanguageChooser
from stapes.pipeline.recognition import Utterance, recognize
from stapes.protocols import PIECE_ENDPOINT_SILENCE, SAMPLE_RATE, Piece, PieceModel, Request, Samples
from stapes.results import Segment

_RECORDING_PAUSE = 1.5  # Models skip what follows a long silence, but they gain from context across a short one.
_BLOCK = 10 * SAMPLE_RATE  # Bounds the pieces in memory when someone feeds hours at once.


class Batch(NamedTuple):
    """What was found in some pieces, and the time at which they end."""

    utterances: list[Utterance]
    end: float


class PieceTranscriber:
    """Cuts audio at pauses, recognises the pieces, and settles the language of each utterance.

    Work leaves one queue only once it is in the next, so the call after an interrupted one carries on from there.
    """

    def __init__(self, model: PieceModel, request: Request) -> None:
        pause = request.endpoint_silence or (PIECE_ENDPOINT_SILENCE if request.live else _RECORDING_PAUSE)
        self._model = model
        self._batch_size = 1 if request.live else model.batch_size
        self._uncut: deque[Samples] = deque()
        self._cutter = PauseCutter(model.lengths, pause, live=request.live)
        self._pieces: list[Piece] = []
        self._failed: Piece | None = None
        self._batches = OrderedWork[Batch](1 if request.live else model.threads)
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
            if self._fails_again(batch[0]):
                del self._pieces[: len(batch)]
            raise
        del self._pieces[: len(batch)]

    def _fails_again(self, piece: Piece) -> bool:
        """A piece gets a second try, but one that always fails must not hold up the rest for ever."""
        failed, self._failed = self._failed, piece
        return failed is piece

    def _recognize(self, batch: list[Piece]) -> Batch:
        return Batch(recognize(self._model, batch), batch[-1].end)

    def _collect(self, batches: list[Batch]) -> None:
        for batch in batches:
            self._languages.waiting.extend(batch.utterances)
            self._recognized_until = batch.end

    def _choose_languages(self, *, at_end: bool) -> None:
        while self._languages.is_due(math.inf if at_end else self._recognized_until):
            utterance, language = self._languages.waiting[0], self._languages.choose()
            try:
                self._segments += self._in_language(utterance, language)
            except Exception:
                if not self._fails_again(utterance.piece):
                    raise
                self._segments.append(utterance.segment)
            self._languages.move_on(language)

    def _in_language(self, utterance: Utterance, language: str | None) -> list[Segment]:
        again = language != utterance.found.segment.language
        return (self.decode_again(replace(utterance.piece, language=language)) if again else []) or [utterance.segment]

    def _take_segments(self, *, at_end: bool) -> list[Segment]:
        self._choose_languages(at_end=at_end)
        segments, self._segments = self._segments, []
        return segments
