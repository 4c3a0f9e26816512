from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import NDArray
from typing_extensions import Unpack

from stapes.protocols import Floats
from stapes.search._hotwords import HotwordGraph
from stapes.search.transducer._head import Head

class _Rules(TypedDict, total=False):
    unknown: int | None
    blank_penalty: float
    most_symbols: int
    hotwords: HotwordGraph | None
    suppressed: Sequence[int] | NDArray[np.intp]

class Search:
    frame: int
    def advance(self, encoded: Floats) -> None: ...
    def best(self) -> list[tuple[int, int, int, float]]: ...
    def commit(self, count: int) -> None: ...

class GreedySearch(Search):
    def __init__(self, head: Head, **rules: Unpack[_Rules]) -> None: ...
