"""One turn of speech, which the protocol calls an item, and the events that tell of it."""

from secrets import token_hex

from stapes.results import Segment
from stapes.server.limits import RefusalError
from stapes.server.openai.realtime.session import LOGPROBS, PARTIAL_TEXT, Fields
from stapes.server.openai.replies import error_fields, languages_of, logprobs_of
from stapes.text.spacing import join_texts


class Item:
    """Times are seconds of all the audio in the session."""

    def __init__(self, start: float, previous_id: str | None) -> None:
        self.id = f"item_{token_hex(12)}"
        self.start = start
        self.previous_id = previous_id
        self.announced = False
        self.partial: Segment | None = None
        self._finals: list[Segment] = []
        self._final_text = ""
        self._sent = ""  # The deltas so far.
        self._n_finals_sent = 0

    @property
    def has_words(self) -> bool:
        return bool(self._finals or self.partial)

    def add(self, segments: list[Segment]) -> None:
        for segment in segments:
            self.partial = segment if segment.text and not segment.final else None
            if segment.text and segment.final:
                self._finals.append(segment)
                self._final_text = join_texts([self._final_text, segment.text])

    def speech_started(self, start: float) -> Fields:
        self.announced, self.start = True, max(start, self.start)
        return self._buffer_event("speech_started", audio_start_ms=round(1_000 * self.start))

    def speech_stopped(self, end: float) -> Fields:
        return self._buffer_event("speech_stopped", audio_end_ms=round(1_000 * end))

    def committed(self) -> list[Fields]:
        item = {"id": self.id, "object": "realtime.item", "type": "message", "role": "user", "status": "completed"}
        content = [{"type": "input_audio", "transcript": None}]
        fields = {"previous_item_id": self.previous_id, "item": item | {"content": content}}
        return [
            self._buffer_event("committed", previous_item_id=self.previous_id),
            {"type": "conversation.item.added", **fields},
            {"type": "conversation.item.done", **fields},
        ]

    def new_text(self, include: list[str], *, partials_only_grow: bool) -> list[Fields]:
        """No event takes a delta back, so a delta has only what can no longer change."""
        text = certain = self._final_text
        if self.partial:
            text = join_texts([text, self.partial.text])
            if partials_only_grow and self.partial.words and LOGPROBS not in include:
                certain = text.removesuffix(self.partial.words[-1].text).rstrip()  # The last word may be half said.
        events = []
        if delta := certain[len(self._sent) :]:
            logprobs = _logprobs_if(include, self._finals[self._n_finals_sent :])
            events.append(self._text_event("delta", delta=delta, **logprobs))
            self._sent, self._n_finals_sent = certain, len(self._finals)
        if PARTIAL_TEXT in include and (events or text != self._sent):
            events.append(self._text_event("partial", text=text[len(self._sent) :]))
        return events

    def completed(self, end: float, include: list[str]) -> Fields:
        usage = {"type": "duration", "seconds": round(end - self.start, 3)}
        details = {"usage": usage, "languages": languages_of(self._finals)} | _logprobs_if(include, self._finals)
        return self._text_event("completed", transcript=self._final_text, **details)

    def failed(self, refusal: RefusalError) -> Fields:
        return self._text_event("failed", error=error_fields(refusal))

    def _buffer_event(self, name: str, **fields: object) -> Fields:
        return {"type": f"input_audio_buffer.{name}", "item_id": self.id, **fields}

    def _text_event(self, name: str, **fields: object) -> Fields:
        kind = f"conversation.item.input_audio_transcription.{name}"
        return {"type": kind, "item_id": self.id, "content_index": 0, **fields}


def _logprobs_if(include: list[str], segments: list[Segment]) -> Fields:
    return {"logprobs": logprobs_of(segments)} if LOGPROBS in include else {}
