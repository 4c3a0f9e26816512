"""`stapes listen`: live audio to text."""

import os
import shutil
import signal
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

import click

from stapes.cli.options import decoding_arguments, decoding_options, endpoint_option, load_recognizer, model_options
from stapes.cli.terminal import CLEAR_LINE, say
from stapes.results import Segment
from stapes.writers.display import fitting, segment_line
from stapes.writers.fields import json_line, segment_fields

if TYPE_CHECKING:
    from stapes.audio.microphone import Microphone
    from stapes.audio.pipe import PcmPipe
    from stapes.pipeline.stream import Stream

_LAG_WORTH_A_WARNING_SECONDS = 10.0


@click.command()
@click.option(
    "-f",
    "--format",
    type=click.Choice(["txt", "json"]),
    default="txt",
    show_default=True,
    help="json prints a line for every segment, partial or final.",
)
@click.option("--device", help="The microphone's number, or part of its name.")
@click.option(
    "--sample-rate",
    type=int,
    metavar="HZ",
    help="The rate of the audio.  [default: the microphone's own; 16000 for a pipe]",
)
@endpoint_option
@model_options()
@decoding_options
def listen(format: str, device: str | None, sample_rate: int | None, **given: Any) -> None:
    """Transcribe a microphone or a pipe, live.

    A pipe must carry mono 16-bit PCM. Ctrl-C prints the last words and stops.
    """
    decoding = decoding_arguments(given) | {"endpoint_silence": given["endpoint_silence"]}
    recognizer = load_recognizer(given)
    show = _show_json if format == "json" else _redraw if sys.stdout.isatty() else _show_final
    with closing(_open_source(device, sample_rate)) as source:
        stream = recognizer.stream(sample_rate=source.sample_rate, **decoding)
        if sys.stderr.isatty():
            say("listening; Ctrl-C stops")
        try:
            _follow(source, stream, show)
        except KeyboardInterrupt:
            source.close()
            if source.seconds_waiting > _LAG_WORTH_A_WARNING_SECONDS:
                say(f"finishing {source.seconds_waiting:.0f} s of audio; Ctrl-C again abandons it")
            _follow(source, stream, show)
    for segment in stream.finish():
        show(segment)
    if show is _redraw:
        print(end=CLEAR_LINE)


def _open_source(device: str | None, sample_rate: int | None) -> "Microphone | PcmPipe":
    from stapes.audio.chunks import check_sample_rate
    from stapes.audio.microphone import Microphone
    from stapes.audio.pipe import PcmPipe
    from stapes.protocols import SAMPLE_RATE

    if sample_rate is not None:
        check_sample_rate(sample_rate)
    # A terminal and /dev/null are both character devices; anything else has been redirected on purpose.
    if device is None and not stat.S_ISCHR(os.fstat(0).st_mode):
        return PcmPipe(0, sample_rate or SAMPLE_RATE)
    return Microphone(int(device) if device and device.isdecimal() else device, sample_rate)


def _follow(source: "Microphone | PcmPipe", stream: "Stream", show: Callable[[Segment], None]) -> None:
    caught_up = time.monotonic()
    warn_at = _LAG_WORTH_A_WARNING_SECONDS
    for chunk in source:
        with _interrupt_afterwards():
            for segment in stream.feed(chunk):
                show(segment)
        waiting, now = source.seconds_waiting, time.monotonic()
        if not waiting:
            caught_up = now
        # Live audio cannot pile up faster than time passes, as a file that is piped in does.
        if warn_at < waiting < now - caught_up + 1:
            say(f"warning: {waiting:.0f} s behind; no audio is dropped, but a smaller model would keep up")
            warn_at *= 2


@contextmanager
def _interrupt_afterwards() -> Iterator[None]:
    """Hold Ctrl-C back, so that it cannot leave a stream halfway through a step."""
    interrupts: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if interrupts:
        raise KeyboardInterrupt


def _show_json(segment: Segment) -> None:
    print(json_line(segment_fields(segment)), flush=True)


def _show_final(segment: Segment) -> None:
    if segment.final and segment.text:
        print(segment_line(segment), flush=True)


def _redraw(segment: Segment) -> None:
    line = segment_line(segment)
    if segment.final:
        print(CLEAR_LINE + line, end="\n" if line else "", flush=True)
        return
    # A line that wrapped could not be drawn over, so only its end is shown, with room for an echoed ^C.
    shown = fitting(line[::-1], shutil.get_terminal_size().columns - 4)
    tail = line if shown == len(line) else "…" + line[len(line) - shown :]
    print(CLEAR_LINE + click.style(tail, dim=True), end="", flush=True)
