from collections.abc import Mapping

from stapes.models.zipformer._state import StateLayout
from stapes.nn._scratch import Plan
from stapes.protocols import Tree

class Convolution:
    def __init__(
        self, weights: Tree, plan: Plan, layout: StateLayout, longest: Mapping[str, int], width: int
    ) -> None: ...
