"""The options that several commands share, and the library arguments that they stand for."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stapes.models.sortformer.geometry import LATENCIES
from stapes.sources.catalog import DEFAULT_DIARIZER, DEFAULT_MODEL

if TYPE_CHECKING:
    from stapes.diarizer import Diarizer
    from stapes.recognizer import Recognizer

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def _track(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _languages(text: str) -> str | tuple[str, ...]:
    names = tuple(filter(None, map(str.strip, text.split(","))))
    return names if len(names) > 1 else text.strip(", ")


_threads_option = click.option(
    "--threads", type=int, help="Threads for each recording.  [default: the cores, at most 4]"
)


def model_choice(default: str = DEFAULT_MODEL) -> Callable[[Command], Command]:
    return _together(
        click.option(
            "-m",
            "--model",
            default=default,
            show_default=True,
            help="A name from `stapes models`, a Hugging Face id or a folder.",
        ),
        click.option("--variant", help="One of several models in a folder, such as 160ms or q4."),
        click.option(
            "--precision",
            type=click.Choice(["auto", "float32", "int8"]),
            default="auto",
            show_default=True,
            help="int8 is faster, and float32 more exact.",
        ),
    )


def model_options(
    default: str = DEFAULT_MODEL, threads: Callable[[Any], Any] = _threads_option
) -> Callable[[Command], Command]:
    return _together(
        model_choice(default),
        threads,
        click.option(
            "--accelerate/--no-accelerate",
            default=True,
            help="Use stapes's fast engine, or run the model plainly, as a reference.",
        ),
    )


diarizer_options = _together(
    click.option(
        "--latency",
        type=click.Choice(list(LATENCIES)),
        help="How long the diarizer waits for audio; less costs far more CPU.  [default: 30s, or 10s when live]",
    ),
    click.option("--max-speakers", type=int, help="Report only the first so many people to speak."),
)
language_option = click.option(
    "-l",
    "--language",
    type=_languages,
    metavar="LANGUAGE,...",
    help="The language spoken, as a code or a name, or several for Whisper to detect among.",
)
decoding_options = _together(
    language_option,
    click.option("--translate-to", metavar="LANGUAGE", help="Translate, with Whisper or Canary."),
    click.option("--beam-size", type=int, help="How many candidate texts to keep; more is slower."),
    click.option("--hotword", multiple=True, metavar="PHRASE", help="Favour a phrase. May be repeated."),
    click.option(
        "--hotwords",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Favour the phrases in a file: one a line, with an optional :weight.",
    ),
    click.option("--speakers", is_flag=True, help="Say who spoke. Each of the next four options implies this."),
    click.option("--diarizer", metavar="MODEL", help=f"The model that tells who spoke.  [default: {DEFAULT_DIARIZER}]"),
    click.option(
        "--diarizer-precision", type=click.Choice(["float32", "int8"]), help="int8 is faster.  [default: float32]"
    ),
    diarizer_options,
)
track_option = click.option(
    "--track", type=_track, metavar="N|LANGUAGE", help="The audio track to read: its number from 0, or its language."
)
endpoint_option = click.option(
    "--endpoint-silence",
    type=float,
    metavar="SECONDS",
    help="The silence that ends an utterance.  [default: 0.8, or 1 for a streaming Zipformer]",
)


def load_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `load` or `load_diarizer`, from `model_options`."""
    return {name: given[name] for name in ("model", "variant", "precision", "threads", "accelerate")}


def decoding_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `transcribe` or `stream`, from `decoding_options`."""
    from stapes.text.hotwords import parse_hotword, read_hotwords

    if given["hotwords"] and not given["hotwords"].exists():
        raise click.UsageError(f"there is no file {given['hotwords']}; a phrase goes after --hotword, without the s")
    hotwords = read_hotwords(given["hotwords"]) if given["hotwords"] else {}
    for phrase in given["hotword"]:
        hotwords |= parse_hotword(phrase)
    arguments = {name: given[name] for name in ("language", "translate_to", "beam_size")} | {"hotwords": hotwords}
    if wants_speakers(given):
        model = {"model": given["diarizer"] or DEFAULT_DIARIZER, "precision": given["diarizer_precision"] or "auto"}
        arguments["diarizer"] = load_configured_diarizer(load_arguments(given) | model | {"variant": None}, given)
    return arguments


def wants_speakers(given: dict[str, Any]) -> bool:
    implying = ("diarizer", "diarizer_precision", "latency", "max_speakers")
    return given["speakers"] or any(given[name] is not None for name in implying)


def load_recognizer(given: dict[str, Any]) -> "Recognizer":
    from stapes.loading import load

    return load(**load_arguments(given))


def load_configured_diarizer(arguments: dict[str, Any], given: dict[str, Any]) -> "Diarizer":
    """Call `load_diarizer` with `arguments`, and apply `diarizer_options`."""
    from stapes.loading import load_diarizer

    diarizer = load_diarizer(**arguments)
    return diarizer.using(latency=given["latency"], max_speakers=given["max_speakers"])
