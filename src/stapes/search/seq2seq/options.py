"""The options of Whisper, Canary and Cohere Transcribe."""

import ctypes
from dataclasses import dataclass, replace
from typing import Any, Final, Literal, Self

from stapes.arguments import check_count, check_flag, check_number
from stapes.errors import ArgumentError

SCORE_FILTER_SIGNATURE: Final = "void(CPointer(float32), int64, CPointer(int32), int64)"
"""For `numba.cfunc`: the scores and their number, then the tokens so far and their number."""

_FILTER_ARGUMENTS = (ctypes.POINTER(ctypes.c_float), ctypes.c_int64, ctypes.POINTER(ctypes.c_int32), ctypes.c_int64)
_MOST_TOKENS = 1_000_000
_PRESETS: dict[str, dict[str, Any]] = {
    "euhadra": {"repetition_penalty": 2.0, "min_token_to_frame_ratio": 0.2, "eos_confidence_margin": 2.0},
}
_RANGES = {
    "repetition_penalty": (0.01, 100),
    "min_token_to_frame_ratio": (0, 10),
    "eos_confidence_margin": (0, 100),
    "length_penalty": (0, 10),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class AttentionOptions:
    """How the search chooses tokens. The first three are gates, which are off by default."""

    repetition_penalty: float = 1.0
    """Multiplies the log-probability of every token that the text already holds."""
    min_token_to_frame_ratio: float = 0.0
    """The text may not end before it has this many tokens per 80 ms of audio."""
    eos_confidence_margin: float = 0.0
    """The text ends only if the log-probability of ending leads every other token's by this much."""
    length_penalty: float = 1.0
    """Beams compete by their log-probability over `((5 + length) / 6) ** length_penalty`."""
    max_tokens: int | None = None
    """The most tokens for one piece of audio, if that is to be fewer than its length allows."""
    punctuation: bool = True
    """Whether Canary and Cohere write punctuation and capitals."""
    prefix: Literal["nemo", "onnx-asr"] = "nemo"
    """Canary's prompt: NeMo's nine tokens, or onnx-asr's ten, which begin with a word mark."""
    score_filter: Any = None
    """A `numba.cfunc` of `SCORE_FILTER_SIGNATURE` that edits each step's log-probabilities in place."""

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            check_number(name, getattr(self, name), low, high)
        if self.max_tokens is not None:
            check_count("max_tokens", self.max_tokens, 1, _MOST_TOKENS)
        check_flag("punctuation", self.punctuation)
        if self.prefix not in ("nemo", "onnx-asr"):
            raise ArgumentError(f"prefix must be 'nemo' or 'onnx-asr', not {self.prefix!r}")
        filter_address(self.score_filter)

    @classmethod
    def preset(cls, name: str, **changes: Any) -> Self:
        """A named set of options: "euhadra" turns on the three gates as that Rust port of Canary does."""
        if name not in _PRESETS:
            raise ArgumentError(f"there is no preset {name!r}; choose from {', '.join(_PRESETS)}")
        return replace(cls(**_PRESETS[name]), **changes)


def filter_address(score_filter: Any) -> int:
    """Where a filter's code lies, or 0 for none. The signature is checked, since a wrong one would end the process."""
    if score_filter is None:
        return 0
    function = getattr(score_filter, "ctypes", score_filter)
    if tuple(getattr(function, "argtypes", None) or ()) != _FILTER_ARGUMENTS or function.restype is not None:
        raise ArgumentError(f"score_filter must be compiled with numba.cfunc({SCORE_FILTER_SIGNATURE!r})")
    return ctypes.cast(function, ctypes.c_void_p).value or 0
