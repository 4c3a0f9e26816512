"""How the cache tells whether files, or the software and CPU that prepared them, have changed."""

import hashlib
import importlib.util
import os
from functools import cache
from pathlib import Path

import xxhash

from stapes._version import __version__
from stapes.nn import instruction_set, instruction_sets


def checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()


def text_checksum(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(os.fsencode(text))


def signature(file: Path) -> str:
    """What changes when a file is touched. Unlike the modification time, the change time cannot be copied."""
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def environment() -> str:
    cpu = f"{os.uname().machine} {' '.join(instruction_sets())}, using {instruction_set()}"
    return f"stapes {__version__}, onnxruntime {_runtime_identity()}, {cpu}"


def is_this_version(environment: str) -> bool:
    return environment.startswith(f"stapes {__version__},")


@cache
def _runtime_identity() -> str:
    # onnxruntime's first module states its version. Importing it would double a fused model's start-up time.
    spec = importlib.util.find_spec("onnxruntime")
    return checksum(Path(spec.origin)) if spec and spec.origin else "absent"
