"""A recording on its way through a transcriber."""

from collections.abc import Iterator

from stapes.audio.recording import Recording
from stapes.pipeline.finishing import finish_segments, language_spoken_most
from stapes.protocols import Request, Transcriber
from stapes.results import Segment, Transcript
from stapes.text.spacing import join_texts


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
    """This is no method, so that a `Transcription` that is dropped halfway closes at once, with no cycle to collect."""
    try:
        for block in recording:
            yield _keep(transcriber.accept(block), request, kept)
        yield _keep(transcriber.finish(), request, kept)
    finally:
        transcriber.abandon()


def _keep(segments: list[Segment], request: Request, kept: list[Segment]) -> list[Segment]:
    spoken = finish_segments([segment for segment in segments if segment.final and segment.text], request)
    kept.extend(spoken)
    return spoken
