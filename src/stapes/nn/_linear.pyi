from collections.abc import Mapping
from typing import Any

from stapes.protocols import Floats

class Linear:
    n_inputs: int
    n_outputs: int
    def __init__(self, packed: Mapping[str, Any]) -> None: ...
    def __call__(self, x: Floats) -> Floats: ...

class Int8Scratch:
    def __init__(self, n_inputs: int) -> None: ...
