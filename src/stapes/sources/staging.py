"""Making a folder so that it is either complete or as it was, whenever the program or the power stops."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from stapes.errors import StorageError


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Give an empty folder that takes the place of `folder` at the end, unless there is an exception.

    The work is done in a hidden folder beside it. Its name is fixed, so what a kill left there goes next time.
    """
    work = folder.with_name(f".{folder.name}.stapes-unfinished")
    new, old = work / "new", work / "old"
    work.mkdir(parents=True, exist_ok=True)
    with _opened(work) as descriptor:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StorageError(f"another process is writing {folder}") from None
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            new.mkdir()
            yield new
            _sync(*new.iterdir(), new)
            if folder.exists():
                folder.rename(old)
            new.rename(folder)
            _sync(folder.parent)
        finally:
            if old.exists() and not folder.exists():
                old.rename(folder)
            shutil.rmtree(work)


def _sync(*paths: Path) -> None:
    for path in paths:
        with _opened(path) as descriptor:
            os.fsync(descriptor)


@contextmanager
def _opened(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
