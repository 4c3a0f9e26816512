"""A loaded transducer, and how it answers a request."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial

from stapes.errors import ArgumentError
from stapes.features import KALDI, log_mel
from stapes.models.zipformer.encoders import FRAMES_PER_SECOND, LONGEST_UTTERANCE, Encoder
from stapes.models.zipformer.endpoints import Endpoints
from stapes.models.zipformer.streaming import StreamingTranscriber
from stapes.nn.timing import timed
from stapes.protocols import Piece, PieceLengths, PieceModel, Recognition, Request, Transcriber
from stapes.results import ModelInfo
from stapes.search.hotwords import Speller
from stapes.search.transducer._beam import BeamSearch
from stapes.search.transducer._head import Head
from stapes.search.transducer._search import GreedySearch, Search
from stapes.search.transducer.emissions import FrameClock, segment_of
from stapes.search.transducer.options import TransducerOptions
from stapes.text.segments import SegmentBuilder
from stapes.text.vocabulary import Vocabulary

_HOTWORD_BEAM = 4
_PREFERRED_PIECE = 12  # Seconds. Attention's cost per second grows with the piece.


class Transducer:
    def __init__(self, info: ModelInfo, encoder: Encoder, head: Head, vocabulary: Vocabulary, *, threads: int) -> None:
        self.info = info
        self._encoder, self._head, self.vocabulary = encoder, head, vocabulary
        self._unknown = vocabulary.find("<unk>")
        self._threads = threads
        # A server opens a stream per utterance, each with the same phrases.
        self._hotword_graph = lru_cache(maxsize=4)(lambda hotwords: self._speller.graph(dict(hotwords)))

    @cached_property
    def _speller(self) -> Speller:
        return Speller(self.vocabulary)

    def open(self, request: Request) -> Transcriber | PieceModel:
        options = TransducerOptions() if request.options is None else request.options
        if not isinstance(options, TransducerOptions):
            raise ArgumentError(f"a Zipformer takes TransducerOptions, not {type(options).__name__}")
        if request.translate_to:
            raise ArgumentError("a Zipformer cannot translate; use Whisper or Canary")
        new_search = self._searches(request, options)
        if not (chunking := self._encoder.chunking):
            return OfflineDecoding(self._encoder, new_search, self.vocabulary, self._threads)
        endpoints = Endpoints(self.vocabulary, request.endpoint_silence, options.max_segment_seconds, live=request.live)
        return StreamingTranscriber(
            self._encoder,
            chunking,
            new_search,
            endpoints,
            self.vocabulary,
            live=request.live,
            language=request.language,
            threads=self._threads,
        )

    def _searches(self, request: Request, options: TransducerOptions) -> Callable[[], Search]:
        beam_size = request.beam_size or (_HOTWORD_BEAM if request.hotwords else 1)
        if beam_size == 1:
            if request.hotwords:
                raise ArgumentError("hotwords need beam search; leave beam_size out, or make it 2 or more")
            search: Callable[..., Search] = partial(
                GreedySearch, self._head, most_symbols=options.max_symbols_per_frame
            )
        elif beam_size > BeamSearch.widest:
            raise ArgumentError(f"beam_size can be at most {BeamSearch.widest}, not {beam_size}")
        elif options.max_symbols_per_frame > 1:
            raise ArgumentError("max_symbols_per_frame applies to greedy search only, without beam_size or hotwords")
        else:
            hotwords = self._hotword_graph(tuple(request.hotwords.items())) if request.hotwords else None
            search = partial(BeamSearch, self._head, beam_size, hotwords=hotwords)
        return partial(search, unknown=self._unknown, blank_penalty=options.blank_penalty)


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
