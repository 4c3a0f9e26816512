"""`stapes bench`: how fast, how small and how right a model is on this machine."""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stapes.bench.setups import PEERS, PRECISIONS, UNTOUCHED, Setup
from stapes.cli.batch import plan
from stapes.cli.options import language_option, load_arguments, model_options
from stapes.cli.saving import check_plot, check_suffix, make_folder, write_whole
from stapes.cli.terminal import ProgressBar
from stapes.errors import AudioNotFoundError
from stapes.models.sortformer.geometry import LATENCIES

if TYPE_CHECKING:
    from stapes.bench.clips import Clip

_FILE = click.Path(dir_okay=False, path_type=Path)


def _thread_counts(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    check = click.IntRange(1, 256)
    return list(dict.fromkeys(check(count, option, context) for count in text.split(","))) if text else []


_threads_option = click.option(
    "--threads",
    metavar="N,N,...",
    callback=_thread_counts,
    help="The numbers of threads to compare, such as 1,2,4.  [default: the cores, at most 4]",
)


@click.command()
@click.argument("audio", nargs=-1, type=click.Path(readable=False, path_type=Path))
@model_options(threads=_threads_option)
@language_option
@click.option("--beam-size", type=int, help="How many candidate texts each program keeps.  [default: 1]")
@click.option(
    "--latency",
    type=click.Choice(list(LATENCIES)),
    help="How long a diarizer waits for audio.  [default: 30s, and 10s when live]",
)
@click.option(
    "--against",
    type=click.Choice(PEERS),
    multiple=True,
    help="Also run this other program or precision; untouched is --no-accelerate. May be repeated.",
)
@click.option("--peer-model", metavar="MODEL", help="The other program's own copy of the model.")
@click.option("--references", type=_FILE, help="JSON Lines, CSV or TSV with `audio` and `text`, for error rates.")
@click.option("--rounds", type=click.IntRange(1, 1000), default=3, show_default=True, help="Runs of each recording.")
@click.option("--json", "json_file", type=_FILE, help="Save every figure and transcript.")
@click.option("--plot", "picture", type=_FILE, help="Save a chart of the speeds, as PNG, SVG or PDF.")
def bench(audio: tuple[Path, ...], json_file: Path | None, picture: Path | None, **given: Any) -> None:
    """Measure a model's speed, memory and accuracy here.

    AUDIO is files or folders. Without it, the recordings that --references lists are used, or else two English
    sentences that come with stapes.
    """
    from stapes.bench.comparison import benchmark
    from stapes.bench.display import render
    from stapes.bench.plot import plot
    from stapes.nn.threads import default_threads
    from stapes.pipeline.requests import check_request

    if given["peer_model"] and not set(given["against"]) - {UNTOUCHED, *PRECISIONS}:
        raise click.UsageError("--peer-model needs --against and the name of another runtime")
    saved = [file.resolve() for file in (json_file, picture) if file]
    if given["references"] and given["references"].resolve() in saved:
        raise click.UsageError("the results would replace the references; save them under another name")
    if json_file:
        check_suffix("--json", json_file, ".json")
    if picture:
        check_plot(picture)
    request = check_request(live=False, language=given["language"], beam_size=given["beam_size"])
    loading = load_arguments(given | {"threads": 1})
    # Peers take one plain language, so only stapes is told of a choice or a script.
    decoding = {"language": given["language"]} if request.languages or request.script else {}
    setup = Setup(
        **loading, language=request.language, beam_size=request.beam_size, latency=given["latency"], decoding=decoding
    )
    clips = _clips(audio, given["references"], given["model"])
    for file in saved:
        make_folder(file.parent)
    with closing(ProgressBar([1])) as bar:
        report = benchmark(
            setup,
            clips,
            threads=given["threads"] or [default_threads()],
            peers=list(dict.fromkeys(given["against"])),
            peer_model=given["peer_model"],
            rounds=given["rounds"],
            show_progress=lambda what, done: bar.move(0, what, done),
        )
    print(render(report), end="", flush=True)
    if json_file:
        write_whole(json_file, json.dumps(asdict(report), indent=2) + "\n")
    if picture:
        plot(report, picture)


def _clips(audio: Sequence[Path], references: Path | None, model: str) -> list["Clip"]:
    from stapes.bench.clips import Clip, sample
    from stapes.bench.manifests import read_manifest
    from stapes.loading import is_diarizer

    jobs, complaints = plan(audio)
    if complaints:
        raise AudioNotFoundError(complaints[0])
    files = [job.path for job in jobs]
    if references:
        return read_manifest(references, files)
    # A diarizer's steps are cheap until half a minute of speech has filled its memory.
    return [Clip(file) for file in files] or [sample(repeats=6 if is_diarizer(model) else 1)]
