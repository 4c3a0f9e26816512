"""Finding the files of an exported model among the names in a folder or repository."""

from collections.abc import Sequence

from stapes.errors import ModelNotFoundError


def require_files(family: str, needed: Sequence[str], names: Sequence[str]) -> None:
    for name in needed:
        if name not in names:
            raise ModelNotFoundError(f"this {family} model lacks {name}; get it from where the other files came")
