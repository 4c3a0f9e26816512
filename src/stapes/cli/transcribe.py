"""`stapes transcribe`: recordings to text, JSON or subtitles."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import click

from stapes.cli.batch import Job, plan
from stapes.cli.options import decoding_arguments, decoding_options, load_recognizer, model_options
from stapes.cli.saving import make_folder, write_whole
from stapes.cli.terminal import ProgressBar, say
from stapes.errors import ArgumentError, StapesError
from stapes.results import Transcript
from stapes.writers import FORMATS, CueLimits, render
from stapes.writers.display import printable
from stapes.writers.formats import json_line, transcript_fields

_LIMITS = CueLimits()


@dataclass(frozen=True, slots=True)
class _Output:
    """Where results go: to files in `folder`, or else to standard output."""

    formats: tuple[str, ...]
    folder: Path | None
    overwrite: bool
    limits: CueLimits
    several: bool

    def check(self) -> None:
        if self.folder:
            if (format := self.folder.suffix[1:].lower()) in FORMATS and not self.folder.exists():
                raise click.UsageError(f"--output-dir takes a folder; for one file, use `-f {format} > {self.folder}`")
            make_folder(self.folder)
        elif len(self.formats) > 1 or (self.several and self.formats[0] in ("srt", "vtt")):
            raise click.UsageError("several formats or subtitle files need --output-dir")

    def files_due(self, job: Job) -> dict[str, Path]:
        """A file that exists may have been corrected by hand, so it is replaced only on request."""
        files = {format: self.folder / f"{job.stem}.{format}" for format in self.formats} if self.folder else {}
        return {format: file for format, file in files.items() if self.overwrite or not file.exists()}

    def deliver(self, job: Job, transcript: Transcript) -> str:
        """Write the job's files, and return what standard output should show."""
        if self.folder:
            files = self.files_due(job)
            for format, file in files.items():
                write_whole(file, render(transcript, format, self.limits))
            return "".join(printable(str(file)) + "\n" for file in files.values())
        if self.formats == ("json",):
            return json_line({"file": str(job.path)} | transcript_fields(transcript)) + "\n"
        return (job.heading if self.several else "") + render(transcript, self.formats[0], self.limits)


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option(
    "-f",
    "--format",
    "formats",
    type=click.Choice(FORMATS, case_sensitive=False),
    multiple=True,
    default=["txt"],
    help="What to write; repeat it for several.  [default: txt]",
)
@click.option(
    "-o",
    "--output-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write a file for each recording here, and print only the files' names.",
)
@click.option("--overwrite", is_flag=True, help="Replace results that exist. Without it, their recordings are skipped.")
@click.option("-j", "--jobs", type=click.IntRange(1, 256), default=1, help="How many recordings to decode at once.")
@model_options()
@decoding_options
@click.option("--line-width", default=_LIMITS.width, show_default=True, help="Columns in a line of subtitles.")
@click.option("--max-lines", default=_LIMITS.lines, show_default=True, help="Lines in a subtitle.")
@click.option("--max-seconds", default=_LIMITS.seconds, show_default=True, help="How long a subtitle may stay.")
def transcribe(inputs: tuple[Path, ...], formats: tuple[str, ...], jobs: int, **given: Any) -> int:
    """Turn recordings into text, JSON or subtitles.

    INPUTS are audio or video files, folders of them, or - for standard input.
    """
    from stapes.nn.threads import default_threads

    formats = tuple(dict.fromkeys(formats))
    limits = CueLimits(given["line_width"], given["max_lines"], given["max_seconds"])
    batch, complaints = plan(inputs)
    output = _Output(formats, given["output_dir"], given["overwrite"], limits, len(batch) + len(complaints) > 1)
    for complaint in complaints:
        say(f"error: {complaint}")
    if batch:
        output.check()
    if output.folder:
        batch = _still_due(batch, output)
    if not batch:
        return 1 if complaints else 0

    jobs = min(jobs, len(batch))
    if given["threads"] is None:
        given["threads"] = default_threads(jobs)
    decoding = decoding_arguments(given)
    recognizer = load_recognizer(given)
    if formats != ("txt",) and recognizer.info.word_times:
        decoding["word_times"] = True
    with closing(ProgressBar([job.size for job in batch])) as bar:
        failures = len(complaints) + _run(batch, partial(recognizer.transcribe, **decoding), output, bar, jobs)
    if failures and output.several:
        say(f"{failures} of {len(batch) + len(complaints)} recordings could not be transcribed in full")
    return 1 if failures else 0


def _still_due(batch: Sequence[Job], output: _Output) -> list[Job]:
    due = [job for job in batch if output.files_due(job)]
    if kept := sum(len(output.formats) - len(output.files_due(job)) for job in batch):
        say(f"{output.folder} already has {kept} of the results; they are kept unless you give --overwrite")
    return due


def _run(
    batch: Sequence[Job], transcribe: Callable[..., Transcript], output: _Output, bar: ProgressBar, jobs: int
) -> int:
    """Decode in threads that share the model. Print results in the batch's order, and return how many failed."""
    stopping = Event()

    def work(index: int, job: Job) -> tuple[str, bool]:
        def progress(done: float, total: float | None) -> None:
            if stopping.is_set():
                raise CancelledError
            bar.follow(index, job.path.name, done, total)

        try:
            transcript = transcribe(job.audio, progress=progress)
            return output.deliver(job, transcript), transcript.damage is None
        except ArgumentError:
            raise  # It would be the same for every recording.
        except StapesError as error:
            say(f"error: {error}")
            return "", False
        finally:
            bar.move(index, job.path.name, 1.0)

    pool = ThreadPoolExecutor(jobs)
    failures = 0
    try:
        for text, succeeded in pool.map(work, range(len(batch)), batch):
            bar.print(text)
            failures += not succeeded
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
    return failures
