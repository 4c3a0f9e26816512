"""Making and saving a plot, through the optional matplotlib package."""

from pathlib import Path
from typing import TYPE_CHECKING, Final

from stapes.errors import MissingExtraError, StorageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES: Final = (".png", ".svg", ".pdf")


def new_picture(width: float = 8, height: float = 4) -> "Figure":
    """The sizes are inches."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise MissingExtraError("a plot needs matplotlib: pip install 'stapes[plot]'") from error
    return Figure((width, height), layout="constrained")


def save_picture(picture: "Figure", file: Path) -> None:
    """In the format that the file's suffix names."""
    try:
        picture.savefig(file, dpi=150)
    except OSError as error:
        raise StorageError(f"cannot write {file}: {error.strerror}") from error
