"""`stapes export`: a model as a folder for another machine."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from stapes.cli.options import model_choice
from stapes.cli.terminal import say

if TYPE_CHECKING:
    from stapes.protocols import Precision


@click.command()
@model_choice()
@click.option(
    "-o", "--output", required=True, type=click.Path(path_type=Path), metavar="FOLDER", help="The folder to make."
)
@click.option("--overwrite", is_flag=True, help="Replace an earlier export in that folder.")
def export(model: str, variant: str | None, precision: "Precision", output: Path, overwrite: bool) -> None:
    """Prepare a model as a folder that runs on any supported CPU.

    Copy the folder to a device and give it as --model. It needs no download, cache or preparation there.
    """
    from stapes import exporting
    from stapes.loading import check_settings

    settings = check_settings(precision, variant, threads=None, accelerate=True, providers=None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the unfinished folder is removed.
    record = exporting.export(model, output, settings, overwrite=overwrite)
    say(f"exported {model} in {record.precision} to {output}; its licence is {record.licence or 'not stated'}")
