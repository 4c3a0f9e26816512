"""`stapes diarize`: who spoke when."""

import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import click

from stapes.catalog import DEFAULT_DIARIZER
from stapes.cli.batch import STANDARD_INPUT, Job, plan
from stapes.cli.options import diarizer_options, load_arguments, load_configured_diarizer, model_options
from stapes.cli.terminal import ProgressBar, say
from stapes.diarization.options import TURN_PRESETS, TurnOptions
from stapes.errors import AudioError, AudioNotFoundError
from stapes.results import Turn
from stapes.writers.display import printable
from stapes.writers.formats import json_line, rounded
from stapes.writers.turns import PLOT_SUFFIXES, new_figure, plot_timeline, rttm, turn_fields, turn_table


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=click.Path(readable=False, path_type=Path))
@click.option("-f", "--format", type=click.Choice(["table", "rttm", "json"]), default="table", show_default=True)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw a timeline, as a .png, .svg or .pdf file.",
)
@model_options(DEFAULT_DIARIZER)
@diarizer_options
@click.option(
    "--preset",
    type=click.Choice(list(TURN_PRESETS)),
    default="callhome",
    show_default=True,
    help="NVIDIA's thresholds for turning probabilities into turns.",
)
@click.option("--median-window", default=1, metavar="FRAMES", help="Smooth over this many frames of 80 ms first.")
def diarize(inputs: tuple[Path, ...], format: str, plot: Path | None, **given: Any) -> int:
    """Tell who spoke when.

    INPUTS are audio or video files, folders of them, or - for standard input.
    """
    options = TurnOptions.preset(given["preset"], median_window=given["median_window"])
    batch, complaints = plan(inputs)
    several = len(batch) + len(complaints) > 1
    draw = _plotter(plot, several) if plot else None
    for complaint in complaints:
        say(f"error: {complaint}")
    if not batch:
        return 1
    find_turns = partial(load_configured_diarizer(load_arguments(given), given).diarize, options=options)
    failed = bool(complaints)
    with closing(ProgressBar([job.size for job in batch])) as bar:
        for index, job in enumerate(batch):
            try:
                turns, duration = _run(find_turns, job, partial(bar.move, index, job.path.name))
            except (AudioError, AudioNotFoundError) as error:
                say(f"error: {error}")
                failed = True
                continue
            bar.print(_render(job, turns, duration, format, several))
            if draw:
                draw(turns, duration)
    return int(failed)


def _plotter(file: Path, several: bool) -> Callable[[Sequence[Turn], float], None]:
    """Refuse a plot that cannot be made now, and not after an hour of audio."""
    if several:
        raise click.UsageError("--plot draws one recording at a time")
    if file.suffix.lower() not in PLOT_SUFFIXES or not file.parent.is_dir():
        raise click.UsageError(f"--plot needs a {', '.join(PLOT_SUFFIXES)} file in a folder that exists, not {file}")
    return partial(plot_timeline, new_figure(), file=file)


def _run(find_turns: Callable[..., list[Turn]], job: Job, move: Callable[[float], None]) -> tuple[list[Turn], float]:
    """Return the recording's turns and its duration."""
    duration = 0.0

    def progress(done: float, total: float | None) -> None:
        nonlocal duration
        duration = done
        move(done / total if total else 0.0)

    turns = find_turns(sys.stdin.buffer if job.path == STANDARD_INPUT else job.path, progress=progress)
    return turns, duration


def _render(job: Job, turns: Sequence[Turn], duration: float, format: str, several: bool) -> str:
    if format == "rttm":
        return rttm(turns, str(job.stem))
    if format == "json":
        fields = {"file": str(job.path), "duration": rounded(duration), "turns": list(map(turn_fields, turns))}
        return json_line(fields) + "\n"
    return (f"==> {printable(str(job.path))} <==\n" if several else "") + turn_table(turns)
