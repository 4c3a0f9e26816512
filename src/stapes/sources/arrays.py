"""Many arrays in one mapped file, which loads at once and which processes share.

The arrays lie in the order written, aligned for vector loads. A JSON tree with a reference in place of each array
describes them.
"""

import math
import mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stapes.protocols import Tree

_ALIGNMENT = 64
_REFERENCE = "@array"


def write_arrays(file: BinaryIO, tree: Tree) -> Tree:
    """Append the tree's arrays to the file, and return the tree with references in their place."""
    if isinstance(tree, np.ndarray):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        offset = file.tell()
        file.write(np.ascontiguousarray(tree).data)
        return {_REFERENCE: [offset, tree.dtype.str, tree.shape]}
    if isinstance(tree, dict):
        return {name: write_arrays(file, branch) for name, branch in tree.items()}
    return [write_arrays(file, branch) for branch in tree] if isinstance(tree, list) else tree


def map_arrays(path: Path, tree: Tree) -> Tree:
    """Replace the references that `write_arrays` left by read-only views of the file."""
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def resolve(branch: Tree) -> Tree:
        if isinstance(branch, list):
            return [resolve(twig) for twig in branch]
        if not isinstance(branch, dict):
            return branch
        if _REFERENCE not in branch:
            return {name: resolve(twig) for name, twig in branch.items()}
        offset, dtype, shape = branch[_REFERENCE]
        if offset % _ALIGNMENT:
            raise ValueError(f"{path} has no array at byte {offset}")
        return np.frombuffer(mapped, dtype, math.prod(shape), offset).reshape(shape)

    return resolve(tree)
