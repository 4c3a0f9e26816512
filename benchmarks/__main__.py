"""`python -m benchmarks`: measures the project's figures, by case."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from time import perf_counter

import click

import benchmarks.cases  # noqa: F401
from benchmarks.chart import draw_chart
from benchmarks.data import MissingDataError
from benchmarks.figures import CASES, ONLY_BY_NAME, Figure
from stapes.bench.display import figure as rounded
from stapes.bench.report import Machine
from stapes.cli.saving import write_whole
from stapes.writers.display import table

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(CASES)), metavar="[CASE]...")
@click.option("--list", "only_list", is_flag=True, help="Describe the cases.")
@click.option("--json", "json_file", type=_FILE, help="Save the figures. Other cases already in the file stay.")
@click.option("--chart", type=_FILE, help="Draw error rate against speed, from all that --json holds.")
def main(names: tuple[str, ...], only_list: bool, json_file: Path | None, chart: Path | None) -> None:
    """Run the named cases, or all but the slow ones. The status is 1 if one could not run; a miss is only marked."""
    if only_list:
        print(
            table([(name + " (slow)" * (name in ONLY_BY_NAME), case.__doc__) for name, case in CASES.items()]), end=""
        )
        return
    saved = {"machine": asdict(Machine.current()), "cases": {}}
    if json_file and json_file.exists():
        earlier = json.loads(json_file.read_bytes())
        if earlier.get("machine") != saved["machine"]:
            raise click.UsageError(f"{json_file} is from another machine or version; choose a new file")
        saved = earlier
    skipped = False
    for name in names or [name for name in CASES if name not in ONLY_BY_NAME]:
        print(f"{name}: {CASES[name].__doc__}", flush=True)
        started = perf_counter()
        try:
            figures = list(CASES[name]())
        except MissingDataError as error:
            print(f"  skipped: {error}\n")
            skipped = True
            continue
        print(f"{table(list(map(_row, figures)))}  ({perf_counter() - started:.0f} s)\n", flush=True)
        saved["cases"][name] = list(map(asdict, figures))
        if json_file:
            write_whole(json_file, json.dumps(saved, indent=2) + "\n")
    if chart:
        draw_chart(saved, chart)
    sys.exit(skipped)


def _row(figure: Figure) -> list[str]:
    bounds = {"at least": figure.at_least, "at most": figure.at_most}
    target = "".join(f"{words} {bound}" for words, bound in bounds.items() if bound is not None)
    value = f"{figure.value:.2f}" if figure.unit == "%" else rounded(figure.value)
    return [f"  {figure.name}", f"{value} {figure.unit}", target + ", MISSED" * figure.missed, figure.detail]


main()
