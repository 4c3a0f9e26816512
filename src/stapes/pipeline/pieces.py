"""The decoder of every model that needs a whole piece of speech at once, for recordings and live streams alike."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain

from stapes.audio.gate import has_speech
from stapes.audio.pauses import PauseCutter
from stapes.nn.threads import OrderedWork
from stapes.protocols import SAMPLE_RATE, Piece, PieceModel, Request, Samples, SpeechModel, Transcriber
from stapes.results import Segment

DEFAULT_ENDPOINT_SILENCE = 0.8
_RECORDING_PAUSE = 1.5  # Models skip what follows a long silence, but they gain from context across a short one.
_SHORTEST_PIECE = SAMPLE_RATE // 10


def open_transcriber(model: SpeechModel, request: Request) -> Transcriber:
    opened = model.open(request)
    return PieceTranscriber(opened, request) if isinstance(opened, PieceModel) else opened


class PieceTranscriber:
    """Cuts audio at pauses, has the model recognise each piece, and puts the results on the stream's clock."""

    def __init__(self, model: PieceModel, request: Request) -> None:
        pause = request.endpoint_silence
        if pause is None:
            pause = DEFAULT_ENDPOINT_SILENCE if request.live else _RECORDING_PAUSE
        self._cutter = PauseCutter(model.lengths, pause, eager=request.live)
        self._model, self._request = model, request
        self._work = OrderedWork[list[Segment]](1 if request.live else model.threads)

    @property
    def language(self) -> str | None:
        return getattr(self._model, "language", self._request.language)

    @property
    def settled(self) -> float:
        """In a live stream, the time before which every segment has been returned."""
        return self._cutter.held_from

    def cut_at(self, seconds: float) -> None:
        """Let no segment span this time, such as a change of speaker. Call this before the audio there is accepted."""
        self._cutter.cut_at(seconds)

    def accept(self, samples: Samples) -> list[Segment]:
        return self._decode_all(self._cutter.feed(samples))

    def finish(self) -> list[Segment]:
        return [*self._decode_all(self._cutter.finish()), *chain.from_iterable(self._work.finish())]

    def abandon(self) -> None:
        self._work.abandon()

    def _decode_all(self, pieces: Iterable[Piece]) -> list[Segment]:
        segments: list[Segment] = []
        for piece in pieces:
            segments += chain.from_iterable(self._work.add(partial(self.decode_piece, piece)))
        return segments

    def decode_piece(self, piece: Piece) -> list[Segment]:
        """Decode any stretch of the stream's audio, now."""
        if len(piece.samples) < _SHORTEST_PIECE or not has_speech(piece.samples):
            return []
        return [
            _on_stream_clock(found.segment, piece) for found in self._model.recognize([piece]) if found.segment.text
        ]


def _on_stream_clock(segment: Segment, piece: Piece) -> Segment:
    def moved(seconds: float) -> float:
        return min(round(piece.start + max(seconds, 0), 3), piece.end)

    def moved_if_known(seconds: float | None) -> float | None:
        return None if seconds is None else moved(seconds)

    words = (replace(word, start=moved_if_known(word.start), end=moved_if_known(word.end)) for word in segment.words)
    tokens = (replace(token, start=moved_if_known(token.start)) for token in segment.tokens)
    return replace(
        segment, start=moved(segment.start), end=moved(segment.end), words=tuple(words), tokens=tuple(tokens)
    )
