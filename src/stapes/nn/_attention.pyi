from collections.abc import Sequence

from stapes.nn._scratch import Plan
from stapes.protocols import Tree

class Attention:
    def __init__(
        self, plan: Plan, n_heads: int, head_width: int, longest: int, positions: Sequence[Tree] | None = None
    ) -> None: ...
