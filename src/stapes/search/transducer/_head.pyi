from collections.abc import Callable
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats, Tree

class Head:
    longest_context: ClassVar[int]
    width: int
    n_tokens: int
    context_size: int
    def run(self, contexts: NDArray[np.int32], encoded: Floats) -> tuple[Floats, Floats]: ...

class CompiledHead(Head):
    def __init__(self, weights: Tree) -> None: ...

class CallbackHead(Head):
    def __init__(
        self,
        predict: Callable[[NDArray[np.int32]], Floats],
        join: Callable[[Floats, Floats], Floats],
        *,
        width: int,
        n_tokens: int,
        context_size: int,
    ) -> None: ...
