"""How probabilities become turns."""

from dataclasses import dataclass
from typing import Any, Final, Self

from stapes.arguments import check_count, check_number
from stapes.errors import ArgumentError

_LIMITS = {
    "onset": 1,
    "offset": 1,
    "pad_onset": 600,
    "pad_offset": 600,
    "min_duration_on": 600,
    "min_duration_off": 600,
}
_WIDEST_MEDIAN = 1001

TURN_PRESETS: Final[dict[str, dict[str, Any]]] = {
    "callhome": {},
    "dihard3": {
        "onset": 0.56,
        "offset": 1.0,
        "pad_onset": 0.063,
        "pad_offset": 0.002,
        "min_duration_on": 0.007,
        "min_duration_off": 0.151,
    },
    "plain": {
        "onset": 0.5,
        "offset": 0.5,
        "pad_onset": 0,
        "pad_offset": 0,
        "min_duration_on": 0,
        "min_duration_off": 0,
    },
}


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnOptions:
    """NeMo's post-processing, under its names and in seconds. The defaults are NVIDIA's for CallHome."""

    onset: float = 0.641
    """A turn opens when the speaker's probability rises above this,"""
    offset: float = 0.561
    """and closes when it falls below this."""
    pad_onset: float = 0.229
    pad_offset: float = 0.079
    min_duration_on: float = 0.511
    """Padded turns that are shorter are dropped."""
    min_duration_off: float = 0.296
    """Shorter gaps between one speaker's turns are filled."""
    median_window: int = 1
    """The frames of 80 ms over which probabilities are smoothed first; 1 is off. It erases short replies too."""

    def __post_init__(self) -> None:
        for name, limit in _LIMITS.items():
            check_number(name, getattr(self, name), 0, limit)
        check_count("median_window", self.median_window, 0, _WIDEST_MEDIAN)

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """NVIDIA's settings: "callhome" for conversations, "dihard3" for varied recordings, or a "plain" threshold."""
        if name not in TURN_PRESETS:
            raise ArgumentError(f"there is no preset {name!r}; choose from {', '.join(TURN_PRESETS)}")
        return cls(**TURN_PRESETS[name] | changes)
