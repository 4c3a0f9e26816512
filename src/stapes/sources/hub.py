"""Models on the Hugging Face hub. This is the only network use in stapes.

The files stay in the hub client's cache, which other programs share. Beside the prepared models, a record keeps each
repository's list of files, so that a later load can choose among them with no request and without the hub client.
"""

import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from stapes.errors import DownloadError, StorageError
from stapes.sources.cache import cache_folder
from stapes.sources.folder import Folder

_TIMEOUT_SECONDS = 30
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
    import huggingface_hub

    with _explained(repository):
        model = huggingface_hub.model_info(repository, revision=revision, timeout=_TIMEOUT_SECONDS)
    names = tuple(file.rfilename for file in model.siblings or ())
    return Snapshot(_snapshots_folder(repository) / str(model.sha), names, repository)


def _download(snapshot: Snapshot, names: Sequence[str]) -> None:
    import huggingface_hub

    _log.info("Downloading %s of %s from Hugging Face", ", ".join(names), snapshot.repository)
    with _explained(snapshot.repository):
        for name in names:
            huggingface_hub.hf_hub_download(snapshot.repository, name, revision=snapshot.path.name)


def _snapshots_folder(repository: str) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(HF_HUB_CACHE).absolute() / f"models--{repository.replace('/', '--')}" / "snapshots"


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except Exception as error:  # The client lets those of its HTTP libraries through, and they share no base class.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
            raise StorageError(f"cannot store {repository}: {error}; set HF_HOME to a folder with room") from error
        if isinstance(error, errors.GatedRepoError):
            reason = "it is gated; accept its terms on huggingface.co and run `hf auth login`"
        elif isinstance(error, errors.RepositoryNotFoundError):
            reason = "no folder has this path, and Hugging Face has no public model with this id"
        elif isinstance(error, errors.HfHubHTTPError):
            reason = f"Hugging Face refused it (HTTP {error.response.status_code})"
        elif isinstance(error, errors.OfflineModeIsEnabled):
            reason = "HF_HUB_OFFLINE is set"
        else:
            reason = f"Hugging Face cannot be reached ({' '.join(str(error).split())[:200] or type(error).__name__})"
        remedy = "To use files that you got another way, give their folder as the model"
        raise DownloadError(f"cannot download {repository}: {reason}. {remedy}") from error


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
