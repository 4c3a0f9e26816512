"""The `stapes` command. Each subcommand imports the library only when it runs, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
from typing import NoReturn

import click

from stapes._version import __version__
from stapes.cli.bench import bench
from stapes.cli.diarize import diarize
from stapes.cli.export import export
from stapes.cli.listen import listen
from stapes.cli.models import models, prepare
from stapes.cli.serve import serve
from stapes.cli.terminal import say, show_log
from stapes.cli.transcribe import transcribe
from stapes.errors import StapesError

INTERRUPTED = 130


@click.group(
    commands=[transcribe, listen, diarize, serve, bench, models, prepare, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="stapes")
def stapes() -> None:
    """Speech to words and speakers on small CPUs."""


def main() -> NoReturn:
    """Run a command, and turn whatever it refuses into one line and an exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Starting numpy's idle threads would delay every run.
    atexit.register(gc.freeze)  # Or Python ends by searching every module's objects for garbage, which takes a while.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Subtitles and JSON are UTF-8 in any locale.
    try:
        with show_log():
            status = stapes.main(prog_name="stapes", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        pointer = f"; see `{context.command_path} --help`" if context else ""
        say(f"error: {' '.join(error.format_message().split()).removesuffix('.')}{pointer}")
        status = error.exit_code
    except (StapesError, OSError) as error:
        say(f"error: {error}")
        status = 1
    except click.Abort:
        status = INTERRUPTED
    sys.exit(status or 0)
