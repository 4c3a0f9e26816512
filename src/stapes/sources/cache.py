"""The folder of prepared models.

An entry is a folder named after its recipe and source paths, so a new version replaces the old one in place. Its
manifest is written last, so an entry that a power cut or a full disk left unfinished, or that was damaged later, is
built again. A lock on the folder keeps readers away from a builder.
"""

import fcntl
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

import platformdirs

from stapes.errors import ArgumentError, CannotAccelerateError, ModelError, StorageError, blaming_model, is_strict
from stapes.protocols import Tree
from stapes.sources.manifest import Manifest, text_checksum
from stapes.sources.memory import release_memory
from stapes.sources.store import Store

Opened = TypeVar("Opened", covariant=True)

_MEMORY_FOLDER = "/dev/shm"
_log = logging.getLogger("stapes")


class Recipe(Protocol[Opened]):
    """How a model's published files become its prepared form."""

    @property
    def name(self) -> str:
        """Such as "whisper-int8-1". Raise the last number whenever `build` changes."""

    @property
    def sources(self) -> Sequence[Path]: ...

    def build(self, store: Store) -> Tree:
        """Make and check all that `open` needs. A `CannotAccelerateError` is remembered; no other error is."""

    def open(self, tree: Tree) -> Opened:
        """Open any files that the tree names, for they may be gone afterwards."""


class RememberedRefusalError(CannotAccelerateError):
    """An earlier load found that the recipe does not apply."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A prepared model on disk, with its size in bytes."""

    folder: Path
    recipe: str
    sources: tuple[Path, ...]
    size: int
    of_this_version: bool


def cache_folder() -> Path:
    return Path(os.environ.get("STAPES_CACHE") or platformdirs.user_cache_dir("stapes")).expanduser() / "prepared"


def load_prepared(recipe: Recipe[Opened]) -> Opened:
    """Open the prepared form of a model, building it first if need be."""
    paths = [str(source.absolute()) for source in recipe.sources]
    folder = cache_folder() / f"{recipe.name.rstrip('0123456789').rstrip('-')}-{text_checksum(repr(paths))}"
    unusable = False
    with suppress(OSError), _locked(folder, fcntl.LOCK_SH):
        try:
            if _is_built(folder, recipe):
                return recipe.open(Store(folder).open())
        except (ArgumentError, CannotAccelerateError):
            raise
        except (ModelError, LookupError, TypeError, ValueError) as error:
            if is_strict():
                raise
            _log.info("Cannot open %s (%r)", folder, error)  # It is whole, so another build of this version wrote it.
            unusable = True
    try:
        _remove_orphans()
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, fcntl.LOCK_EX):
            if unusable or not _is_built(folder, recipe):
                _build(folder, recipe)
            return recipe.open(Store(folder).open())
    except OSError as error:
        failure = error
    _log.warning("Cannot write to %s (%s), so the model is prepared on every load", cache_folder(), failure.strerror)
    for parent in (_MEMORY_FOLDER, None):
        with suppress(OSError), tempfile.TemporaryDirectory(prefix="stapes-", dir=parent) as temporary:
            _build(Path(temporary), recipe)
            return recipe.open(Store(Path(temporary)).open())
    raise StorageError(f"cannot prepare the model: {failure}; set STAPES_CACHE to a folder with room") from failure


def entries() -> list[Entry]:
    """List what is stored, unfinished entries included. An empty folder may be about to be locked by its builder."""
    found = []
    for folder in sorted(cache_folder().glob("*/")):
        manifest = Manifest.read(folder) or Manifest("unfinished", "", {})
        with suppress(FileNotFoundError):
            if sizes := [file.stat().st_size for file in folder.iterdir()]:
                sources = tuple(map(Path, manifest.sources))
                found.append(Entry(folder, manifest.recipe, sources, sum(sizes), manifest.of_this_version))
    return found


def remove(entry: Entry) -> bool:
    """Delete an entry unless it is being built or opened. Models already loaded from it keep working."""
    try:
        with _locked(entry.folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(entry.folder)
    except OSError:
        return False
    return True


def _remove_orphans() -> None:
    """Entries that no load would use: unfinished, of another version of stapes, or of a model that is gone."""
    for entry in entries():
        if not (entry.of_this_version and all(map(os.path.exists, entry.sources))):
            remove(entry)


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def _is_built(folder: Path, recipe: Recipe[object]) -> bool:
    manifest = Manifest.read(folder)
    if not (manifest and manifest.holds(folder, recipe.name)):
        return False
    if manifest.refusal:
        raise RememberedRefusalError(manifest.refusal)
    return True


def _build(folder: Path, recipe: Recipe[object]) -> None:
    _empty(folder)
    _log.info("Preparing %s; later loads reuse the result", recipe.sources[0].name)
    manifest, store = Manifest.describe(recipe.name, [source.absolute() for source in recipe.sources]), Store(folder)
    try:
        with blaming_model(recipe.sources[0], [Exception]):  # The published form may still run.
            store.save(recipe.build(store))
    except BaseException as error:
        _empty(folder)
        if isinstance(error, CannotAccelerateError):
            replace(manifest, refusal=str(error)).write(folder)
        raise
    finally:
        store.hide_progress()
    release_memory()
    manifest.seal(folder)


def _empty(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink()  # Never overwritten: another process may have it mapped.
