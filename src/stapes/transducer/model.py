"""A loaded transducer, and how it answers a request."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial

from stapes.errors import ArgumentError
from stapes.features import KALDI, log_mel
from stapes.interfaces import SAMPLE_RATE, Decoder, Request, Samples
from stapes.results import ModelInfo, Segment
from stapes.text.segments import SegmentBuilder
from stapes.text.vocabulary import Vocabulary
from stapes.timing import timed
from stapes.transducer._beam import BeamSearch
from stapes.transducer._head import Head
from stapes.transducer._search import GreedySearch, Search
from stapes.transducer.encoders import LONGEST_UTTERANCE, Encoder
from stapes.transducer.endpoints import Endpoints, segment_of
from stapes.transducer.hotwords import Speller
from stapes.transducer.options import TransducerOptions
from stapes.transducer.streaming import StreamingDecoder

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

    def open(self, request: Request) -> Decoder:
        options = TransducerOptions() if request.options is None else request.options
        if not isinstance(options, TransducerOptions):
            raise ArgumentError(f"a Zipformer takes TransducerOptions, not {type(options).__name__}")
        if request.translate_to:
            raise ArgumentError("a Zipformer cannot translate; use Whisper or Canary")
        new_search = self._searches(request, options)
        if not (chunking := self._encoder.chunking):
            return self._open_offline(request, new_search)
        endpoints = Endpoints(self.vocabulary, request.endpoint_silence, options.max_segment_seconds, live=request.live)
        builder = SegmentBuilder(self.vocabulary)
        return StreamingDecoder(
            self._encoder,
            chunking,
            new_search(),
            endpoints,
            builder,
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

    def _open_offline(self, request: Request, new_search: Callable[[], Search]) -> Decoder:
        from stapes.pieces import PieceDecoder, PieceLengths

        features, encode = timed("features", log_mel), timed("encoder", self._encoder.open())
        advance = timed("search", Search.advance)

        def decode(samples: Samples) -> list[Segment]:
            search = new_search()
            advance(search, encode(features(samples, KALDI)))
            return [segment_of(SegmentBuilder(self.vocabulary), search.best(), len(samples) / SAMPLE_RATE, final=True)]

        lengths = PieceLengths(preferred=_PREFERRED_PIECE, longest=LONGEST_UTTERANCE)
        return PieceDecoder(decode, request, lengths, threads=self._threads, language=lambda: request.language)
