"""`stapes models` and `stapes prepare`: what can be loaded, and what is stored."""

import os
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from stapes.cli.options import load_arguments, model_options
from stapes.errors import ModelNotFoundError, StorageError
from stapes.sources.catalog import CATALOG
from stapes.writers.display import printable, table

if TYPE_CHECKING:
    from stapes.sources.cache import Entry
    from stapes.sources.hub import Snapshot


@click.command()
@click.option("--clear", is_flag=True, help="Delete every prepared model. The next load of each prepares it again.")
@click.option(
    "--remove", metavar="MODEL", help="Delete one model's download and prepared copies. A folder of yours is kept."
)
def models(clear: bool, remove: str | None) -> None:
    """List the catalogue and what is stored, or free space."""
    from stapes.sources import cache, hub

    downloads, prepared = hub.snapshots(), cache.entries()
    if not (clear or remove):
        _show_catalog(downloads)
        _show_stored(downloads, prepared)
        return
    if remove:
        repository = CATALOG[remove].repository if remove in CATALOG else remove
        downloads = [snapshot for snapshot in downloads if snapshot.repository == repository]
        folders = [snapshot.path for snapshot in downloads] or [Path(remove).absolute()]
        prepared = [entry for entry in prepared if clear or any(_is_from(entry, folder) for folder in folders)]
        if not (downloads or prepared):
            raise ModelNotFoundError(f"nothing is stored for {remove}; `stapes models` shows what is")
    _delete(downloads if remove else [], prepared)


@click.command()
@model_options()
def prepare(**given: Any) -> None:
    """Download and prepare a model ahead of time.

    It then loads at once, with no network.
    """
    from stapes.loading import is_diarizer, load, load_diarizer

    loader = load_diarizer if is_diarizer(given["model"]) else load
    metadata = asdict(loader(**load_arguments(given)).info)
    metadata["languages"] = " ".join(metadata["languages"]) or "not stated"
    _print_table([(name.replace("_", " "), str(value)) for name, value in metadata.items() if value is not None])


def _show_catalog(downloads: Sequence["Snapshot"]) -> None:
    stored = {snapshot.repository for snapshot in downloads}
    rows = [("NAME", "SIZE", "LICENCE", "FOR", "REPOSITORY")]
    for listing in CATALOG.values():
        name = listing.name + (" *" if listing.repository in stored else "")
        rows.append((name, _size(listing.megabytes * 1e6), listing.licence, listing.summary, listing.repository))
    _print_table(rows)


def _show_stored(downloads: Sequence["Snapshot"], prepared: Sequence["Entry"]) -> None:
    from stapes.sources.cache import cache_folder

    if downloads:
        print("\nDownloaded (*):")
        _print_table([(snapshot.repository, _size(snapshot.stored_size())) for snapshot in downloads])
    if prepared:
        print(f"\nPrepared, in {printable(str(cache_folder()))}:")
        _print_table([(_origin(entry, downloads), _size(entry.size), entry.recipe) for entry in prepared])


def _delete(downloads: Sequence["Snapshot"], prepared: Sequence["Entry"]) -> None:
    from stapes.sources import cache, hub

    freed = sum(snapshot.stored_size() for snapshot in downloads) + sum(entry.size for entry in prepared)
    kept = [entry for entry in prepared if not cache.remove(entry.folder)]
    if kept:
        raise StorageError(
            f"cannot delete {kept[0].folder}: it is read-only, or another program is loading it; try again later"
        )
    for snapshot in downloads:
        hub.remove(snapshot)
    print(f"Freed {_size(freed)}")


def _is_from(entry: "Entry", folder: Path) -> bool:
    return any(source.is_relative_to(folder) for source in entry.sources)


def _origin(entry: "Entry", downloads: Sequence["Snapshot"]) -> str:
    for snapshot in downloads:
        if _is_from(entry, snapshot.path):
            return snapshot.repository
    return os.path.commonpath([source.parent for source in entry.sources]) if entry.sources else entry.folder.name


def _size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    print(table(rows), end="")
