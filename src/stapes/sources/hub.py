"""Models on the Hugging Face hub. This is the only network use in stapes.

The files stay in the hub client's cache, which other programs share. Beside the prepared models, a record keeps each
repository's list of files, so that a later load can choose among them with no request and without the hub client.
"""

import json
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

from stapes.errors import DownloadError, StorageError
from stapes.sources.cache import cache_folder
from stapes.sources.folder import Folder
from stapes.sources.room import require_room

_TIMEOUT_SECONDS = 30
_BUSY = (429, 500, 502, 503, 504)
_WAITS = (1, 2, 4, 8)  # Seconds before each further attempt, unless the hub asks for a time of its own.
_LONGEST_WAIT = 60
_WORTH_TELLING = 1e6  # Bytes.
_log = logging.getLogger("stapes")


@dataclass(frozen=True)
class Snapshot(Folder):
    """One commit of a repository, whose files are downloaded when they are asked for."""

    repository: str

    def files(self, names: Sequence[str]) -> list[Path]:
        if missing := [name for name in names if not (self.path / name).is_file()]:
            _download(self, missing)
        return super().files(names)

    def stored_files(self) -> list[Path]:
        return [self.path / name for name in self.names if (self.path / name).is_file()]

    def stored_size(self) -> int:
        return sum(file.stat().st_size for file in self.stored_files())


def find_snapshot(repository: str, revision: str | None) -> Snapshot:
    """Without a revision, stay with the commit of the files that are here, for new ones must match them."""
    snapshot = _read_record(_record_path(repository))
    if not (snapshot and revision in (None, snapshot.path.name) and snapshot.stored_files()):
        snapshot = _ask_hub(repository, revision)
        _write_record(snapshot)
    return snapshot


def stored_by_other_programs(repository: str, revision: str | None) -> Iterator[Folder]:
    """What the hub client's cache holds of a repository, the newest commit first."""
    for path in sorted(_snapshots_folder(repository).glob(revision or "*"), key=os.path.getmtime, reverse=True):
        yield Folder(path, tuple(file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()))


def snapshots() -> list[Snapshot]:
    """What has been downloaded."""
    records = map(_read_record, sorted(_record_path("any").parent.glob("*.json")))
    return [snapshot for snapshot in records if snapshot and snapshot.stored_files()]


def remove(snapshot: Snapshot) -> None:
    """Delete a snapshot from the hub client's cache, but for files that another commit also uses."""
    import huggingface_hub

    huggingface_hub.scan_cache_dir(snapshot.path.parents[2]).delete_revisions(snapshot.path.name).execute()
    _record_path(snapshot.repository).unlink(missing_ok=True)


def _ask_hub(repository: str, revision: str | None) -> Snapshot:
    with _explained(repository):
        model = _model_info(repository, revision)
    names = tuple(file.rfilename for file in model.siblings or ())
    return Snapshot(_snapshots_folder(repository) / str(model.sha), names, repository)


def _model_info(repository: str, revision: str | None, waits: Sequence[int] = _WAITS) -> Any:
    """The hub client tries a file again when the hub is busy, but not this request."""
    from huggingface_hub import errors, model_info

    try:
        return model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    except errors.HfHubHTTPError as error:
        if error.response.status_code not in _BUSY or not waits:
            raise
        asked = error.response.headers.get("Retry-After", "")
    seconds = min(int(asked), _LONGEST_WAIT) if asked.isdecimal() else waits[0]
    _log.info("Hugging Face is busy; trying again in %d s", seconds)
    time.sleep(seconds)
    return _model_info(repository, revision, waits[1:])


def _download(snapshot: Snapshot, names: Sequence[str]) -> None:
    from huggingface_hub import hf_hub_download

    repository, commit = snapshot.repository, snapshot.path.name
    with _explained(repository):  # A mirror's list of files may have no sizes, so each file is asked about.
        planned = [hf_hub_download(repository, name, revision=commit, dry_run=True) for name in names]
    size = sum(file.file_size or 0 for file in planned)
    require_room(repository, size, snapshot.path)
    if size > _WORTH_TELLING:
        _log.info("Downloading %s from Hugging Face (%d MB)", repository, size / 1e6)
    with _explained(repository):
        for name in names:
            hf_hub_download(repository, name, revision=commit)


def _snapshots_folder(repository: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE).absolute() / f"models--{repository.replace('/', '--')}" / "snapshots"


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The client lets those of its HTTP libraries through, and they share no base class.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
            raise StorageError(f"cannot store {repository}: {error}; set HF_HOME to a folder with room") from error
        remedy = "To use files that you got another way, give their folder as the model"
        raise DownloadError(f"cannot download {repository}: {_reason(error)}. {remedy}") from error


def _reason(error: BaseException) -> str:
    from huggingface_hub import errors

    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:  # It stands for any failure.
        return _reason(error.__cause__)
    if isinstance(error, errors.GatedRepoError):
        return "it is gated; accept its terms on huggingface.co and run `hf auth login`"
    if isinstance(error, errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set"
    if not isinstance(error, errors.HfHubHTTPError):
        return f"Hugging Face cannot be reached ({_one_line(error) or type(error).__name__})"
    status, said = error.response.status_code, _one_line(error.server_message or "")
    answer = f"HTTP {status}: {said}" if said else f"HTTP {status}"
    if status == HTTPStatus.UNAUTHORIZED and "Authorization" in error.response.request.headers:
        return f"Hugging Face rejected your token ({answer}); correct or unset HF_TOKEN, or run `hf auth login` again"
    if status == HTTPStatus.UNAUTHORIZED or isinstance(error, errors.RepositoryNotFoundError):
        return "no folder has this path, and Hugging Face has no public model with this id"
    return f"Hugging Face {'is busy' if status in _BUSY else 'refused it'} ({answer})"


def _one_line(text: object) -> str:
    return " ".join(str(text).split())[:200]


def _record_path(repository: str) -> Path:
    return cache_folder().parent / "downloads" / f"{repository.replace('/', '--')}.json"


def _read_record(path: Path) -> Snapshot | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        record = json.loads(path.read_bytes())
        return Snapshot(Path(record["folder"]), tuple(record["names"]), record["repository"])
    return None


def _write_record(snapshot: Snapshot) -> None:
    """A record that is lost or half written costs only one more request."""
    path = _record_path(snapshot.repository)
    record = {"repository": snapshot.repository, "folder": str(snapshot.path), "names": snapshot.names}
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(record), encoding="utf-8")
