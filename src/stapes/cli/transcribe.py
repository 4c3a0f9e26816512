"""`stapes transcribe`: recordings to text, JSON or subtitles."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue
from threading import Event
from typing import TYPE_CHECKING, Any

import click

from stapes.cli.batch import Job, plan
from stapes.cli.options import decoding_arguments, decoding_options, load_recognizer, model_options, track_option
from stapes.cli.outputs import OutputFolder, StandardOutput
from stapes.cli.terminal import ProgressBar, RecordingProgress, messages_about, say
from stapes.errors import ArgumentError, StapesError
from stapes.writers.cues import CueLimits
from stapes.writers.formats import FORMATS

if TYPE_CHECKING:
    from stapes.recognizer import Recognizer

_LIMITS = CueLimits()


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
@track_option
@click.option(
    "--channels",
    type=click.Choice(["mix", "separate"]),
    default="mix",
    show_default=True,
    help="Choose separate for a call with one person on each channel.",
)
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
    n_inputs = len(batch) + len(complaints)
    for complaint in complaints:
        say(f"error: {complaint}")
    if not batch:
        return 1
    output: OutputFolder | StandardOutput
    if given["output_dir"]:
        output = OutputFolder(given["output_dir"], formats, limits, given["track"], overwrite=given["overwrite"])
        batch = output.still_due(batch)
    else:
        output = StandardOutput(formats, limits, several=n_inputs > 1)
    if not batch:
        return 1 if complaints else 0

    jobs = min(jobs, len(batch))
    if given["threads"] is None:
        given["threads"] = default_threads(jobs)
    decoding = decoding_arguments(given)
    recognizer = load_recognizer(given)
    reading = {name: given[name] for name in ("track", "channels")}
    with closing(ProgressBar([job.size for job in batch])) as bar:
        failures = len(complaints) + _BatchRunner(recognizer, reading, decoding, output, bar).run(batch, jobs)
    if failures and n_inputs > 1:
        say(f"{failures} of {len(batch) + len(complaints)} recordings could not be transcribed in full")
    return 1 if failures else 0


class _BatchRunner:
    """Decodes in threads that share the model, and prints their results in the batch's order as they come."""

    def __init__(
        self,
        recognizer: "Recognizer",
        reading: dict[str, Any],
        decoding: dict[str, Any],
        output: OutputFolder | StandardOutput,
        bar: ProgressBar,
    ) -> None:
        self._recognizer, self._reading, self._decoding = recognizer, reading, decoding
        self._output, self._bar = output, bar
        self._stopping = Event()

    def run(self, batch: Sequence[Job], jobs: int) -> int:
        """Return how many recordings failed."""
        from stapes.nn.threads import Share

        pool = Share(jobs)
        queues = [SimpleQueue[str | None]() for _ in batch]
        failures = 0
        try:
            futures = [pool.submit(self._transcribe, index, job, queues[index]) for index, job in enumerate(batch)]
            for queue, future in zip(queues, futures, strict=True):
                for text in iter(queue.get, None):
                    self._bar.print(text)
                failures += not future.result()
        finally:
            self._stopping.set()
            pool.shutdown(cancel_futures=True)
            for queue in queues:  # After Ctrl-C, these hold what was done.
                while not queue.empty():
                    self._bar.print(queue.get() or "")
        return failures

    def _transcribe(self, index: int, job: Job, printed: "SimpleQueue[str | None]") -> bool:
        """Put what is to be printed in the queue, then None. Return whether the whole recording was transcribed."""
        from stapes.audio.recording import Recording

        progress = RecordingProgress(self._bar, index, job.path.name, self._stopping)
        try:
            with messages_about(job.name):
                recording = Recording(job.audio, progress=progress, **self._reading)
                self._output.write(job, self._recognizer.begin(recording, **self._decoding), printed.put)
        except ArgumentError:
            raise  # It would be the same for every recording.
        except StapesError as error:
            say(f"error: {error}")
            return False
        finally:
            printed.put(None)
            self._bar.move(index, job.path.name, 1.0)
        return recording.damage is None
