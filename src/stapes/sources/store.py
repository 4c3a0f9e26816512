"""A tree of weights in a folder: its arrays in one mapped file, which loads at once and which processes share.

The arrays lie in the order written, aligned for vector loads. The rest of the tree is JSON, with a reference in place
of each array, and of each path within the folder.
"""

import json
import math
import mmap
import sys
from pathlib import Path
from typing import Any

import numpy as np

from stapes.protocols import Tree

_ARRAYS, _TREE = "arrays.bin", "tree.json"
_ALIGNMENT = 64


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._mapped: mmap.mmap | None = None
        self._bar: Any = None

    def expect(self, n_bytes: int) -> None:
        """Show in a terminal how much of about `n_bytes` has been written, until `hide_progress`.

        The first estimate stands, so a recipe's for the whole model comes before a network's for itself.
        """
        if self._bar is None and sys.stderr and sys.stderr.isatty():
            from tqdm import tqdm

            self._bar = tqdm(desc="Preparing", total=n_bytes, unit="B", unit_scale=True, leave=False)

    def hide_progress(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def write(self, tree: Tree) -> Tree:
        """Append the tree's arrays to the file, and return the tree with references in their place."""
        return json.loads(json.dumps(tree, default=self._reference_to))

    def read(self, references: Tree) -> Tree:
        """Replace the references that `write` left by read-only views of the file."""
        return json.loads(json.dumps(references), object_hook=self._resolve)

    def save(self, tree: Tree) -> None:
        """Write the whole tree, in which arrays and references may be mixed."""
        (self.folder / _TREE).write_text(json.dumps(tree, default=self._reference_to), encoding="ascii")

    def open(self) -> Tree:
        return json.loads((self.folder / _TREE).read_bytes(), object_hook=self._resolve)

    def _reference_to(self, leaf: Any) -> dict[str, Any]:
        if isinstance(leaf, Path):
            return {"@path": leaf.relative_to(self.folder).as_posix()}
        with (self.folder / _ARRAYS).open("ab") as file:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offset = file.tell()
            file.write(np.ascontiguousarray(leaf).data)
        self._mapped = None  # A mapping does not grow with its file.
        if self._bar is not None:
            self._bar.update(min(leaf.nbytes, self._bar.total - self._bar.n))
        return {"@array": [offset, leaf.dtype.str, leaf.shape]}

    def _resolve(self, branch: dict[str, Any]) -> Any:
        if "@path" in branch:
            return self.folder / branch["@path"]
        if "@array" not in branch:
            return branch
        offset, dtype, shape = branch["@array"]
        if offset % _ALIGNMENT:
            raise ValueError(f"{self.folder / _ARRAYS} has no array at byte {offset}")
        if self._mapped is None:
            with (self.folder / _ARRAYS).open("rb") as file:
                self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return np.frombuffer(self._mapped, dtype, math.prod(shape), offset).reshape(shape)


class Unstored(Store):
    """Leaves a tree in memory, for a form of a model that is only made to be checked."""

    def __init__(self) -> None:
        super().__init__(Path())

    def expect(self, n_bytes: int) -> None:
        pass

    def write(self, tree: Tree) -> Tree:
        return tree

    def read(self, references: Tree) -> Tree:
        return references
