"""A loaded speech model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from stapes.audio.recording import Audio, Channels, Progress, Recording
from stapes.errors import ArgumentError
from stapes.pipeline.channels import ChannelTranscriber
from stapes.pipeline.live import open_transcriber
from stapes.pipeline.requests import check_request
from stapes.pipeline.stream import Stream
from stapes.pipeline.transcription import Transcription
from stapes.protocols import SAMPLE_RATE, Request, SpeechModel, Transcriber
from stapes.results import ModelInfo, Transcript
from stapes.text.hotwords import Hotwords
from stapes.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from stapes.diarizer import Diarizer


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
