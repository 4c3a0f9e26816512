"""What a device needs to run an export."""

import tempfile
from pathlib import Path

from benchmarks.data import read_speech
from benchmarks.figures import Figure, Figures, case
from stapes.bench.setups import Setup
from stapes.bench.startup import start_afresh
from stapes.exporting import export
from stapes.protocols import LoadSettings

MOST_MEGABYTES = {"whisper-base": (125, 220), "parakeet-tdt-0.6b-v3": (720, 850)}  # On disk, and in memory.


@case
def exports() -> Figures:
    """The size of an export, and a new process's time and memory with it."""
    for model, (on_disk, in_memory) in MOST_MEGABYTES.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary, "export")
            export(model, folder, LoadSettings())
            size = sum(file.stat().st_size for file in folder.iterdir())
            yield Figure(f"{model}: size", size / 1e6, "MB", at_most=on_disk)
            for seconds in (10, 90):
                loaded, _, peak = start_afresh(Setup(model=str(folder)), read_speech(3), read_speech(seconds), "en")
                yield Figure(f"{model}: peak memory on {seconds} s", peak, "MB", at_most=in_memory)
            yield Figure(f"{model}: load", loaded, "s", detail="checksums included, from the page cache")
