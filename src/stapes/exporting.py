"""Preparing a model into a folder that can be taken to another machine."""

import os
from pathlib import Path

from stapes.errors import ArgumentError, CannotAccelerateError, ModelError, StorageError, blaming_model
from stapes.loading import DIARIZER_FAMILIES, SPEECH_FAMILIES, family_of
from stapes.protocols import LoadSettings, Tree
from stapes.sources.credit import LEGAL_FILE, NOTICE, credit_of, licence_of, write_notices
from stapes.sources.exports import FILES, Record, is_export
from stapes.sources.folder import Folder, ModelFiles
from stapes.sources.locating import locate
from stapes.sources.staging import staged
from stapes.sources.store import TREE, Store


def export(model: str | os.PathLike[str], output: Path, settings: LoadSettings, *, overwrite: bool = False) -> Record:
    """Prepare a model as a first load does, with the same checks, but into `output` and not into the cache."""
    folder = Path(os.path.realpath(os.path.expanduser(output)))  # noqa: PTH111 (Path's raises for an unknown user)
    _require_replaceable(folder, overwrite)
    try:
        with staged(folder) as new:
            with blaming_model(model):
                record = _write(locate(model, SPEECH_FAMILIES + DIARIZER_FAMILIES, settings), new)
            _require_replaceable(folder, overwrite)  # Minutes may have passed.
    except CannotAccelerateError as error:
        remedy = "" if settings.precision == "float32" else ". If int8 is the cause, add --precision float32"
        raise ModelError(
            f"{model} cannot be exported, because it does not run on the engine: {error}{remedy}"
        ) from error
    except OSError as error:
        if error.errno is None:  # One of ours, which explains itself.
            raise
        raise StorageError(f"cannot write {folder}: {error.strerror}") from error
    return record


def _write(files: ModelFiles, folder: Path) -> Record:
    if is_export(files.origin):
        raise ArgumentError(f"{files.source} is already an export; copy the folder")
    store = Store(folder)
    tree = _prepare(files, store)
    if "vocabulary" in tree:
        tree["vocabulary"]["options"]["source"] = folder / TREE  # In place of a path on this machine.
    store.save(tree, compact=True)
    record = Record(
        family=files.family,
        precision=tree["precision"],
        variant=files.settings.variant,
        languages=files.languages,
        licence=licence_of(files),
        credit=credit_of(files),
    )
    write_notices(folder, files, record.licence, record.precision)
    record.write(folder)
    return record


def _prepare(files: ModelFiles, store: Store) -> Tree:
    recipe = family_of(files).choose_recipe(files)
    try:
        with blaming_model(files.source, [Exception]):
            tree = store.write(recipe.build(store))
            recipe.open(store.read(tree))  # Some faults show only now, and must not wait for the device.
    finally:
        store.hide_progress()
    return tree


def _require_replaceable(folder: Path, overwrite: bool) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or folder.is_mount() or folder == Path.cwd():
        raise ArgumentError(f"an export cannot take the place of {folder}; give the name of a new folder")
    names = sorted(path.name for path in folder.iterdir())
    others = [name for name in names if name not in (*FILES, NOTICE) and not LEGAL_FILE.fullmatch(name)]
    if others or (names and not is_export(Folder(folder, tuple(names)))):
        raise ArgumentError(f"{folder} holds {(others or names)[0]}, which is no part of an export; choose another")
    if names and not overwrite:
        raise ArgumentError(f"{folder} already holds an export; choose another folder, or add --overwrite")
