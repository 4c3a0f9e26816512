"""Refusing a download that this machine could not store or run, before it takes an hour."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from stapes.errors import OutOfMemoryError, StorageError
from stapes.nn.cores import control_groups
from stapes.sources.cache import cache_folder

_LEAST_SHARE = 1 / 4  # Of its download that a model takes once prepared, as when float32 becomes int8.


def require_room(model: str, n_bytes: int, folder: Path) -> None:
    prepared = n_bytes * _LEAST_SHARE
    if prepared > (memory := usable_memory()):
        raise OutOfMemoryError(
            f"{model} needs at least {prepared / 1e6:.0f} MB of memory, and only {memory / 1e6:.0f} MB can be had; "
            "choose a smaller model"
        )
    disk = _existing(folder)
    needed = n_bytes + (prepared if disk.stat().st_dev == _existing(cache_folder()).stat().st_dev else 0)
    if needed > (free := shutil.disk_usage(disk).free):
        raise StorageError(
            f"{model} needs {needed / 1e6:.0f} MB on disk, and {disk} has {free / 1e6:.0f} MB free; "
            "make room, or set HF_HOME to a folder that has it"
        )


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory in bytes, or less if the process's container or service has a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in control_groups("memory", root):
        for name in ("memory.max", "memory.limit_in_bytes"):  # Versions 2 and 1.
            with suppress(OSError, ValueError):
                limits.append(int((group / name).read_bytes()))
    return min(limits)


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if os.path.exists(folder))  # noqa: PTH110
