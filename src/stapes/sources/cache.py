"""The folder of prepared models.

An entry is a folder named after its recipe and source paths, so a new version replaces the old one in place. Its
manifest is written first, which proves that stapes made the folder, and is sealed last. So an entry that a power cut
or a full disk left unfinished, or that was damaged later, is built again. A lock on the folder keeps readers away from
a builder.
"""

import fcntl
import logging
import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar

import platformdirs

from stapes.errors import (
    CannotAccelerateError,
    ModelError,
    StorageError,
    blaming_model,
    is_strict,
    raise_if_out_of_memory,
)
from stapes.protocols import Tree
from stapes.sources.manifest import MANIFEST, Manifest, files_in, text_checksum
from stapes.sources.memory import release_memory
from stapes.sources.store import Store

Opened = TypeVar("Opened", covariant=True)

_UNFINISHED = "unfinished"
_CLEANUP_BYTES = 1 << 20  # Set aside during a build, so that one which runs out of memory can still be deleted.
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


def cache_folder() -> Path:
    return Path(os.environ.get("STAPES_CACHE") or platformdirs.user_cache_dir("stapes")).expanduser() / "prepared"


def load_prepared(recipe: Recipe[Opened]) -> Opened:
    """Open the prepared form of a model, building it first if need be."""
    paths = [str(source.absolute()) for source in recipe.sources]
    folder = cache_folder() / f"{recipe.name.rstrip('0123456789').rstrip('-')}{_suffix(paths)}"
    unusable = False
    with suppress(OSError), _locked(folder, fcntl.LOCK_SH):
        try:
            if _is_built(folder, recipe):
                return _open(folder, recipe)
        except CannotAccelerateError:
            raise
        except ModelError as error:
            if is_strict():
                raise
            _log.info("Cannot open %s (%r)", folder, error)  # It is whole, so another build of this version wrote it.
            unusable = True
    try:
        _remove_useless(but=folder)
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, fcntl.LOCK_EX):
            if unusable or not _is_built(folder, recipe):
                _build(folder, recipe)
            return _open(folder, recipe)
    except OSError as error:
        raise_if_out_of_memory(error, recipe.sources[0])
        failure = error
    _log.warning(
        "Cannot write to %s (%s), so the model is prepared on every load; set STAPES_CACHE elsewhere",
        cache_folder(),
        failure.strerror,
    )
    for parent in (_MEMORY_FOLDER, None):
        with suppress(OSError), tempfile.TemporaryDirectory(prefix="stapes-", dir=parent) as temporary:
            _build(Path(temporary), recipe)
            return _open(Path(temporary), recipe)
    raise StorageError(f"cannot prepare the model: {failure}; set STAPES_CACHE to a folder with room") from failure


def entries() -> list[Entry]:
    """List what stapes has stored, unfinished entries included."""
    found = []
    for folder in sorted(cache_folder().glob("*/")):
        if manifest := _own_manifest(folder):
            with suppress(FileNotFoundError):
                size = sum(file.stat().st_size for file in _own_files(folder, manifest))
                found.append(Entry(folder, manifest.recipe, tuple(map(Path, manifest.sources)), size))
    return found


def remove(folder: Path, *, only_if_useless: bool = False) -> bool:
    """Delete an entry unless it is being built or opened. Models already loaded from it keep working."""
    try:
        with _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            manifest = _own_manifest(folder)
            if not manifest or (only_if_useless and not _is_useless(manifest)):
                return False
            for file in [*_own_files(folder, manifest), folder / MANIFEST]:
                file.unlink()
            with suppress(OSError):  # The user has put something there.
                folder.rmdir()
    except OSError:
        return False
    return True


def _remove_useless(but: Path) -> None:
    """Another load may be waiting for the lock of the folder that is about to be built."""
    for folder in set(cache_folder().glob("*/")) - {but}:
        remove(folder, only_if_useless=True)


def _is_useless(manifest: Manifest) -> bool:
    """Unfinished, of another version of stapes, or of a model that is gone."""
    has_sources = all(map(os.path.exists, manifest.sources))
    return manifest.recipe == _UNFINISHED or not manifest.of_this_version or not has_sources


def _own_manifest(folder: Path) -> Manifest | None:
    """Nothing for a folder that stapes did not make, such as the user's copy of an entry."""
    manifest = None if folder.is_symlink() else Manifest.read(folder)
    return manifest if manifest and folder.name.endswith(_suffix(manifest.sources)) else None


def _own_files(folder: Path, manifest: Manifest) -> list[Path]:
    return [file for file in files_in(folder) if file.name in manifest.files or manifest.recipe == _UNFINISHED]


def _suffix(source_paths: Iterable[str]) -> str:
    return f"-{text_checksum(repr(list(dict.fromkeys(source_paths))))}"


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


def _open(folder: Path, recipe: Recipe[Opened]) -> Opened:
    with blaming_model(recipe.sources[0], [Exception]):
        return recipe.open(Store(folder).open())


def _build(folder: Path, recipe: Recipe[object]) -> None:
    _log.info("Preparing the model from %s, which is done only once", recipe.sources[0].name)
    manifest, store = Manifest.describe(recipe.name, [source.absolute() for source in recipe.sources]), Store(folder)
    try:
        replace(manifest, recipe=_UNFINISHED).write(folder)
        _empty(folder)
        # Whatever goes wrong, the published form may still run.
        with mmap.mmap(-1, _CLEANUP_BYTES), blaming_model(recipe.sources[0], [Exception]):
            store.save(recipe.build(store))
        release_memory()
        manifest.seal(folder)
    except BaseException as error:
        _empty(folder)
        if isinstance(error, CannotAccelerateError):
            replace(manifest, refusal=str(error)).write(folder)
        else:
            (folder / MANIFEST).unlink(missing_ok=True)
        raise
    finally:
        store.hide_progress()


def _empty(folder: Path) -> None:
    for file in files_in(folder):
        file.unlink()  # Never overwritten: another process may have it mapped.
