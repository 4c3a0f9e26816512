"""`stapes diarize`: who spoke when."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stapes.cli.batch import Job, plan
from stapes.cli.options import diarizer_options, load_arguments, load_configured_diarizer, model_options, track_option
from stapes.cli.saving import check_plot, make_folder
from stapes.cli.terminal import ProgressBar, RecordingProgress, say
from stapes.errors import AudioError, AudioNotFoundError
from stapes.pipeline.speakers.options import TURN_PRESETS, TurnOptions
from stapes.results import Turn
from stapes.sources.catalog import DEFAULT_DIARIZER
from stapes.writers.fields import json_line, rounded
from stapes.writers.turns import plot_timeline, rttm, turn_fields, turn_table

if TYPE_CHECKING:
    from stapes.audio.recording import Recording


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option(
    "-f",
    "--format",
    type=click.Choice(["table", "rttm", "json"]),
    default="table",
    show_default=True,
    help="What to print.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw a timeline, as a .png, .svg or .pdf file.",
)
@track_option
@model_options(DEFAULT_DIARIZER)
@diarizer_options
@click.option(
    "--preset",
    type=click.Choice(list(TURN_PRESETS)),
    default="callhome",
    show_default=True,
    help="The thresholds that decide where a speaker's turn begins and ends.",
)
@click.option(
    "--median-window", default=1, metavar="FRAMES", help="First smooth out flicker over this many frames of 80 ms."
)
def diarize(inputs: tuple[Path, ...], format: str, plot: Path | None, **given: Any) -> int:
    """Tell who spoke when.

    INPUTS are audio or video files, folders of them, or - for standard input.
    """
    from stapes.audio.recording import Recording

    options = TurnOptions.preset(given["preset"], median_window=given["median_window"])
    batch, complaints = plan(inputs)
    several = len(batch) + len(complaints) > 1
    if plot and several:
        raise click.UsageError("--plot draws one recording at a time; give only one")
    if plot:
        check_plot(plot)
    for complaint in complaints:
        say(f"error: {complaint}")
    if not batch:
        return 1
    if plot:
        make_folder(plot.parent)
    diarizer = load_configured_diarizer(load_arguments(given), given)
    failed = bool(complaints)
    with closing(ProgressBar([job.size for job in batch])) as bar:
        for index, job in enumerate(batch):
            recording = Recording(
                job.audio, progress=RecordingProgress(bar, index, job.path.name), track=given["track"]
            )
            try:
                turns = diarizer.turns_in(recording, options)
            except (AudioError, AudioNotFoundError) as error:
                say(f"error: {error}")
                failed = True
                continue
            failed |= recording.damage is not None
            bar.print(_render(job, turns, recording, format, several))
            if plot:
                plot_timeline(turns, recording.duration, plot)
    return int(failed)


def _render(job: Job, turns: Sequence[Turn], recording: "Recording", format: str, several: bool) -> str:
    if format == "rttm":
        return rttm(turns, str(job.stem))
    if format == "json":
        fields = {"file": str(job.path), "duration": rounded(recording.duration), "damage": recording.damage}
        return json_line(fields | {"turns": list(map(turn_fields, turns))}) + "\n"
    return (job.heading if several else "") + turn_table(turns)
