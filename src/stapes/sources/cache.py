"""The folder of prepared models.

An entry is a folder named after its recipe and source paths, so a new version replaces the old one in place. Its
manifest is written last and holds a checksum of every file, so an entry that a power cut or a full disk left
unfinished, or that was damaged later, is built again. A lock on the folder keeps readers away from a builder.
"""

import fcntl
import json
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import platformdirs

from stapes.errors import ArgumentError, CannotAccelerateError, StorageError
from stapes.sources.identity import checksum, environment, is_this_version, signature, text_checksum
from stapes.sources.memory import release_memory

Metadata: TypeAlias = dict[str, Any]
"""What a builder learnt about a model, as JSON."""
Opened = TypeVar("Opened")

_MANIFEST = "manifest.json"
_FIELDS = {"recipe": str, "environment": str, "sources": dict, "files": dict}
_MEMORY_FOLDER = "/dev/shm"
_log = logging.getLogger("stapes")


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


def load_prepared(
    recipe: str,
    sources: Sequence[Path],
    build: Callable[[Path], Metadata],
    open_entry: Callable[[Path, Metadata], Opened],
) -> Opened:
    """Open the prepared form of `sources`, building it first if need be.

    `recipe` names the form, such as "whisper-int8-1"; raise its last number whenever `build` changes. `build` writes
    files into an empty folder and checks them. If it raises `CannotAccelerateError`, that is remembered and raised by
    every later load. `open_entry` must open or map all that it needs, for the folder may be gone afterwards.
    """
    sources = [source.absolute() for source in sources]
    name = recipe.rstrip("0123456789").rstrip("-")
    folder = cache_folder() / f"{name}-{text_checksum(repr(list(map(str, sources))))}"

    def open_manifest(folder: Path, manifest: Metadata) -> Opened:
        if manifest["refusal"]:
            raise CannotAccelerateError(manifest["refusal"])
        return open_entry(folder, manifest["metadata"])

    unusable = False
    with suppress(OSError), _locked(folder, fcntl.LOCK_SH):
        if manifest := _valid_manifest(folder, recipe, sources):
            try:
                return open_manifest(folder, manifest)
            except (ArgumentError, CannotAccelerateError, MemoryError):
                raise
            except Exception as error:  # Its checksums are right, so another build of this version wrote it.
                _log.info("Cannot open %s (%r)", folder, error)
                unusable = True
    try:
        _remove_orphans()
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder, fcntl.LOCK_EX):
            manifest = _valid_manifest(folder, recipe, sources)
            if not manifest or unusable:
                manifest = _build(folder, recipe, sources, build)
            return open_manifest(folder, manifest)
    except OSError as error:
        failure = error
    _log.warning("Cannot write to %s (%s), so the model is prepared on every load", cache_folder(), failure.strerror)
    for parent in (_MEMORY_FOLDER, None):
        with suppress(OSError), tempfile.TemporaryDirectory(prefix="stapes-", dir=parent) as temporary:
            return open_manifest(Path(temporary), _build(Path(temporary), recipe, sources, build))
    raise StorageError(f"cannot prepare the model: {failure}; set STAPES_CACHE to a folder with room") from failure


def entries() -> list[Entry]:
    """List what is stored, unfinished entries included. An empty folder may be about to be locked by its builder."""
    found = []
    for folder in sorted(cache_folder().glob("*/")):
        manifest = _read_manifest(folder)
        recipe, sources = (manifest["recipe"], manifest["sources"]) if manifest else ("unfinished", [])
        of_this_version = manifest is not None and is_this_version(manifest["environment"])
        with suppress(FileNotFoundError):
            if sizes := [file.stat().st_size for file in folder.iterdir()]:
                found.append(Entry(folder, recipe, tuple(map(Path, sources)), sum(sizes), of_this_version))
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


def _build(folder: Path, recipe: str, sources: list[Path], build: Callable[[Path], Metadata]) -> Metadata:
    _empty(folder)
    _log.info("Preparing %s; later loads reuse the result", sources[0].name)
    manifest: Metadata = {
        "recipe": recipe,
        "environment": environment(),
        "sources": {str(source): [signature(source), checksum(source)] for source in sources},
        "metadata": {},
        "refusal": None,
    }
    try:
        manifest["metadata"] = json.loads(json.dumps(build(folder)))  # The first load sees what later ones will.
    except CannotAccelerateError as refusal:
        manifest["refusal"] = str(refusal)
        _empty(folder)
    except BaseException:
        _empty(folder)
        raise
    release_memory()
    manifest["files"] = {file.name: checksum(file) for file in folder.iterdir()}
    _write_manifest(folder, manifest)
    return manifest


def _empty(folder: Path) -> None:
    for file in folder.iterdir():
        file.unlink()  # Never overwritten: another process may have it mapped.


def _write_manifest(folder: Path, manifest: Metadata) -> None:
    body = json.dumps(manifest)
    unfinished = folder / f"{_MANIFEST}.{os.getpid()}"
    unfinished.write_text(json.dumps({"checksum": text_checksum(body), "body": body}), encoding="utf-8")
    unfinished.replace(folder / _MANIFEST)


def _read_manifest(folder: Path) -> Metadata | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        stored = json.loads((folder / _MANIFEST).read_bytes())
        if stored["checksum"] == text_checksum(stored["body"]):
            manifest: Metadata = json.loads(stored["body"])
            if all(isinstance(manifest[field], kind) for field, kind in _FIELDS.items()):
                return manifest
    return None


def _valid_manifest(folder: Path, recipe: str, sources: list[Path]) -> Metadata | None:
    manifest = _read_manifest(folder)
    if not manifest or (manifest["recipe"], manifest["environment"]) != (recipe, environment()):
        return None
    # Sources can be gigabytes on an SD card, so they are read only if the file system says that they were touched.
    try:
        touched = [source for source in sources if manifest["sources"][str(source)][0] != signature(source)]
        if any(manifest["sources"][str(source)][1] != checksum(source) for source in touched):
            return None
        if any(checksum(folder / name) != expected for name, expected in manifest["files"].items()):
            return None
    except (OSError, LookupError, TypeError):
        return None
    if touched:
        for source in touched:
            manifest["sources"][str(source)][0] = signature(source)
        with suppress(OSError):
            _write_manifest(folder, manifest)
    return manifest
