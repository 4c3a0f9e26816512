"""The decoder of every model that needs a whole piece of speech at once, for recordings and live streams alike."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from stapes.audio.gate import has_speech
from stapes.audio.pauses import PauseCutter, Piece, PieceLengths
from stapes.interfaces import SAMPLE_RATE, Request, Samples
from stapes.results import Segment
from stapes.workers import OrderedWork

__all__ = ["PieceDecoder", "PieceLengths"]

DEFAULT_ENDPOINT_SILENCE = 0.8
_RECORDING_PAUSE = 1.5  # Models skip what follows a long silence, but they gain from context across a short one.
_SHORTEST_PIECE = SAMPLE_RATE // 10


class PieceDecoder:
    """Cuts audio at pauses, has `decode` turn each piece into segments, and puts those on the stream's clock.

    `decode` gets at least 0.1 s and counts time from the piece's start. If the decoder is `gated`, it gets only pieces
    that may hold speech. With several `threads`, it is called for several pieces of a recording at once.
    """

    def __init__(
        self,
        decode: Callable[[Samples], Sequence[Segment]],
        request: Request,
        lengths: PieceLengths,
        *,
        gated: bool = False,
        threads: int = 1,
        language: Callable[[], str | None] = lambda: None,
    ) -> None:
        pause = request.endpoint_silence
        if pause is None:
            pause = DEFAULT_ENDPOINT_SILENCE if request.live else _RECORDING_PAUSE
        self._cutter = PauseCutter(lengths, pause, eager=request.live)
        self._decode = decode
        self._gated = gated
        self._language = language
        self._work = OrderedWork[list[Segment]](1 if request.live else threads)

    @property
    def language(self) -> str | None:
        return self._language()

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
        if len(piece.samples) < _SHORTEST_PIECE or (self._gated and not has_speech(piece.samples)):
            return []
        return [_on_stream_clock(segment, piece) for segment in self._decode(piece.samples) if segment.text]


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
