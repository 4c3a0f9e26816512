"""A model's files, as a family sees them: first to tell whether they are its own, and then to load them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Final

from stapes.errors import DownloadError, ModelError, ModelNotFoundError
from stapes.protocols import LoadSettings
from stapes.text.files import read_json

CONFIG: Final = "config.json"

_WEIGHTS = "model.safetensors"
_SHARD = re.compile(r"model-\d+-of-\d+\.safetensors")
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Folder:
    """`names` are the relative POSIX paths of all its files, which for a hub repository may not be here yet."""

    path: Path
    names: tuple[str, ...]

    @cached_property
    def model_type(self) -> str | None:
        """What config.json says that the model is. Exports often have no such file, or an empty one."""
        with suppress(ModelError, DownloadError):
            if CONFIG in self.names and (stated := read_json(self.file(CONFIG)).get("model_type")):
                return str(stated)
        return None

    def file(self, name: str) -> Path:
        """One file, fetched if need be. To tell a family, ask only for small ones."""
        return self.files([name])[0]

    def files(self, names: Sequence[str]) -> list[Path]:
        return [_checked(self.path / name) for name in names]


@dataclass(frozen=True, slots=True)
class ModelFiles:
    """The files that a family selected, all present, and how to load them."""

    family: str
    origin: Folder
    names: Sequence[str]
    settings: LoadSettings
    source: str
    """What finds this model again from any working directory."""
    languages: tuple[str, ...] = ()
    """The catalogue's, for a model whose own files do not say."""

    @property
    def folder(self) -> Path:
        return self.origin.path

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]


def checkpoint_files(names: Sequence[str]) -> list[str]:
    """The weights of a transformers checkpoint, whole or in shards, if there are any."""
    return [_WEIGHTS] if _WEIGHTS in names else sorted(filter(_SHARD.fullmatch, names))


def require_files(family: str, needed: Sequence[str], names: Sequence[str]) -> None:
    for name in needed:
        if name not in names:
            raise ModelNotFoundError(f"this {family} model lacks {name}; get it from where the other files came")


def _checked(file: Path) -> Path:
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
    return file
