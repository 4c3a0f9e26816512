"""The options that several commands share, and the library arguments that they stand for."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stapes.catalog import DEFAULT_MODEL
from stapes.cli.terminal import say

if TYPE_CHECKING:
    from stapes.recognizer import Recognizer

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def model_options(default: str = DEFAULT_MODEL) -> Callable[[Command], Command]:
    return _together(
        click.option(
            "-m",
            "--model",
            default=default,
            show_default=True,
            help="A name from `stapes models`, a Hugging Face id or a folder.",
        ),
        click.option("--variant", help="One of several models in a folder, such as 160ms or q4."),
        click.option("--precision", type=click.Choice(["auto", "float32", "int8"]), default="auto", show_default=True),
        click.option("--threads", type=int, help="Threads for each recording.  [default: the cores, at most 4]"),
        click.option("--accelerate/--no-accelerate", default=True, help="Run the prepared form, or the published one."),
    )


decoding_options = _together(
    click.option("-l", "--language", help="The language spoken, as a code or a name. Whisper can detect it."),
    click.option("--translate-to", metavar="LANGUAGE", help="Translate, with Whisper or Canary."),
    click.option("--beam-size", type=int, help="The number of hypotheses to keep."),
    click.option("--hotword", multiple=True, metavar="PHRASE", help="Favour a phrase. May be repeated."),
    click.option(
        "--hotwords",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Favour the phrases in a file: one a line, with an optional :weight.",
    ),
)
endpoint_option = click.option(
    "--endpoint-silence", type=float, metavar="SECONDS", help="The silence that ends an utterance."
)


def load_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `load` or `load_diarizer`, from `model_options`."""
    return {name: given[name] for name in ("model", "variant", "precision", "threads", "accelerate")}


def decoding_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `transcribe` or `stream`, from `decoding_options`."""
    from stapes.text.hotwords import parse_hotword, read_hotwords

    hotwords = read_hotwords(given["hotwords"]) if given["hotwords"] else {}
    for phrase in given["hotword"]:
        hotwords |= parse_hotword(phrase)
    return {name: given[name] for name in ("language", "translate_to", "beam_size")} | {"hotwords": hotwords}


def load_recognizer(given: dict[str, Any]) -> "Recognizer":
    from stapes.loading import load

    recognizer = load(**load_arguments(given))
    if given["accelerate"] and recognizer.info.fallback_reason:
        say(f"using a slower engine: {recognizer.info.fallback_reason}")
    return recognizer
