from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from stapes.protocols import Floats

class Head:
    width: int
    n_tokens: int
    blank: int
    context_size: int
    def run(self, contexts: NDArray[np.int32], encoded: Floats) -> tuple[Floats, Floats]: ...

class CallbackHead(Head):
    def __init__(
        self,
        predict: Callable[[NDArray[np.int32], Floats], tuple[Floats, Floats]],
        join: Callable[[Floats, Floats], Floats],
        *,
        width: int,
        n_tokens: int,
        prediction_width: int,
        memory_width: int,
        blank: int = 0,
        durations: Sequence[int] = (),
        context_size: int = 1,
    ) -> None:
        """`predict` takes tokens and memories to predictions and memories; `join`, frames and predictions to logits."""
