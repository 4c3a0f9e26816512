"""Load time, time to the first result and peak memory, which only a fresh process can tell.

This module is also that process. It imports little, since what it imports counts against every engine.
"""

import pickle
import re
import sys
import time
from pathlib import Path

from stapes.bench.peers import open_engine
from stapes.bench.setups import Setup
from stapes.errors import ModelError
from stapes.protocols import SAMPLE_RATE, Samples

_PIECE = SAMPLE_RATE // 10


def start_afresh(setup: Setup, opening: Samples, longest: Samples, language: str | None) -> list[float | None]:
    """Return the fields of a `Startup`. The first result is of `opening`, and memory peaks on `longest`."""
    import json
    import subprocess

    job = pickle.dumps((setup, opening, longest, language, time.monotonic()))  # That clock is the whole machine's.
    process = subprocess.run([sys.executable, "-P", "-m", __name__], input=job, capture_output=True, check=False)
    if process.returncode:
        cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {process.returncode}"
        raise ModelError(f"{setup.label} failed in a fresh process: {cause}")
    figures: list[float | None] = json.loads(process.stdout.splitlines()[-1])
    return figures


def peak_megabytes() -> float | None:
    """The most memory that this process has held, mapped weights included."""
    if sys.platform == "linux":  # There, getrusage would count what the parent process held.
        return int(re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[0]) * 1024 / 1e6
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return None


def _main() -> None:
    setup, opening, longest, language, started = pickle.load(sys.stdin.buffer)
    engine = open_engine(setup)
    loaded = time.monotonic()
    live = engine.open(language)
    if not any(live.feed(opening[start : start + _PIECE]) for start in range(0, len(opening), _PIECE)):
        live.finish()
    answered = time.monotonic()
    del live
    engine.run(longest, language)
    print(f"\n[{loaded - started}, {answered - started}, {peak_megabytes() or 'null'}]")


if __name__ == "__main__":
    _main()
