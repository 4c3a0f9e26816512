"""A diarizer's turns as a table, RTTM, JSON or a picture."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stapes.results import Turn
from stapes.writers.display import clock, printable, speaker_name
from stapes.writers.fields import rounded
from stapes.writers.pictures import new_picture, save_picture


def turn_table(turns: Sequence[Turn]) -> str:
    """A line for each turn, then how long each person spoke."""
    if not turns:
        return "Nobody speaks.\n"
    lines = [f"{'START':<14}{'END':<14}SPEAKER"]
    lines += [f"{clock(turn.start):<14}{clock(turn.end):<14}{speaker_name(turn.speaker)}" for turn in turns]
    lines.append("")
    for speaker, own in _by_speaker(turns).items():
        seconds = sum(turn.end - turn.start for turn in own)
        lines.append(f"{speaker_name(speaker)}: {seconds:.1f} s in {len(own)} turn{'s' * (len(own) > 1)}")
    return "\n".join(lines) + "\n"


def rttm(turns: Sequence[Turn], recording: str) -> str:
    """NIST's format, which scoring tools read. Spaces divide its fields, so the recording's name loses them."""
    name = printable(re.sub(r"\s", "_", recording))
    return "".join(
        f"SPEAKER {name} 1 {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> speaker_{turn.speaker} <NA> <NA>\n"
        for turn in turns
    )


def turn_fields(turn: Turn) -> dict[str, Any]:
    return {"speaker": turn.speaker, "start": rounded(turn.start), "end": rounded(turn.end)}


def plot_timeline(turns: Sequence[Turn], duration: float, file: Path) -> None:
    """Draw a row of bars for each speaker."""
    rows = _by_speaker(turns)
    picture = new_picture(12, 0.8 + 0.5 * max(len(rows), 1))
    axes = picture.subplots()
    for row, (speaker, own) in enumerate(rows.items()):
        axes.broken_barh([(turn.start, turn.end - turn.start) for turn in own], (row - 0.35, 0.7), color=f"C{speaker}")
    axes.set_yticks(range(len(rows)), list(map(speaker_name, rows)))
    axes.set(xlim=(0, duration or 1), xlabel="seconds")
    axes.invert_yaxis()
    save_picture(picture, file)


def _by_speaker(turns: Sequence[Turn]) -> dict[int, list[Turn]]:
    speakers = sorted({turn.speaker for turn in turns})
    return {speaker: [turn for turn in turns if turn.speaker == speaker] for speaker in speakers}
