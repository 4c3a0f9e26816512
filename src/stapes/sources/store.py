"""A tree of weights in a folder: its arrays in one mapped file, which loads at once and which processes share.

The file is safetensors. Its arrays are numbered in the order written, with tensors of padding between them so that each
is aligned for vector loads. The rest of the tree is JSON, with a reference in place of each array, and of each path
within the folder. The safetensors library cannot do this job: it neither aligns, nor appends, nor maps for NumPy.
"""

import json
import mmap
import shutil
import sys
from pathlib import Path
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from stapes.errors import CannotAccelerateError
from stapes.protocols import Tree

FORMAT: Final = 1
"""The version of these files and of every family's tree in them. Exports of each earlier version must still open."""
WEIGHTS: Final = "weights.safetensors"
TREE: Final = "tree.json"

_ALIGNMENT = 64
_LENGTH_BYTES = 8  # The file opens with the length of its header.
_HEADER_ROOM = 1 << 20  # The header comes first and is known last. This holds 12,000 tensors; Parakeet has 2,000.
_DTYPES = {"F32": "<f4", "I32": "<i4", "I16": "<i2", "I8": "|i1", "U8": "|u1"}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._tensors: dict[str, Any] = {}
        self._data_start, self._data_size = _HEADER_ROOM, 0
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

    def save(self, tree: Tree, *, compact: bool = False) -> None:
        """Finish with the whole tree, in which arrays and references may be mixed.

        `compact` moves the arrays up to the header, which saves at most 1 MB and spoils every view that `read` gave.
        """
        (self.folder / TREE).write_text(json.dumps(tree, default=self._reference_to), encoding="ascii")
        header = json.dumps(self._tensors, separators=(",", ":")).encode()
        needed = _LENGTH_BYTES + len(header)
        if needed > _HEADER_ROOM:
            raise CannotAccelerateError(f"the model has too many arrays to store ({len(self._tensors)})")
        room = (needed + -needed % _ALIGNMENT if compact or not self._tensors else _HEADER_ROOM) - _LENGTH_BYTES
        path = self.folder / WEIGHTS
        path.touch()
        with path.open("r+b") as file, path.open("rb") as data:
            file.write(room.to_bytes(_LENGTH_BYTES, "little") + header.ljust(room))
            if compact:
                data.seek(_HEADER_ROOM)
                shutil.copyfileobj(data, file)
                file.truncate()

    def open(self) -> Tree:
        """The tree that `save` left."""
        mapped = self._map()
        self._data_start = _LENGTH_BYTES + int.from_bytes(mapped[:_LENGTH_BYTES], "little")
        self._tensors = json.loads(mapped[_LENGTH_BYTES : self._data_start].rstrip())
        return json.loads((self.folder / TREE).read_bytes(), object_hook=self._resolve)

    def _reference_to(self, leaf: Any) -> dict[str, Any]:
        if isinstance(leaf, Path):
            return {"@path": leaf.relative_to(self.folder).as_posix()}
        if n_bytes := -self._data_size % _ALIGNMENT:
            self._append(f"padding.{len(self._tensors)}", np.zeros(n_bytes, np.uint8))
        name = str(len(self._tensors))
        self._append(name, leaf)
        if self._bar is not None:
            self._bar.update(min(leaf.nbytes, self._bar.total - self._bar.n))
        return {"@array": name}

    def _append(self, name: str, array: NDArray[Any]) -> None:
        start, stop = self._data_size, self._data_size + array.nbytes
        with (self.folder / WEIGHTS).open("ab") as file:
            file.truncate(self._data_start + start)  # The first time, this makes the header's room.
            file.write(np.ascontiguousarray(array).data)
        dtype = _DTYPE_NAMES[array.dtype.str]
        self._tensors[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [start, stop]}
        self._data_size = stop
        self._mapped = None  # A mapping does not grow with its file.

    def _resolve(self, branch: dict[str, Any]) -> Any:
        if "@path" in branch:
            return self.folder / branch["@path"]
        if "@array" not in branch:
            return branch
        tensor = self._tensors[branch["@array"]]
        start, stop = (self._data_start + offset for offset in tensor["data_offsets"])
        if start % _ALIGNMENT:
            raise ValueError(f"{self.folder / WEIGHTS} has no array at byte {start}")
        return np.frombuffer(memoryview(self._map())[start:stop], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"])

    def _map(self) -> mmap.mmap:
        if self._mapped is None:
            with (self.folder / WEIGHTS).open("rb") as file:
                self._mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._mapped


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
