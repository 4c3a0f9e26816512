"""What stapes raises. Each error is also the built-in that a caller would expect."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

# How onnxruntime, protobuf, safetensors, threads and the dynamic loader say it.
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|Failed to allocate|Cannot allocate memory|alloc failed|out of memory|can't start new thread|"
    r"pthread_create failed|failed to map segment|cannot map zero-fill pages",
    re.IGNORECASE,
)


class StapesError(Exception):
    """The base of every error that stapes raises on purpose."""


class ArgumentError(StapesError, ValueError):
    """An argument is invalid, or the model cannot honour it."""


class AudioError(StapesError, ValueError):
    """The audio cannot be read or makes no sense as sound."""


class AudioNotFoundError(StapesError, FileNotFoundError):
    """The audio file does not exist."""


class ModelError(StapesError, RuntimeError):
    """A model's files are damaged, do not belong together, or fail when run."""


class ModelNotFoundError(StapesError, FileNotFoundError):
    """No model has this name, or one of its files is missing."""


class DownloadError(StapesError, OSError):
    """The hub refused a model or could not be reached."""


class StorageError(StapesError, OSError):
    """A file could not be written."""


class OutOfMemoryError(StapesError, MemoryError):
    """A model needs more memory than this process can have."""


class StreamFinishedError(StapesError, RuntimeError):
    """A finished stream was fed before it was reset."""


class MissingExtraError(StapesError, ImportError):
    """A feature needs an optional package that is not installed."""


class CannotAccelerateError(ModelError):
    """A faster form of a model does not apply to its files or disagrees with them; the message says why."""


def is_strict() -> bool:
    """Whether STAPES_STRICT asks for unexpected exceptions as they are, with no message or fallback to hide them."""
    return os.environ.get("STAPES_STRICT", "") not in ("", "0")


def require_package(name: str, job: str) -> None:
    """The light install, which only runs exports, leaves out most of the dependencies."""
    if find_spec(name) is None:
        raise MissingExtraError(f"{job} needs a package that is not installed: pip install {name}")


def raise_if_out_of_memory(error: BaseException, source: object) -> None:
    """Each library reports a lack of memory in its own way, and most of those look like a damaged file."""
    if isinstance(error, OutOfMemoryError):
        return
    if isinstance(error, MemoryError) or (not isinstance(error, StapesError) and _OUT_OF_MEMORY.search(str(error))):
        remedy = "close other programs, raise the limit or choose a smaller model"
        raise OutOfMemoryError(f"there is not enough memory for {source}; {remedy}") from error
    if error.__cause__:
        raise_if_out_of_memory(error.__cause__, source)


@contextmanager
def blaming_model(source: object, kinds: Sequence[type[Exception]] = (LookupError, ValueError)) -> Iterator[None]:
    """Wrap code that relies on a model's structure. A valid graph can be odd in more ways than checks could name."""
    try:
        yield
    except ModuleNotFoundError as error:
        remedy = "install stapes with its dependencies, or give it a folder from `stapes export`"
        raise MissingExtraError(f"{source} needs {error.name}, which is not installed; {remedy}") from error
    except Exception as error:
        raise_if_out_of_memory(error, source)
        if is_strict() or isinstance(error, StapesError | OSError) or not isinstance(error, tuple(kinds)):
            raise
        raise ModelError(
            f"stapes met an unexpected {error!r:.200} in {source}. Either that is built in an unusual way, "
            "or this is a fault in stapes; STAPES_STRICT=1 shows where"
        ) from error
