"""A loaded Parakeet, and how it answers a request."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Final, Protocol

from stapes.errors import ModelError
from stapes.features import NEMO
from stapes.models.fastconformer.weights import SUBSAMPLING
from stapes.models.parakeet.features import MELS_PER_SECOND, Features
from stapes.nn.timing import timed
from stapes.protocols import Floats, Piece, PieceLengths, Recognition, Request
from stapes.results import ModelInfo, Word
from stapes.search.transducer._head import Head
from stapes.search.transducer._search import Search
from stapes.search.transducer.emissions import FrameClock, segment_of
from stapes.search.transducer.planning import SearchPlan, SearchPlanner
from stapes.text.scripts import TokenScripts
from stapes.text.segments import SegmentBuilder
from stapes.text.vocabulary import Vocabulary

LENGTHS: Final = PieceLengths(preferred=12, longest=20)
"""Longer pieces make more errors, and may leave whole stretches out."""
LONGEST_FRAMES: Final = math.ceil(LENGTHS.longest * MELS_PER_SECOND / SUBSAMPLING)
MOST_SYMBOLS: Final = 10
"""Tokens on one frame, unless the model says otherwise."""

_HOTWORD_WEIGHT = 2.0  # It is surer of its tokens than a Zipformer, even when they are wrong.
_LONE_WORD_SECONDS, _LONE_WORD_CONFIDENCE = 1.0, 0.65
_MURMUR = re.compile("[aouhm-]+|yeah|yep|okay|right|sure|so|well")
_V3_TOKENS = 8193
_V3_LANGUAGES = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"


class Encoder(Protocol):
    @property
    def n_mels(self) -> int: ...

    @property
    def width(self) -> int: ...

    def encode(self, mels: Floats, threads: int = 1) -> Floats:
        """From normalised [frames, mels] to [an eighth of the frames, width]."""


def languages_of(vocabulary: Vocabulary) -> tuple[str, ...]:
    """No file states them, but v3 can be told by its vocabulary."""
    is_v3 = len(vocabulary) == _V3_TOKENS and vocabulary.find("<|predict_lang|>") is not None
    return tuple(_V3_LANGUAGES.split()) if is_v3 else ()


def require_one_model(encoder: Encoder, head: Head, encoder_file: Path, joiner_file: Path) -> None:
    if encoder.width != head.width:
        raise ModelError(f"{encoder_file} and {joiner_file.name} belong to different models; do not mix them")


class Parakeet:
    def __init__(
        self, info: ModelInfo, encoder: Encoder, head: Head, vocabulary: Vocabulary, *, most_symbols: int, threads: int
    ) -> None:
        self.info, self.vocabulary = info, vocabulary
        self._encoder, self._threads = encoder, threads
        self._planner = SearchPlanner(head, vocabulary, most_symbols=most_symbols, hotword_weight=_HOTWORD_WEIGHT)

    def open(self, request: Request) -> "ParakeetDecoding":
        plan = self._planner.plan(request, suppressed=self._foreign_tokens(request))
        return ParakeetDecoding(self._encoder, plan, self.vocabulary, self._threads)

    def _foreign_tokens(self, request: Request) -> Sequence[int]:
        """The model takes no language, so all that one can do is to keep it to that language's script."""
        languages = [request.language] if request.language else request.languages
        return self._scripts.foreign_to(languages, request.hotwords) if languages and self.info.languages else ()

    @cached_property
    def _scripts(self) -> TokenScripts:
        return TokenScripts(self.vocabulary)


class ParakeetDecoding:
    lengths = LENGTHS
    batch_size = 1

    def __init__(self, encoder: Encoder, plan: SearchPlan, vocabulary: Vocabulary, threads: int) -> None:
        """Each piece of a recording gets a thread, and the encoder spreads one over any threads that are idle."""
        self._plan, self._vocabulary, self.threads = plan, vocabulary, threads
        self._mel_settings = replace(NEMO, n_mels=encoder.n_mels)
        self._features, self._encode = timed("features", Features), timed("encoder", encoder.encode)
        self._advance = timed("search", Search.advance)

    def recognize(self, pieces: Sequence[Piece]) -> list[Recognition]:
        return [self._recognize(piece) for piece in pieces]

    def _recognize(self, piece: Piece) -> Recognition:
        features, search = self._features(piece.samples, self._mel_settings), self._plan.new_search()
        if len(features.mels):
            self._advance(search, self._encode(features.mels, self.threads))
        emissions, clock = features.in_mel_frames(search.best()), FrameClock(MELS_PER_SECOND, 0, piece.seconds)
        segment = segment_of(SegmentBuilder(self._vocabulary), emissions, clock, final=True)
        return Recognition(segment, sure=_is_lone_word(segment.words, piece) or None)


def _is_lone_word(words: Sequence[Word], piece: Piece) -> bool:
    """A word alone is seldom confident, but what the model makes of a short noise is a listener's murmur."""
    seconds_of_sound = piece.seconds - sum(end - start for start, end in piece.pauses)
    if len(words) != 1 or seconds_of_sound > _LONE_WORD_SECONDS or words[0].confidence < _LONE_WORD_CONFIDENCE:
        return False
    return not _MURMUR.fullmatch(words[0].text.lower().strip(".,!?"))
