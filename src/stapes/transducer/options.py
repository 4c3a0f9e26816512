"""The settings of a transducer's search."""

import math
from dataclasses import dataclass

from stapes.errors import ArgumentError

_MOST_SYMBOLS = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class TransducerOptions:
    blank_penalty: float = 0.0
    """Taken from the blank's logit. A little, such as 1, helps a model that drops words."""
    max_symbols_per_frame: int = 1
    """Tokens that greedy search may emit in one 40 ms frame. The models are trained and evaluated with one."""
    max_segment_seconds: float = 20.0
    """A streaming model's segment that lasts this long is cut at its longest pause."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.blank_penalty):
            raise ArgumentError(f"blank_penalty must be a finite number, not {self.blank_penalty}")
        if self.max_symbols_per_frame not in range(1, _MOST_SYMBOLS + 1):
            raise ArgumentError(
                f"max_symbols_per_frame must be from 1 to {_MOST_SYMBOLS}, not {self.max_symbols_per_frame}"
            )
        if not 1 <= self.max_segment_seconds < math.inf:
            raise ArgumentError(f"max_segment_seconds must be at least 1, not {self.max_segment_seconds}")
