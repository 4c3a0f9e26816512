"""From a catalogue name, a hub id or a folder to a family and its files."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Protocol

from stapes.errors import ArgumentError, DownloadError, ModelError, ModelNotFoundError, StapesError
from stapes.protocols import LoadSettings
from stapes.sources import exports, hub
from stapes.sources.catalog import CATALOG
from stapes.sources.folder import CONFIG, Folder, ModelFiles, checkpoint_files
from stapes.text.files import read_json

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_OTHER_WHISPER = re.compile(r"(?:whisper-)?((?:tiny|base|small|medium)\.en|medium|large(?:-v2|-v3|-v3-turbo)?)")
_DEEPEST_LAYOUT = 4
_MOST_ENTRIES = 20_000


class FamilyFiles(Protocol):
    """A family's `files` module. Every load may import it, so it imports nothing heavy."""

    def claims(self, folder: Folder) -> bool:
        """Whether the small files allow this to be a model of the family."""

    def select_files(self, names: Sequence[str], settings: LoadSettings) -> list[str]:
        """Pick the files needed. Return nothing if there are none, and raise if they are incomplete or ambiguous."""


def locate(model: str | os.PathLike[str], families: Sequence[str], settings: LoadSettings) -> ModelFiles:
    """Find or fetch a model of one of `families`."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise ArgumentError(f"the model must be a catalogue name, a Hugging Face id or a folder, not {model!r}")
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if isinstance(model, str) and model in CATALOG:
        listing = CATALOG[model]
        if listing.family not in families:
            raise _other_job(model, listing.family)
        settings = replace(settings, variant=settings.variant or listing.variant)
        files = _from_hub(model, listing.repository, listing.revision, [listing.family], settings)
        return replace(files, languages=listing.languages)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _select(str(path.absolute()), _list_folder(path.absolute()), families, settings)
    if os.path.isfile(path):  # noqa: PTH113
        return _from_one_file(path.absolute(), families, settings)
    if isinstance(model, str) and _HUB_ID.fullmatch(model):
        return _from_hub(model, model, None, families, settings)
    raise ModelNotFoundError(f"{model} is not a folder, a Hugging Face id or a catalogue name; {_suggestion(model)}")


def _from_hub(
    source: str, repository: str, revision: str | None, families: Sequence[str], settings: LoadSettings
) -> ModelFiles:
    try:
        snapshot = hub.find_snapshot(repository, revision)
    except DownloadError:
        for folder in hub.stored_by_other_programs(repository, revision):
            with suppress(StapesError):
                return _select(source, folder, families, settings)
        raise
    return _select(source, snapshot, families, settings)


def _from_one_file(file: Path, families: Sequence[str], settings: LoadSettings) -> ModelFiles:
    try:
        return _select(str(file), Folder(file.parent, (file.name,)), families, settings)
    except ModelNotFoundError as error:
        raise ModelNotFoundError(f"{file} is not a whole model; give the folder that holds a model's files") from error


def _select(source: str, folder: Folder, families: Sequence[str], settings: LoadSettings) -> ModelFiles:
    if exports.is_export(folder):
        return _from_export(source, folder, families, settings)
    found: dict[str, list[str]] = {}
    complaints: list[StapesError] = []
    for name in families:
        family: FamilyFiles = import_module(f"stapes.models.{name}.files")
        if source in CATALOG or family.claims(folder):
            try:
                if selected := family.select_files(folder.names, settings):
                    found[name] = selected
            except StapesError as complaint:
                complaints.append(complaint)
    if not found:
        if complaints:
            raise type(complaints[0])(f"{source}: {complaints[0]}") from complaints[0]
        raise _foreign(source, folder, families)
    (name, selected), *others = found.items()
    if any(set(selected).isdisjoint(other) for _, other in others):  # Not even a tokenizer in common.
        held = " and ".join(f"{name} ({selected[0]})" for name, selected in found.items())
        raise ModelError(f"{source} holds the files of several models, {held}; give each a folder of its own")
    folder.files(selected)
    return ModelFiles(name, folder, selected, settings, source)


def _from_export(source: str, folder: Folder, families: Sequence[str], settings: LoadSettings) -> ModelFiles:
    file = folder.file(exports.RECORD)
    record = exports.Record.read(file)
    if record.family not in {listing.family for listing in CATALOG.values()}:
        raise ModelError(f"{file} is of the family {record.family!r}, which this stapes does not know; upgrade stapes")
    if record.family not in families:
        raise _other_job(source, record.family)
    folder.files(exports.FILES)
    return ModelFiles(record.family, folder, exports.FILES, settings, source, tuple(record.languages))


def _other_job(model: str, family: str) -> ArgumentError:
    job = "tells speakers apart and gives no words" if family == "sortformer" else "is not a diarizer"
    return ArgumentError(f"{model} {job}; `stapes models` lists what each model does")


def _foreign(source: str, folder: Folder, families: Sequence[str]) -> StapesError:
    kinds = " or ".join(", ".join(map(str.title, families)).rsplit(", ", 1))
    weights = checkpoint_files(folder.names)
    if weights and CONFIG not in folder.names:
        return ModelNotFoundError(f"{source} has no {CONFIG} beside {weights[0]}; add the one published with it")
    if weights or folder.model_type:
        stated = read_json(folder.file(CONFIG)).get("model_type")  # It raises if the file is damaged.
        return ModelError(f"{source} is not a {kinds} model that stapes runs; its {CONFIG} says that it is {stated!r}")
    held = ", ".join(folder.names[:6]) + (", ..." if len(folder.names) > 6 else "") or "no files"
    return ModelNotFoundError(f"{source} is not the folder of a {kinds} model; it has {held}")


def _list_folder(folder: Path) -> Folder:
    names: list[str] = []
    entries = 0
    for parent, children, files in os.walk(folder, followlinks=True):
        relative = Path(parent).relative_to(folder)
        children[:] = [child for child in children if child[0] != "." and len(relative.parts) < _DEEPEST_LAYOUT]
        names += [(relative / file).as_posix() for file in files if file[0] != "."]
        entries += len(children) + len(files)
        if entries > _MOST_ENTRIES:
            raise ModelError(f"{folder} holds over {_MOST_ENTRIES} files; give the folder of the model itself")
    return Folder(folder, tuple(sorted(names)))


def _suggestion(model: object) -> str:
    from difflib import get_close_matches

    if size := _OTHER_WHISPER.fullmatch(str(model)):
        return f"did you mean openai/whisper-{size[1]}?"
    names = [str(model).lower(), f"whisper-{model}"]
    close = [name for name in names if name in CATALOG] or get_close_matches(names[0], CATALOG, n=1)
    return f"did you mean {close[0]}?" if close else "`stapes models` lists the names"
