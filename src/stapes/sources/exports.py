"""An exported model: a prepared one in a folder of the user's, which needs nothing else and runs on any CPU.

The folder holds a `Store`, a notice for people, and a record of the format, the family and each file's checksum.
Nothing can rebuild it and nothing may be written to it, so every load reads all of it to look for damage.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Final

from stapes._version import __version__
from stapes.errors import ArgumentError, ModelError
from stapes.protocols import LoadSettings, Tree
from stapes.sources.folder import Folder
from stapes.sources.manifest import checksum, text_checksum
from stapes.sources.store import FORMAT, TREE, WEIGHTS, Store
from stapes.text.files import read_json

RECORD: Final = "stapes.json"
FILES: Final = (RECORD, TREE, WEIGHTS)
"""All that a load reads."""

_REMEDY = "copy or export the model again"


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    format: int = FORMAT
    written_by: str = f"stapes {__version__}"
    family: str
    precision: str
    variant: str | None
    languages: Sequence[str]
    """The catalogue's, for a model whose own files do not say."""
    licence: str | None
    credit: str
    files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The size and checksum of the store's files, by name."""

    def write(self, folder: Path) -> None:
        fields = asdict(self) | {"files": {name: _describe(folder / name) for name in (TREE, WEIGHTS)}}
        text = json.dumps(fields | {"xxh3": _checksum_of(fields)}, indent=2)
        (folder / RECORD).write_text(text + "\n", encoding="ascii")

    @classmethod
    def read(cls, file: Path) -> "Record":
        fields = read_json(file)
        version = fields.get("format")
        if isinstance(version, int) and version > FORMAT:
            raise ModelError(f"{file} is in format {version}, and this stapes reads up to {FORMAT}; upgrade stapes")
        if fields.pop("xxh3", None) != _checksum_of(fields):
            raise ModelError(f"{file} is damaged or has been edited; {_REMEDY}")
        return cls(**fields)


def is_export(folder: Folder) -> bool:
    """One that has lost its record counts too, so that the complaint names that file."""
    return RECORD in folder.names or {TREE, WEIGHTS} <= set(folder.names)


def read_export(folder: Path, settings: LoadSettings) -> Tree:
    record = Record.read(folder / RECORD)
    _require_settings(folder, record, settings)
    for name in (TREE, WEIGHTS):
        _require_intact(folder / name, record.files[name])
    return Store(folder).open()


def _require_intact(file: Path, expected: dict[str, Any]) -> None:
    try:
        found = _describe(file)
    except OSError as error:  # As from a failing card.
        raise ModelError(f"cannot read {file}: {error.strerror}; {_REMEDY}") from error
    if found["bytes"] != expected["bytes"]:
        raise ModelError(f"{file} has {found['bytes']} bytes and should have {expected['bytes']}; {_REMEDY}")
    if found != expected:
        raise ModelError(f"{file} is damaged, or belongs to another export; {_REMEDY}")


def _describe(file: Path) -> dict[str, Any]:
    return {"bytes": file.stat().st_size, "xxh3": checksum(file)}


def _require_settings(folder: Path, record: Record, settings: LoadSettings) -> None:
    """What was chosen when exporting cannot be chosen again."""
    if settings.precision not in ("auto", record.precision):
        raise ArgumentError(f"{folder} was exported in {record.precision}; export it again for {settings.precision}")
    if settings.variant not in (None, record.variant):
        raise ArgumentError(f"{folder} is an export of one model, so it has no variant {settings.variant!r}")
    if not (settings.accelerate and settings.on_cpu):
        raise ArgumentError(f"{folder} is an export, which onnxruntime cannot run; leave out accelerate and providers")


def _checksum_of(fields: dict[str, Any]) -> str:
    """Of the values and not the text, for editors and git change line endings."""
    return text_checksum(json.dumps(fields, sort_keys=True))
