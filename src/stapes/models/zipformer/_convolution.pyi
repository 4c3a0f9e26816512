from collections.abc import Mapping

from stapes.models.zipformer._memory import Plan
from stapes.protocols import Tree

class Convolution:
    def __init__(self, weights: Tree, plan: Plan, longest: Mapping[str, int], width: int) -> None: ...
