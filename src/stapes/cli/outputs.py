"""Where `stapes transcribe` puts its results: on standard output, or in a folder."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stapes.cli.batch import Job, folded
from stapes.cli.ledger import Ledger, Origin
from stapes.cli.saving import make_folder, write_whole
from stapes.cli.terminal import say
from stapes.writers.cues import CueLimits
from stapes.writers.display import printable
from stapes.writers.formats import FORMATS, WRITERS, render

if TYPE_CHECKING:
    from stapes.pipeline.transcription import Transcription


class StandardOutput:
    def __init__(self, formats: Sequence[str], limits: CueLimits, *, several: bool) -> None:
        self._writer_type, self._limits = WRITERS[formats[0]], limits
        if len(formats) > 1 or (several and not self._writer_type.can_be_joined):
            raise click.UsageError("several formats or subtitle files need --output-dir, to hold a file for each")
        self._needs_heading = several and not self._writer_type.names_its_file

    def write(self, job: Job, transcription: "Transcription", show: Callable[[str], None]) -> None:
        """Show each part as it becomes final, and all that was done if the work stops early."""
        writer = self._writer_type(self._limits, str(job.path))
        opening = (job.heading if self._needs_heading else "") + writer.header  # It waits until there is audio.
        try:
            for segments in transcription.steps:
                if text := opening + "".join(map(writer.add, segments)):
                    show(text)
                opening = ""
        except BaseException:
            show(writer.flush(math.inf))
            raise
        transcript = transcription.result()
        show(writer.flush(transcript.duration) + writer.footer(transcript))


class OutputFolder:
    """A result may have been corrected by hand, or be all that is left of a recording, so few are replaced unasked."""

    def __init__(
        self, folder: Path, formats: Sequence[str], limits: CueLimits, track: int | str | None, *, overwrite: bool
    ) -> None:
        if (format := folder.suffix[1:].lower()) in FORMATS and not folder.exists():
            raise click.UsageError(f"--output-dir takes a folder; for one file, use `-f {format} > {folder}`")
        make_folder(folder)
        self._folder, self._formats, self._limits, self._overwrite = folder, formats, limits, overwrite
        self._ledger = Ledger(folder, track)
        self._stems: dict[Job, str] = {}

    def still_due(self, batch: Sequence[Job]) -> list[Job]:
        """Choose a name for each recording's results, and return the recordings that lack any."""
        taken = {folded(job.stem) for job in batch}
        for job in batch:
            self._stems[job] = stem = self._choose_stem(job, taken)
            if stem != str(job.stem) and self._formats_due(job):
                say(f"{self._folder / job.stem} is the name of another recording's result, so {job.name} gets {stem}")
            taken.add(folded(stem))
        due = {job: self._formats_due(job) for job in batch}
        if kept := sum(len(self._formats) - len(formats) for formats in due.values()):
            say(f"{self._folder} already has {kept} of the results; they are kept unless you give --overwrite")
        return [job for job, formats in due.items() if formats]

    def write(self, job: Job, transcription: "Transcription", show: Callable[[str], None]) -> None:
        """Save whole files, and show their names."""
        recording = self._ledger.fingerprint(job)  # First, in case the file is still growing.
        transcript = transcription.result()
        for format in self._formats_due(job):
            name, text = f"{self._stems[job]}.{format}", render(transcript, format, self._limits)
            self._ledger.add(name, text, recording, damaged=transcript.damage is not None)
            write_whole(self._folder / name, text)
            show(printable(str(self._folder / name)) + "\n")

    def _choose_stem(self, job: Job, taken: set[str]) -> str:
        """The first that no other recording has. `--overwrite` takes the plain one, unless this has its own already."""
        for stem in _possible_stems(job, taken):
            origins = set(self._origins(job, stem).values())
            if origins & {Origin.WHOLE, Origin.PARTIAL} and (self._overwrite or Origin.OTHER not in origins):
                break
            if Origin.OTHER not in origins and not (origins and stem != str(job.stem)):
                return str(job.stem) if self._overwrite else stem
        return stem

    def _formats_due(self, job: Job) -> list[str]:
        origins = {} if self._overwrite else self._origins(job, self._stems[job])
        return [format for format in self._formats if origins.get(format) in (None, Origin.PARTIAL)]

    def _origins(self, job: Job, stem: str) -> dict[str, Origin]:
        names = {format: f"{stem}.{format}" for format in FORMATS}
        return {key: self._ledger.origin(name, job) for key, name in names.items() if (self._folder / name).exists()}


def _possible_stems(job: Job, taken: set[str]) -> Iterator[str]:
    yield str(job.stem)
    yield from (stem for number in count(2) if folded(stem := f"{job.stem}.{number}") not in taken)
