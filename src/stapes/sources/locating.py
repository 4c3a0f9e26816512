"""From a catalogue name, a hub id or a folder to a family and its files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from stapes.errors import ArgumentError, ModelError, ModelNotFoundError, StapesError, blaming_model
from stapes.protocols import Family, LoadSettings
from stapes.sources import hub
from stapes.sources.catalog import CATALOG

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_OTHER_WHISPER = re.compile(r"(?:whisper-)?((?:tiny|base|small|medium)\.en|medium|large(?:-v2|-v3|-v3-turbo)?)")
_LFS_POINTER = b"version https://git-lfs"
_DEEPEST_LAYOUT = 4
_MOST_ENTRIES = 20_000


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """The files of one model, all present."""

    family: Family[Any]
    folder: Path
    names: Sequence[str]
    settings: LoadSettings
    source: str
    """What finds this model again from any working directory."""

    def load(self) -> Any:
        with blaming_model(self.source):
            return self.family.load(self.folder, self.names, self.settings)


def locate(model: str | os.PathLike[str], families: Mapping[str, str], settings: LoadSettings) -> ModelFiles:
    """Find or fetch a model of one of `families`, which maps each one's name to its bundle module."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise ArgumentError(f"the model must be a catalogue name, a Hugging Face id or a folder, not {model!r}")
    path = Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if isinstance(model, str) and model in CATALOG:
        listing = CATALOG[model]
        if listing.family not in families:
            job = "tells speakers apart and gives no words" if listing.family == "sortformer" else "is not a diarizer"
            raise ArgumentError(f"{model} {job}; `stapes models` lists what each model does")
        settings = replace(settings, variant=settings.variant or listing.variant)
        families = {listing.family: families[listing.family]}
        return _from_hub(model, listing.repository, listing.revision, families, settings)
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
        return _from_files(path.absolute(), path.absolute(), _list_folder(path), families, settings)
    if os.path.isfile(path):  # noqa: PTH113
        return _from_one_file(path.absolute(), families, settings)
    if isinstance(model, str) and _HUB_ID.fullmatch(model):
        return _from_hub(model, model, None, families, settings)
    raise ModelNotFoundError(f"{model} is not a folder, a Hugging Face id or a catalogue name; {_suggestion(model)}")


def _from_hub(
    source: str, repository: str, revision: str | None, families: Mapping[str, str], settings: LoadSettings
) -> ModelFiles:
    snapshot = hub.fetch(repository, revision, lambda names: _select(repository, names, families, settings)[1])
    return _from_files(source, snapshot.folder, snapshot.names, families, settings)


def _from_one_file(file: Path, families: Mapping[str, str], settings: LoadSettings) -> ModelFiles:
    try:
        _select(file, [file.name], families, settings)
    except ModelNotFoundError as error:
        raise ModelNotFoundError(f"{file} is not a whole model; give the folder that holds a model's files") from error
    return _from_files(file, file.parent, [file.name], families, settings)


def _from_files(
    source: str | Path, folder: Path, names: Sequence[str], families: Mapping[str, str], settings: LoadSettings
) -> ModelFiles:
    family, selected = _select(source, names, families, settings)
    for name in selected:
        _check_file(folder / name)
    return ModelFiles(family, folder, selected, settings, str(source))


def _select(
    source: str | Path, names: Sequence[str], families: Mapping[str, str], settings: LoadSettings
) -> tuple[Family[Any], list[str]]:
    found: dict[str, tuple[Family[Any], list[str]]] = {}
    complaints: list[StapesError] = []
    for name, module in families.items():
        family: Family[Any] = import_module(module)
        try:
            if selected := family.select_files(names, settings):
                found[name] = family, selected
        except StapesError as complaint:
            complaints.append(complaint)
    if found:
        first, *others = found.values()
        if any(set(first[1]).isdisjoint(selected) for _, selected in others):  # Not even a tokenizer in common.
            held = " and ".join(f"{name} ({selected[0]})" for name, (_, selected) in found.items())
            raise ModelError(f"{source} holds the files of several models, {held}; give each a folder of its own")
        return first
    if complaints:
        raise type(complaints[0])(f"{source}: {complaints[0]}") from complaints[0]
    held = ", ".join(names[:6]) + (", ..." if len(names) > 6 else "") or "no files"
    raise ModelNotFoundError(f"{source} is not the folder of a {' or '.join(families)} model; it has {held}")


def _list_folder(folder: Path) -> list[str]:
    names: list[str] = []
    entries = 0
    for parent, children, files in os.walk(folder, followlinks=True):
        relative = Path(parent).relative_to(folder)
        children[:] = [child for child in children if child[0] != "." and len(relative.parts) < _DEEPEST_LAYOUT]
        names += [(relative / file).as_posix() for file in files if file[0] != "."]
        entries += len(children) + len(files)
        if entries > _MOST_ENTRIES:
            raise ModelError(f"{folder} holds over {_MOST_ENTRIES} files; give the folder of the model itself")
    return sorted(names)


def _check_file(file: Path) -> None:
    try:
        with file.open("rb") as content:
            start = content.read(len(_LFS_POINTER))
    except FileNotFoundError as error:
        raise ModelNotFoundError(f"{file} is missing, or is a link to a missing file; get it again") from error
    except OSError as error:
        raise ModelError(f"cannot read {file}: {error.strerror}") from error
    if not start:
        raise ModelError(f"{file} is empty; get it again")
    if start == _LFS_POINTER:
        raise ModelError(f"{file} is a Git LFS pointer and not the file itself; run `git lfs pull` in its folder")


def _suggestion(model: object) -> str:
    from difflib import get_close_matches

    if size := _OTHER_WHISPER.fullmatch(str(model)):
        return f"did you mean openai/whisper-{size[1]}?"
    names = [str(model).lower(), f"whisper-{model}"]
    close = [name for name in names if name in CATALOG] or get_close_matches(names[0], CATALOG, n=1)
    return f"did you mean {close[0]}?" if close else "`stapes models` lists the names"
