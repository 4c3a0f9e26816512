"""The cost of the prepared cache itself, apart from any model."""

import os
import tempfile
from pathlib import Path
from statistics import median
from timeit import repeat
from unittest.mock import patch

import numpy as np

from benchmarks.figures import Figure, Figures, case
from stapes.protocols import Tree
from stapes.sources.cache import cache_folder, load_prepared
from stapes.sources.store import Store


class ParakeetSized:
    """A recipe for 650 MB in a thousand arrays, with a vocabulary."""

    name, sources = "large-1", (Path(__file__),)

    def build(self, store: Store) -> Tree:
        return {"weights": [np.ones(650_000, np.int8)] * 1000, "pieces": list(map(str, range(8192)))}

    def open(self, tree: Tree) -> Tree:
        return tree

    def load(self) -> None:
        load_prepared(self)


@case
def opening() -> Figures:
    """Opening a prepared entry of 650 MB: as a rule, and when it has to be checked for damage."""
    recipe = ParakeetSized()
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, STAPES_CACHE=folder):
        recipe.load()
        yield Figure("as a rule", 1e3 * median(repeat(recipe.load, number=1, repeat=9)), "ms", at_most=30)
        (arrays,) = cache_folder().glob("*/weights.safetensors")
        checked = repeat(recipe.load, setup=arrays.touch, number=1, repeat=3)
        yield Figure("after a restart, a day or a touch", 1e3 * median(checked), "ms", detail="from the page cache")
