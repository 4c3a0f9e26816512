"""What stapes raises. Each error is also the built-in that a caller would expect."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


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


class StreamFinishedError(StapesError, RuntimeError):
    """A finished stream was fed before it was reset."""


class MissingExtraError(StapesError, ImportError):
    """A feature needs an optional package that is not installed."""


class CannotAccelerateError(ModelError):
    """A faster form of a model does not apply to its files or disagrees with them; the message says why."""


def is_strict() -> bool:
    """Whether STAPES_STRICT asks for unexpected exceptions as they are, with no message or fallback to hide them."""
    return os.environ.get("STAPES_STRICT", "") not in ("", "0")


@contextmanager
def blaming_model(source: object, kinds: Sequence[type[Exception]] = (LookupError, ValueError)) -> Iterator[None]:
    """Wrap code that relies on a model's structure. A valid graph can be odd in more ways than checks could name."""
    try:
        yield
    except (StapesError, MemoryError, OSError):
        raise
    except tuple(kinds) as error:
        if is_strict():
            raise
        raise ModelError(
            f"stapes met an unexpected {error!r:.200} in {source}. Either that is built in an unusual way, "
            "or this is a fault in stapes; STAPES_STRICT=1 shows where"
        ) from error
