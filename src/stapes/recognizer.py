"""A loaded speech model, and its streams."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from stapes.arguments import check_count, check_flag
from stapes.audio.chunks import Chunk, ChunkConverter
from stapes.audio.recording import Audio, Channels, Progress, Recording
from stapes.errors import ArgumentError, AudioError, StreamFinishedError
from stapes.pipeline.channels import ChannelTranscriber
from stapes.pipeline.finishing import finish_segments, language_spoken_most
from stapes.pipeline.gate import StreamingGate
from stapes.pipeline.live import LiveTranscriber, open_transcriber
from stapes.pipeline.pieces import DEFAULT_ENDPOINT_SILENCE
from stapes.pipeline.speaking import SpeakingWatch
from stapes.protocols import SAMPLE_RATE, Request, SpeechModel, Transcriber
from stapes.results import ModelInfo, Segment, Transcript
from stapes.text.hotwords import Hotwords, collect_hotwords
from stapes.text.languages import chinese_script, language_code
from stapes.text.spacing import join_texts
from stapes.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from stapes.diarizer import Diarizer

MAX_BEAM_SIZE = 64


class Stream:
    """Live audio in, segments out. It holds all the state of one source, and belongs to one thread at a time."""

    _finished: bool
    _listener: LiveTranscriber | SpeakingWatch

    def __init__(self, open_transcriber: Callable[[], Transcriber], request: Request, sample_rate: int) -> None:
        self._converter = ChunkConverter(sample_rate)
        self._open_transcriber = open_transcriber
        self._request = request
        self.reset()

    @property
    def language(self) -> str | None:
        """The code of the language spoken, as of the latest segment."""
        return self._language

    @property
    def speaking(self) -> bool:
        """Whether someone is speaking. It stays true through pauses that are shorter than `endpoint_silence`."""
        return not self._finished and self._listener.speaking

    def feed(self, chunk: Chunk, *, behind: bool = False) -> list[Segment]:
        """Take float or int16 samples or 16-bit PCM bytes, of any size.

        Return the segments that became final, then at most one that is not, which the next segment replaces.
        With `behind`, the caller has a backlog, and a model with no streaming encoder spends no time on partial text.
        """
        if self._finished:
            raise _finished_error()
        samples = self._converter.convert(chunk)
        if isinstance(self._listener, SpeakingWatch):
            self._listener.accept(samples)
        else:
            self._listener.behind = behind
        return self._finish_segments(self._transcriber.accept(samples)) if len(samples) else []

    def feed_features(self, frames: ArrayLike) -> list[Segment]:
        """Like `feed`, for a transducer's log-mel frames, `[frames, 80]`, as `stapes.features.KALDI` defines them."""
        if self._finished:
            raise _finished_error()
        if not isinstance(self._transcriber, StreamingGate):
            raise ArgumentError("only a streaming transducer with no diarizer takes features; use feed with audio")
        try:
            floats = np.ascontiguousarray(frames, np.float32)
        except (TypeError, ValueError) as error:
            raise AudioError(f"features must be an array of numbers: {error}") from error
        if not np.isfinite(floats).all():
            raise AudioError("the features contain NaN or infinity")
        return self._finish_segments(self._transcriber.accept_features(floats))

    def finish(self) -> list[Segment]:
        """End the audio and return the remaining segments, all final."""
        if self._finished:
            return []
        self._finished = True
        rest = self._converter.flush()
        segments = self._transcriber.accept(rest) if len(rest) else []
        return self._finish_segments([segment for segment in segments if segment.final] + self._transcriber.finish())

    def reset(self) -> None:
        """Forget all audio and start again at time 0, with the same arguments."""
        self._transcriber = self._open_transcriber()
        pause = self._request.endpoint_silence or DEFAULT_ENDPOINT_SILENCE
        self._listener = self._transcriber if isinstance(self._transcriber, LiveTranscriber) else SpeakingWatch(pause)
        self._converter.reset()
        self._language = self._request.language
        self._finished = False

    def _finish_segments(self, segments: list[Segment]) -> list[Segment]:
        if segments:
            segments = finish_segments(segments, self._request)
            self._language = segments[-1].language or self._language
        return segments


class Transcription:
    """A recording that is being transcribed. Each of its `steps` reads one block and gives the new segments."""

    def __init__(self, recording: Recording, transcriber: Transcriber, request: Request) -> None:
        self._recording = recording
        self._request = request
        self._segments: list[Segment] = []
        self.steps = _steps(recording, transcriber, request, self._segments)

    def result(self) -> Transcript:
        """Take any steps that remain."""
        for _ in self.steps:
            pass
        text = join_texts(segment.text for segment in self._segments)
        language = language_spoken_most(self._segments) or self._request.language
        return Transcript(text, tuple(self._segments), language, self._recording.duration, self._recording.damage)


def _steps(
    recording: Recording, transcriber: Transcriber, request: Request, kept: list[Segment]
) -> Iterator[list[Segment]]:
    def keep(segments: list[Segment]) -> list[Segment]:
        spoken = finish_segments([segment for segment in segments if segment.final and segment.text], request)
        kept.extend(spoken)
        return spoken

    try:
        for block in recording:
            yield keep(transcriber.accept(block))
        yield keep(transcriber.finish())
    finally:
        transcriber.abandon()


class Recognizer:
    """What `stapes.load` returns. It is immutable, so threads may share it, and it pickles as its `load` arguments."""

    def __init__(self, model: SpeechModel, info: ModelInfo, reload: Callable[[], "Recognizer"]) -> None:
        self._model = model
        self._info = info
        self._reload = reload

    @property
    def info(self) -> ModelInfo:
        return self._info

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's tokens: `vocabulary[id]` is one's text, as UTF-8 bytes."""
        return self._model.vocabulary

    def transcribe(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        track: int | str | None = None,
        channels: Channels = "mix",
        language: str | Sequence[str] | None = None,
        translate_to: str | None = None,
        beam_size: int | None = None,
        hotwords: Hotwords | None = None,
        word_times: bool | None = None,
        diarizer: "Diarizer | None" = None,
        progress: Progress | None = None,
        options: object = None,
    ) -> Transcript:
        """Transcribe a path or binary file of any format and length, or an array at `sample_rate`.

        `language` and `translate_to` are codes or English names, and a list of languages is what to detect among.
        `hotwords` are phrases to favour: a list, a mapping to weights, or the `Path` of a file. `progress` is called
        with the seconds done and the total. `options` is a `TransducerOptions` or an `AttentionOptions`. An argument
        that this model cannot honour raises `ArgumentError`. With a `diarizer`, each segment has one speaker, which it
        and its words carry. With `channels="separate"`, each channel is decoded alone and is a speaker. `track` chooses
        a file's audio track, by its number from 0 or by its language.
        """
        recording = Recording(audio, sample_rate, progress, track=track, channels=channels)
        return self.begin(
            recording,
            language=language,
            translate_to=translate_to,
            beam_size=beam_size,
            hotwords=hotwords,
            word_times=word_times,
            diarizer=diarizer,
            options=options,
        ).result()

    def begin(self, recording: Recording, *, diarizer: "Diarizer | None" = None, **decoding: Any) -> Transcription:
        """`transcribe` in steps, so that a server can take turns among recordings and send segments as they come."""
        request = self._with_languages(check_request(live=False, **decoding))
        if not recording.separate:
            return Transcription(recording, self._open(request, diarizer), request)
        if diarizer is not None:
            raise ArgumentError("separate channels already tell who spoke; leave out the diarizer, or mix them")
        if request.word_times is None and self._info.word_times:
            request = replace(request, word_times=True)  # Or segments start too roughly to be put in order.
        return Transcription(recording, ChannelTranscriber(self._model, request), request)

    def stream(
        self,
        *,
        sample_rate: int = SAMPLE_RATE,
        endpoint_silence: float | None = None,
        partial_interval: float | None = 0.5,
        language: str | Sequence[str] | None = None,
        translate_to: str | None = None,
        beam_size: int | None = None,
        hotwords: Hotwords | None = None,
        word_times: bool | None = None,
        diarizer: "Diarizer | None" = None,
        options: object = None,
    ) -> Stream:
        """Open a stream for live audio. A segment becomes final after `endpoint_silence` seconds without speech.

        A model with no streaming encoder updates its partial segment every `partial_interval` seconds of audio, or
        never if that is None. The other arguments are those of `transcribe`. With a `diarizer`, text shows at once and
        becomes final when its speakers are known.
        """
        request = check_request(
            live=True,
            language=language,
            translate_to=translate_to,
            beam_size=beam_size,
            hotwords=hotwords,
            word_times=word_times,
            options=options,
            endpoint_silence=endpoint_silence,
            partial_interval=partial_interval,
        )
        request = self._with_languages(request)
        return Stream(lambda: self._open(request, diarizer), request, sample_rate)

    def _with_languages(self, request: Request) -> Request:
        """Refuse a language that the model does not know, and assume its only one."""
        known = self._info.languages
        for language in filter(None, [request.language, *request.languages]):
            if known and language not in known:
                raise ArgumentError(f"this model does not know language {language!r}; it has {', '.join(known)}")
        return replace(request, language=known[0]) if len(known) == 1 else request

    def _open(self, request: Request, diarizer: "Diarizer | None") -> Transcriber:
        if diarizer is None:
            return open_transcriber(self._model, request)
        from stapes.diarizer import Diarizer
        from stapes.pipeline.speakers.labelling import open_with_speakers

        if not isinstance(diarizer, Diarizer):
            raise ArgumentError(f"diarizer must be what stapes.load_diarizer returns, not {diarizer!r}")
        return open_with_speakers(self._model, request, diarizer.open_activity(live=request.live))

    def __reduce__(self) -> tuple[Callable[[], "Recognizer"], tuple[Any, ...]]:
        return self._reload, ()

    def __repr__(self) -> str:
        return f"<Recognizer: {self._info.family}, {self._info.precision}, {self._info.engine}>"


def _finished_error() -> StreamFinishedError:
    return StreamFinishedError("this stream has finished; call reset() to use it again")


def check_request(
    *,
    live: bool,
    language: str | Sequence[str] | None = None,
    translate_to: str | None = None,
    beam_size: int | None = None,
    hotwords: Hotwords | None = None,
    word_times: bool | None = None,
    options: object = None,
    endpoint_silence: float | None = None,
    partial_interval: float | None = None,
) -> Request:
    tags = _language_tags(language)
    codes = tuple(dict.fromkeys(map(language_code, tags)))
    scripts = {chinese_script(tag) for tag in [*tags, translate_to] if tag is not None} - {None}
    if len(scripts) > 1:
        raise ArgumentError(f"language asks for several scripts of Chinese in {language!r}; choose one")
    return Request(
        live=live,
        language=codes[0] if len(codes) == 1 else None,
        languages=codes if len(codes) > 1 else (),
        script=next(iter(scripts), None),
        translate_to=None if translate_to is None else language_code(translate_to),
        beam_size=None if beam_size is None else check_count("beam_size", beam_size, 1, MAX_BEAM_SIZE),
        hotwords={} if hotwords is None else collect_hotwords(hotwords),
        word_times=None if word_times is None else check_flag("word_times", word_times),
        endpoint_silence=_check_seconds("endpoint_silence", endpoint_silence),
        partial_interval=_check_seconds("partial_interval", partial_interval),
        options=options,
    )


def _check_seconds(name: str, seconds: object) -> float | None:
    if seconds is None:
        return None
    if not isinstance(seconds, Real) or isinstance(seconds, bool) or not 0 < float(seconds) < math.inf:
        raise ArgumentError(f"{name} must be a positive number of seconds, not {seconds!r}")
    return float(seconds)


def _language_tags(language: object) -> list[str]:
    if language is None or (isinstance(language, str) and language == "auto"):
        return []
    return [str(tag) for tag in language] if isinstance(language, list | tuple | set | frozenset) else [str(language)]
