"""The output formats. To add one, write a `Writer` and list it in `WRITERS`."""

import re
from abc import abstractmethod
from collections.abc import Iterable
from html import escape
from typing import Final

from stapes.errors import ArgumentError
from stapes.results import Segment, Transcript
from stapes.writers.cues import Cue, CueLimits, CueMaker
from stapes.writers.display import clock, segment_line, speaker_name
from stapes.writers.fields import json_line, transcript_fields

# SubRip has no escapes. An invisible word joiner keeps players from taking text for a tag, an entity or a time line.
_SRT_SYNTAX = re.compile(r"[<{]|\\(?=[Nnh])|&(?=#?\w+;)|--(?=>)")


class Writer:
    """Gives one file's text in parts, each as soon as it is final."""

    header = ""
    can_be_joined = True
    """Whether the results of several recordings may follow one another in one stream."""
    names_its_file = False

    def __init__(self, limits: CueLimits, file: str | None = None) -> None:
        """`file` names the recording, for a result that is not saved under its name."""
        self._file = file

    def add(self, segment: Segment) -> str:
        return ""

    def flush(self, duration: float) -> str:
        """What is held back of the segments so far, when the audio ends or the work is interrupted."""
        return ""

    def footer(self, transcript: Transcript) -> str:
        """What can be written only of a finished transcript."""
        return ""


class TextWriter(Writer):
    def add(self, segment: Segment) -> str:
        return segment_line(segment) + "\n"


class JsonWriter(Writer):
    names_its_file = True

    def footer(self, transcript: Transcript) -> str:
        named = {"file": self._file} if self._file else {}
        return json_line(named | transcript_fields(transcript)) + "\n"


class SubtitleWriter(Writer):
    can_be_joined = False
    names_speakers = False

    def __init__(self, limits: CueLimits, file: str | None = None) -> None:
        super().__init__(limits, file)
        self._maker = CueMaker(limits, name_speakers=self.names_speakers)
        self._n_cues = 0

    def add(self, segment: Segment) -> str:
        return self._blocks(self._maker.add(segment))

    def flush(self, duration: float) -> str:
        return self._blocks(self._maker.finish(duration))

    def _blocks(self, cues: Iterable[Cue]) -> str:
        blocks = [self.block(number, cue) for number, cue in enumerate(cues, start=self._n_cues + 1)]
        self._n_cues += len(blocks)
        return "".join(blocks)

    @abstractmethod
    def block(self, number: int, cue: Cue) -> str: ...


class SrtWriter(SubtitleWriter):
    names_speakers = True

    def block(self, number: int, cue: Cue) -> str:
        text = _SRT_SYNTAX.sub("\\g<0>\u2060", "\n".join(cue.lines))
        return f"{number}\n{clock(cue.start, ',')} --> {clock(cue.end, ',')}\n{text}\n\n"


class VttWriter(SubtitleWriter):
    header = "WEBVTT\n\n"

    def block(self, number: int, cue: Cue) -> str:
        voice = "" if cue.speaker is None else f"<v {speaker_name(cue.speaker)}>"
        text = escape("\n".join(cue.lines), quote=False)
        return f"{clock(cue.start)} --> {clock(cue.end)}\n{voice}{text}\n\n"


WRITERS: Final[dict[str, type[Writer]]] = {"txt": TextWriter, "json": JsonWriter, "srt": SrtWriter, "vtt": VttWriter}
FORMATS: Final = tuple(WRITERS)


def render(transcript: Transcript, format: str, limits: CueLimits | None = None) -> str:
    """The content of a "txt", "json", "srt" or "vtt" file."""
    if format not in FORMATS:
        raise ArgumentError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    writer = WRITERS[format](limits or CueLimits())
    body = "".join(map(writer.add, transcript.segments)) + writer.flush(transcript.duration)
    return writer.header + body + writer.footer(transcript)
