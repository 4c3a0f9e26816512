from collections.abc import Mapping

from stapes.models.zipformer._memory import Plan
from stapes.protocols import Tree

class AttentionWeights:
    def __init__(self, weights: Tree, plan: Plan, longest: Mapping[str, int], width: int) -> None: ...

class SelfAttention:
    def __init__(self, weights: Tree, plan: Plan, longest: Mapping[str, int], width: int, n_heads: int) -> None: ...

class NonlinearAttention:
    def __init__(self, weights: Tree, plan: Plan, longest: Mapping[str, int], width: int) -> None: ...
