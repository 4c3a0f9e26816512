from collections.abc import Mapping, Sequence

class HotwordGraph:
    def __init__(
        self, provisional: Sequence[float], edges: Sequence[Mapping[int, tuple[int, float]]], n_tokens: int
    ) -> None: ...
