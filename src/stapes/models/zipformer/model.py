"""A loaded transducer, and how it answers a request."""

from collections.abc import Callable, Sequence

from stapes.features import KALDI, log_mel
from stapes.models.zipformer.encoders import FRAMES_PER_SECOND, LONGEST_UTTERANCE, Encoder
from stapes.models.zipformer.endpoints import Endpoints
from stapes.models.zipformer.streaming import ChunkTranscriber
from stapes.nn.timing import timed
from stapes.protocols import Piece, PieceLengths, PieceModel, Recognition, Request, StreamingTranscriber
from stapes.results import ModelInfo
from stapes.search.transducer._head import Head
from stapes.search.transducer._search import Search
from stapes.search.transducer.emissions import FrameClock, segment_of
from stapes.search.transducer.planning import SearchPlanner, options_of
from stapes.text.segments import SegmentBuilder
from stapes.text.vocabulary import Vocabulary

_PREFERRED_PIECE = 12  # Seconds. Attention's cost per second grows with the piece.


class Transducer:
    def __init__(self, info: ModelInfo, encoder: Encoder, head: Head, vocabulary: Vocabulary, *, threads: int) -> None:
        self.info = info
        self._encoder, self.vocabulary, self._threads = encoder, vocabulary, threads
        self._planner = SearchPlanner(head, vocabulary, unknown=vocabulary.find("<unk>"))

    def open(self, request: Request) -> StreamingTranscriber | PieceModel:
        options, new_search = options_of(request), self._planner.plan(request).new_search
        if not (chunking := self._encoder.chunking):
            return OfflineDecoding(self._encoder, new_search, self.vocabulary, self._threads)
        endpoints = Endpoints(self.vocabulary, request.endpoint_silence, options.max_segment_seconds, live=request.live)
        return ChunkTranscriber(
            self._encoder,
            chunking,
            new_search,
            endpoints,
            self.vocabulary,
            live=request.live,
            threads=self._threads,
        )


class OfflineDecoding:
    lengths = PieceLengths(preferred=_PREFERRED_PIECE, longest=LONGEST_UTTERANCE)
    batch_size = 1

    def __init__(
        self, encoder: Encoder, new_search: Callable[[], Search], vocabulary: Vocabulary, threads: int
    ) -> None:
        self.threads = threads
        self._new_search, self._vocabulary = new_search, vocabulary
        self._features, self._encode = timed("features", log_mel), timed("encoder", encoder.open())
        self._advance = timed("search", Search.advance)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        return [self._recognize(piece) for piece in pieces]

    def _recognize(self, piece: Piece) -> Recognition:
        search = self._new_search()
        self._advance(search, self._encode(self._features(piece.samples, KALDI)))
        clock = FrameClock(FRAMES_PER_SECOND, 0, piece.seconds)
        return Recognition(segment_of(SegmentBuilder(self._vocabulary), search.best(), clock, final=True))
