"""Whose a model is and on what terms, which has to go wherever an export goes."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Final

from stapes._version import __version__
from stapes.errors import DownloadError, ModelError
from stapes.sources.catalog import CATALOG
from stapes.sources.folder import ModelFiles
from stapes.sources.hub import Snapshot

NOTICE: Final = "README.txt"
LEGAL_FILE: Final = re.compile(r"(?:LICEN[CS]E|NOTICE|COPYING)[\w.-]*", re.IGNORECASE)

_CARD = "README.md"
_CARD_LICENCE = re.compile(rb"^license(?:_name)?: *[\"']?([\w.+-]+)", re.MULTILINE)
_ORIGINALS = {
    "canary": "NVIDIA's Canary",
    "cohere": "Cohere Transcribe",
    "parakeet": "NVIDIA's Parakeet",
    "sortformer": "NVIDIA's Sortformer",
    "whisper": "OpenAI's Whisper",
    "zipformer": "Next-gen Kaldi's Zipformer",
}


def credit_of(files: ModelFiles) -> str:
    """A folder goes by its name alone, for its path is the exporter's private business."""
    origin = files.origin
    if isinstance(origin, Snapshot):
        place = f"https://huggingface.co/{origin.repository}/tree/{origin.path.name}"
    else:
        place = CATALOG[files.source].repository if files.source in CATALOG else Path(files.source).name
    return f"{place}, based on {_ORIGINALS[files.family]}"


def licence_of(files: ModelFiles) -> str | None:
    """The catalogue's, or else the model card's."""
    if files.source in CATALOG:
        return CATALOG[files.source].licence
    stated = [name for card in _fetched(files, [_CARD]) for name in _CARD_LICENCE.findall(card.read_bytes())]
    return next((name.decode() for name in stated if name != b"other"), None)


def write_notices(folder: Path, files: ModelFiles, licence: str | None, precision: str) -> None:
    for file in _fetched(files, filter(LEGAL_FILE.fullmatch, files.origin.names)):
        shutil.copyfile(file, folder / file.name)
    lines = [
        "This folder is a speech model for stapes. Give the folder's path as the model.",
        "",
        f"Source:  {credit_of(files)}",
        f"Licence: {licence or 'not stated in its files; ask its publisher before you pass it on'}",
        f"Changes: stapes {__version__} rearranged the weights and stored them in {precision}.",
    ]
    (folder / NOTICE).write_text("\n".join(lines) + "\n", encoding="utf-8", errors="replace")


def _fetched(files: ModelFiles, names: Iterable[str]) -> list[Path]:
    """Those that the model has. Without a network, a model that is already here can still be exported."""
    found = []
    for name in set(names).intersection(files.origin.names):
        with suppress(DownloadError, ModelError):  # Such as for an empty file.
            found.append(files.origin.file(name))
    return found
