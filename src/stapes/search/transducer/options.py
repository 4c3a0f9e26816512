"""The settings of a transducer's search."""

from dataclasses import dataclass

from stapes.arguments import check_count, check_number

_LARGEST_PENALTY = 1000
_MOST_SYMBOLS = 10
_LONGEST_SEGMENT = 86_400


@dataclass(frozen=True, slots=True, kw_only=True)
class TransducerOptions:
    blank_penalty: float = 0.0
    """Taken from the blank's logit. A little, such as 1, helps a model that drops words."""
    max_symbols_per_frame: int | None = None
    """Tokens that one frame may emit. By default it is what the model is evaluated with: 1, or Parakeet's 10."""
    max_segment_seconds: float = 20.0
    """A streaming model's segment that lasts this long is cut at its longest pause."""

    def __post_init__(self) -> None:
        check_number("blank_penalty", self.blank_penalty, -_LARGEST_PENALTY, _LARGEST_PENALTY)
        if self.max_symbols_per_frame is not None:
            check_count("max_symbols_per_frame", self.max_symbols_per_frame, 1, _MOST_SYMBOLS)
        check_number("max_segment_seconds", self.max_segment_seconds, 1, _LONGEST_SEGMENT)
