from collections.abc import Mapping

from stapes.prepared.arrays import Tree
from stapes.transducer.fused._memory import Plan

class Convolution:
    def __init__(self, weights: Tree, plan: Plan, longest: Mapping[str, int], width: int) -> None: ...
