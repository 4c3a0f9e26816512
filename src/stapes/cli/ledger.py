"""The record, in an output folder, of which recording each result came from."""

import hashlib
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from operator import index
from pathlib import Path

from stapes.cli.batch import Job, folded
from stapes.errors import StorageError

LEDGER = ".stapes-results.jsonl"
_READ_BYTES = 1 << 20


class Origin(Enum):
    """What a result is to a recording."""

    UNKNOWN = auto()
    WHOLE = auto()
    PARTIAL = auto()
    """It is of this recording when that was damaged or shorter, and nobody has edited it."""
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """A recording's content. A pipe's cannot be known, so it has no digest and matches nothing."""

    size: int = 0
    digest: str | None = None
    stamp: str | None = None
    """Stands for the file's place and times. While it stays the same, the file need not be read again."""


@dataclass(frozen=True, slots=True)
class _Entry:
    result: str
    result_digest: str
    recording: Fingerprint
    track: int | str | None
    damaged: bool


class Ledger:
    """Lines are only added, each before its result is written, so a crash at any moment leaves it true."""

    def __init__(self, folder: Path, track: int | str | None) -> None:
        self._folder, self._track = folder, track
        self._entries: defaultdict[str, list[_Entry]] = defaultdict(list)
        self._digests: dict[tuple[str | None, int], str | None] = {}
        with suppress(FileNotFoundError), (folder / LEDGER).open("rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError, KeyError):  # A power cut may leave half a line.
                    fields = json.loads(line)
                    recording = fields["recording"] | {"size": index(fields["recording"]["size"])}
                    entry = _Entry(**fields | {"recording": Fingerprint(**recording)})
                    self._entries[folded(entry.result)].append(entry)

    def fingerprint(self, job: Job) -> Fingerprint:
        size, stamp = _size_and_stamp(job)
        return Fingerprint(size, self._digest(job, stamp, size), stamp)

    def add(self, result: str, text: str, recording: Fingerprint, *, damaged: bool) -> None:
        entry = _Entry(result, _text_digest(text), recording, self._track, damaged)
        try:
            with (self._folder / LEDGER).open("a", encoding="utf-8") as file:
                file.write("\n" + json.dumps(asdict(entry)))
        except OSError as error:
            raise StorageError(f"cannot write {self._folder / LEDGER}: {error.strerror}") from error

    def origin(self, result: str, job: Job) -> Origin:
        """`result` is the name of a file that exists in the folder."""
        if not (entries := self._entries.get(folded(result))):
            return Origin.UNKNOWN
        content = _text_digest((self._folder / result).read_text("utf-8", "replace"))
        unedited = [entry for entry in entries if entry.result_digest == content]
        entry = (unedited or entries)[-1]
        size, stamp = _size_and_stamp(job)
        known = entry.recording
        if entry.track != self._track or not known.digest or size < known.size:
            return Origin.OTHER
        if stamp != known.stamp and self._digest(job, stamp, known.size) != known.digest:
            return Origin.OTHER
        if size > known.size:
            return Origin.PARTIAL if unedited else Origin.OTHER
        return Origin.PARTIAL if entry.damaged and unedited else Origin.WHOLE

    def _digest(self, job: Job, stamp: str | None, size: int) -> str | None:
        """Of the recording's first `size` bytes."""
        if stamp and (stamp, size) not in self._digests:
            digest = hashlib.sha256()
            with suppress(OSError), job.path.open("rb") as file:  # Decoding it will say what is wrong.
                for left in range(size, 0, -_READ_BYTES):
                    digest.update(file.read(min(left, _READ_BYTES)))
                self._digests[stamp, size] = digest.hexdigest()
        return self._digests.get((stamp, size))


def _size_and_stamp(job: Job) -> tuple[int, str | None]:
    if not job.is_file:
        return 0, None
    status = job.path.stat()
    return status.st_size, _text_digest(ascii((job.path.resolve(), status.st_mtime_ns, status.st_ctime_ns)))


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
