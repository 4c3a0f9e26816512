"""Writing a command's results, and making sure before the work begins that they can be written."""

import os
from pathlib import Path

import click

from stapes.errors import StorageError
from stapes.writers.pictures import PICTURE_SUFFIXES, new_picture


def check_suffix(option: str, file: Path, *suffixes: str) -> None:
    """Someone who takes the option for a flag would otherwise lose the recording that follows it."""
    if file.suffix.lower() not in suffixes:
        raise click.UsageError(f"{option} needs the name of a {' or '.join(suffixes)} file to write, not {file}")


def check_plot(file: Path) -> None:
    check_suffix("--plot", file, *PICTURE_SUFFIXES)
    new_picture()  # Fails without matplotlib.


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"cannot make the folder {folder}: {error.strerror}") from error
    if not os.access(folder, os.W_OK):
        raise StorageError(f"cannot write to {folder}; choose another folder")


def write_whole(path: Path, text: str) -> None:
    """Write a file so that it is either complete or as it was, whenever the program or the power stops."""
    unfinished = path.with_name(f".stapes-{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with unfinished.open("x", encoding="utf-8") as file:
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
