"""The input audio buffer: audio in, events out. It keeps no audio, because a stream decodes it as it comes."""

from typing import Any

from stapes.pipeline.stream import Stream
from stapes.results import Segment
from stapes.server.backlog import Taken
from stapes.server.limits import RefusalError
from stapes.server.openai.form import check_model
from stapes.server.openai.realtime.item import Item
from stapes.server.openai.realtime.session import PARTIAL_TEXT, Fields, Session
from stapes.server.service import Service

_SHORTEST_COMMIT_SECONDS = 0.1
_SHORTEST_STREAMING_SILENCE = 0.8  # A streaming encoder writes late, so the last words would fall into the next turn.


class InputBuffer:
    """Each public method is a step for a worker thread, and returns the events to send."""

    def __init__(self, service: Service) -> None:
        self.session = Session({"model": service.name})
        self._service = service
        self._seconds = 0.0
        self._item = Item(0.0, None)
        self._stream: Stream | None = None
        self._arguments: dict[str, Any] = {}
        self._outdated = False

    def update(self, update: Fields) -> list[Fields]:
        session = self.session.updated(update)
        check_model(session.transcription.get("model", self._service.name), self._service)
        arguments = self._arguments_for(session)
        self._service.recognizer.stream(**arguments)  # What the model refuses must leave the session as it was.
        self._outdated = arguments != self._arguments
        events = self._take(self._finish_stream()) if session.format != self.session.format else []
        self.session = session
        return [*events, {"type": "session.updated", "session": session.fields()}]

    def append(self, audio: Taken) -> list[Fields]:
        events = []
        for pcm, behind in audio.slices():
            if self._outdated and not self._speaking:  # New settings wait for a pause, or they could cut a word.
                events += self._take(self._finish_stream())
            samples = self.session.format.samples(pcm)
            segments = self._open_stream().feed(samples, behind=behind)
            self._seconds += len(samples) / self.session.format.rate
            events += self._take(segments)
        return events

    def commit(self) -> list[Fields]:
        if round(self._seconds - self._item.start, 6) < _SHORTEST_COMMIT_SECONDS:
            message = f"a commit needs at least {_SHORTEST_COMMIT_SECONDS} s of audio since the last one"
            raise RefusalError(400, "input_audio_buffer_commit_empty", message)
        self._item.add(self._finish_stream())
        return self._complete_item()

    def clear(self) -> list[Fields]:
        self._stream, self._item = None, Item(self._seconds, self._item.previous_id)
        return [{"type": "input_audio_buffer.cleared"}]

    def fail(self, refusal: RefusalError) -> list[Fields]:
        """Give up the turn in which the model failed."""
        self._stream, item = None, self._next_item()
        return [*item.committed(), item.failed(refusal)]

    @property
    def _speaking(self) -> bool:
        return self._stream is not None and self._stream.speaking

    def _take(self, segments: list[Segment]) -> list[Fields]:
        item, events = self._item, []
        item.add(segments)
        if self.session.turn_detection:
            if not item.announced and (self._speaking or item.has_words):
                events.append(item.speech_started(self._seconds - self.session.prefix_padding))
            if item.announced and not self._speaking and not item.partial:
                return [*events, item.speech_stopped(self._seconds), *self._complete_item()]
        return events + self._new_text(item) if segments else events

    def _complete_item(self) -> list[Fields]:
        item = self._next_item()
        return [*item.committed(), *self._new_text(item), item.completed(self._seconds, self.session.include)]

    def _next_item(self) -> Item:
        """Begin the next, and return the one that has ended."""
        ended, self._item = self._item, Item(self._seconds, self._item.id)
        return ended

    def _new_text(self, item: Item) -> list[Fields]:
        beam_size = self._arguments.get("beam_size")
        greedy = beam_size == 1 if beam_size else not self._arguments.get("hotwords")
        only_grow = greedy and self._service.recognizer.info.streaming
        return item.new_text(self.session.include, partials_only_grow=only_grow)

    def _open_stream(self) -> Stream:
        if self._stream is None:
            self._arguments, self._outdated = self._arguments_for(self.session), False
            self._stream = self._service.recognizer.stream(**self._arguments)
        return self._stream

    def _finish_stream(self) -> list[Segment]:
        stream, self._stream = self._stream, None
        return stream.finish() if stream else []

    def _arguments_for(self, session: Session) -> dict[str, Any]:
        hints = session.transcription.get("keywords", ()), session.transcription.get("prompt", "")
        arguments = self._service.arguments(session.languages, *hints)
        silence = session.endpoint_silence
        if self._service.recognizer.info.streaming:
            silence = silence and max(silence, _SHORTEST_STREAMING_SILENCE)
        elif PARTIAL_TEXT not in session.include:
            arguments["partial_interval"] = None  # No delta could carry them, and they cost most of the time.
        return arguments | {"sample_rate": session.format.rate, "endpoint_silence": silence}
