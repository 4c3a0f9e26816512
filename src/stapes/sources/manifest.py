"""The record by which the cache tells whether an entry, its sources, or the software and CPU have changed.

Reading every file at every load would take longer than all else. So a large file is read only if the file system says
that it was touched. An entry's own files are also read again after each restart and once a day, which finds what a
power cut or a failing card did to them.
"""

import hashlib
import importlib.util
import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path

import xxhash

from stapes._version import __version__
from stapes.nn import instruction_set
from stapes.sources.store import FORMAT

MANIFEST = "manifest.json"
_ALWAYS_READ = 1 << 20  # Bytes. A file this small can be changed again within one tick of the file system's clock.


@dataclass(frozen=True, slots=True)
class Manifest:
    recipe: str
    environment: str
    sources: dict[str, list[str]]
    """Each source's signature and checksum, by its path."""
    files: dict[str, list[str]] = field(default_factory=dict)
    """The same for the entry's own files, by name."""
    refusal: str | None = None

    @classmethod
    def describe(cls, recipe: str, sources: Sequence[Path]) -> "Manifest":
        return cls(recipe, environment(), {str(source): [_signature(source), checksum(source)] for source in sources})

    @classmethod
    def read(cls, folder: Path) -> "Manifest | None":
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads((folder / MANIFEST).read_bytes())
            if stored["checksum"] == text_checksum(stored["body"]):
                body = json.loads(stored["body"])
                sources, files = dict(body["sources"]), dict(body["files"])
                return cls(str(body["recipe"]), str(body["environment"]), sources, files, body["refusal"])
        return None

    @property
    def of_this_version(self) -> bool:
        return self.environment.startswith(f"stapes {__version__},")

    def seal(self, folder: Path) -> None:
        """Record the files that a builder left, once they are really on the disk."""
        files = {}
        for file in files_in(folder):
            with file.open("rb") as written:
                os.fsync(written.fileno())
            files[file.name] = [_signature(file) + _occasion(), checksum(file)]
        replace(self, files=files).write(folder)

    def write(self, folder: Path) -> None:
        body = json.dumps(asdict(self))
        unfinished = folder / f"{MANIFEST}.{os.getpid()}"
        unfinished.write_text(json.dumps({"checksum": text_checksum(body), "body": body}), encoding="utf-8")
        unfinished.replace(folder / MANIFEST)

    def holds(self, folder: Path, recipe: str) -> bool:
        """Whether the entry in `folder` is whole, and is what `recipe` would build now."""
        if (self.recipe, self.environment) != (recipe, environment()):
            return False
        try:
            sources = {path: _verified(Path(path), record) for path, record in self.sources.items()}
            files = {name: _verified(folder / name, record, _occasion()) for name, record in self.files.items()}
        except (OSError, TypeError, ValueError):
            return False
        if (sources, files) != (self.sources, self.files):
            with suppress(OSError):
                replace(self, sources=sources, files=files).write(folder)
        return True


def files_in(folder: Path) -> list[Path]:
    """All that a builder may have written."""
    return [file for file in folder.iterdir() if file.is_file() and file.name != MANIFEST]


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def text_checksum(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(text))


def environment() -> str:
    """Packed weights suit every instruction set, but without vector instructions most models are refused."""
    cpu = f"{os.uname().machine} {'without' if instruction_set() == 'portable' else 'with'} vector instructions"
    return f"stapes {__version__}, format {FORMAT}, onnxruntime {_runtime_identity()}, {cpu}"


def _verified(file: Path, record: list[str], occasion: str = "") -> list[str]:
    """The record of a file as it is now, provided that its content is unchanged."""
    signature, expected = record
    now = _signature(file) + occasion
    if (now != signature or file.stat().st_size < _ALWAYS_READ) and checksum(file) != expected:
        raise ValueError(f"{file} has changed")
    return [now, expected]


def _signature(file: Path) -> str:
    """What changes when a file is touched. Unlike the modification time, the change time cannot be copied."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _occasion() -> str:
    """What changes every day, and on Linux with every restart."""
    boot = Path("/proc/sys/kernel/random/boot_id")
    return time.strftime(" %F ", time.gmtime()) + (boot.read_text().strip() if boot.exists() else "")


@cache
def _runtime_identity() -> str:
    # onnxruntime's first module states its version. Importing it would double a fused model's start-up time.
    spec = importlib.util.find_spec("onnxruntime")
    return checksum(Path(spec.origin)) if spec and spec.origin else "absent"
